/* The host's side of the products on tensor cores, which are in mma.cu and wgmma_sm90.cu. */
#ifndef SB_GPU_KERNELS_MMA_H
#define SB_GPU_KERNELS_MMA_H

#include "gpu/kernels/gemm_plan.h"
#include "gpu/kernels/mma_arguments.h"

/* The elements in 16 bytes. cp.async and TMA need each row to start at a multiple of this. */
enum { SB_MMA_ALIGNMENT = 8 };

typedef struct sb_mma_kernel {
    const char *name;
    bool is_wgmma;
    int rows, columns, depth, stages; /* of its tile, and of its pipeline */
    int threads, shared_bytes, step_cost;
} sb_mma_kernel;

/* Adds steps that copy each input that the tensor cores could not read in place to the workspace,
 * and describes the copies in the problem and its buffers. */
sb_status sb_mma_align_inputs(sb_planner *planner, sb_gemm_problem *problem, sb_gpu_place *buffers);

/* Whether rows that run along `inner`, one for each index of `outer`, are dense and aligned. */
bool sb_mma_has_aligned_rows(const sb_axis *inner, const sb_axis *outer, int operand);

/* Adds the step for a product with aligned inputs, and sets `when` to the test under which it runs.
 * A depth of several leaves gives a dense f32 output for each. A product beyond the kernels' limits
 * adds nothing, and leaves `when` alone. */
sb_status sb_mma_plan(sb_planner *planner, const sb_gemm_problem *problem, sb_gpu_step step,
                      sb_gpu_test **when);

/* ---- Between the planner and the self-test ---- */

const sb_mma_kernel *sb_mma_kernel_of(int variant);

/* Adds a variant's step. It fills in those of the arguments that follow from the kernel. */
sb_status sb_mma_add(sb_planner *planner, int variant, mma_arguments *p, sb_gpu_step *step);

/* A variant is a kernel with one of its main loops, which these bits choose. */
enum { SB_MMA_A_IS_MN_MAJOR = 1, SB_MMA_B_IS_MN_MAJOR = 2, SB_MMA_IS_F16 = 4, SB_MMA_LOOPS = 8 };

sb_gpu_self_test sb_mma_self_test;

#endif
