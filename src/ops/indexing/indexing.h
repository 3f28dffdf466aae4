/* The operators that move elements by index: take, embedding, gather and concat. */
#ifndef SB_OPS_INDEXING_INDEXING_H
#define SB_OPS_INDEXING_INDEXING_H

#include "core/op.h"

typedef enum sb_indexing { SB_TAKE, SB_EMBEDDING, SB_GATHER } sb_indexing;

typedef struct sb_lookup {
    const sb_tensor *x, *indices;
    int axis;
} sb_lookup;

sb_status sb_read_lookup(const sb_problem *problem, sb_lookup *lookup);

sb_status sb_lookup_infer(const sb_problem *problem, sb_tensor *outputs);
sb_index_rule sb_lookup_rule(const sb_problem *problem, int input);
sb_status sb_lookup_plan(const sb_problem *problem, sb_planner *planner);
sb_runner sb_lookup_run;
bool sb_lookup_row_axes(const sb_problem *problem, int axis, uint32_t *axes);
sb_status sb_lookup_reference(const sb_problem *problem);

sb_status sb_concat_infer(const sb_problem *problem, sb_tensor *outputs);
sb_status sb_concat_plan(const sb_problem *problem, sb_planner *planner);
sb_runner sb_concat_run;
bool sb_concat_row_axes(const sb_problem *problem, int axis, uint32_t *axes);
sb_status sb_concat_reference(const sb_problem *problem);

#endif
