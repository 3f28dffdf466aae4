#ifndef SB_OPS_PACK_PACK_H
#define SB_OPS_PACK_PACK_H

#include "core/op.h"

sb_status sb_pack_gpu_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_pack_reference(const sb_problem *problem);

#endif
