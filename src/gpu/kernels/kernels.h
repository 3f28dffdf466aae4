/* The GPU's forms of the kernels that operators share. Each adds its steps to a plan. */
#ifndef SB_GPU_KERNELS_KERNELS_H
#define SB_GPU_KERNELS_KERNELS_H

#include "gpu/steps.h"
#include "kernels/copy/copy.h"
#include "kernels/fold/fold.h"
#include "kernels/gemm/gemm.h"

/* `step` gives the buffers and the conditions. Here they are to, from, and any indices. */
sb_status sb_gpu_move(sb_planner *planner, const sb_copy *copy, sb_gpu_step step);

/* The buffers are x and out. The result is multiplied by the first scalar. */
sb_status sb_gpu_fold(sb_planner *planner, const sb_fold_problem *problem, sb_gpu_step step);

/* The buffers are a, b, out, and any c. The scalars are alpha and beta. */
sb_status sb_gpu_gemm(sb_planner *planner, const sb_gemm_problem *problem, sb_gpu_step step);

#endif
