/* The operators that move elements by index: take, embedding, gather and concat. */
#ifndef SB_OPS_INDEXING_INDEXING_H
#define SB_OPS_INDEXING_INDEXING_H

#include "kernels/copy/copy.h"

typedef enum sb_indexing { SB_TAKE, SB_EMBEDDING, SB_GATHER } sb_indexing;

typedef struct sb_lookup {
    const sb_tensor *x, *indices;
    int axis;
} sb_lookup;

sb_status sb_read_lookup(const sb_problem *problem, sb_lookup *lookup);

/* A lookup as an indexed copy; or, from packed weights, as the rows of the output and the indices.
 */
void sb_lookup_as_copy(const sb_problem *problem, const sb_lookup *of, sb_copy *copy);
void sb_lookup_as_rows(const sb_problem *problem, const sb_lookup *of, sb_lines *rows);

static inline int sb_table_input(const sb_problem *problem) {
    return problem->op->variant == SB_EMBEDDING;
}

/* One input's copy into a concatenation. */
typedef struct sb_concat_part {
    int64_t offset; /* in the output, in bytes */
    sb_copy copy;
} sb_concat_part;

sb_status sb_read_concat_part(const sb_problem *problem, int input, sb_concat_part *part);

sb_status sb_lookup_infer(const sb_problem *problem, sb_tensor *outputs);
sb_index_rule sb_lookup_rule(const sb_problem *problem, int input);
sb_status sb_lookup_plan(const sb_problem *problem, sb_planner *planner);
sb_runner sb_lookup_run;
sb_status sb_lookup_gpu_plan(const sb_problem *problem, sb_planner *planner);
bool sb_lookup_row_axes(const sb_problem *problem, int axis, uint32_t *axes);
sb_status sb_lookup_reference(const sb_problem *problem);

sb_status sb_concat_infer(const sb_problem *problem, sb_tensor *outputs);
sb_status sb_concat_plan(const sb_problem *problem, sb_planner *planner);
sb_runner sb_concat_run;
sb_status sb_concat_gpu_plan(const sb_problem *problem, sb_planner *planner);
bool sb_concat_row_axes(const sb_problem *problem, int axis, uint32_t *axes);
sb_status sb_concat_reference(const sb_problem *problem);

#endif
