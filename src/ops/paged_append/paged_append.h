/* Writes the keys and values of new tokens into their slots of a paged cache. */
#ifndef SB_OPS_PAGED_APPEND_PAGED_APPEND_H
#define SB_OPS_PAGED_APPEND_PAGED_APPEND_H

#include "core/op.h"

/* Each of the pairs is the keys and then the values. */
enum { SB_APPEND_NEW = 0, SB_APPEND_CACHES = 2, SB_APPEND_SLOTS = 4, SB_APPEND_OUTPUTS = 5 };

sb_status sb_paged_append_gpu_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_paged_append_reference(const sb_problem *problem);

#endif
