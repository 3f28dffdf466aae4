/* What the files that plan a product on a GPU share. Their problems are arranged: see gemm.c. */
#ifndef SB_GPU_KERNELS_GEMM_PLAN_H
#define SB_GPU_KERNELS_GEMM_PLAN_H

#include "gpu/kernels/gemm_arguments.h"
#include "gpu/kernels/kernels.h"

static inline int64_t sb_gpu_gemm_outputs(const gemm_arguments *p) {
    return p->batch.count * p->rows.count * p->columns.count;
}

/* Whether an input's neighbours in memory lie along the depth, and not across its lines. */
bool sb_gpu_gemm_is_along_depth(const sb_gemm_problem *problem, int input);

/* The arguments of a portable kernel. It moves the place of packed weights to their first term. */
gemm_arguments sb_gpu_gemm_arguments(const sb_gemm_problem *problem, sb_gpu_place *buffers);

/* Sets the parts, and reserves their partial sums if there are several. */
void sb_gpu_gemm_cut_depth(sb_planner *planner, gemm_arguments *p, int64_t part_depth,
                           sb_gpu_step *step);

/* Sets the counts of square tiles, and returns their number in one part. */
int64_t sb_gpu_gemm_lay_tiles(gemm_arguments *p, int side);

/* Adds the step that makes the output from the partial sums. */
sb_status sb_gpu_gemm_join(sb_planner *planner, const gemm_arguments *p, sb_gpu_step step);

sb_gpu_test sb_gpu_gemm_inputs_are_aligned;

/* The two engines: for `ieee`, and for the arithmetic in force. */
sb_status sb_gpu_gemm_ieee(sb_planner *planner, const sb_gemm_problem *problem, sb_gpu_step step);
sb_status sb_gpu_gemm_chains(sb_planner *planner, const sb_gemm_problem *problem, sb_gpu_step step);

#endif
