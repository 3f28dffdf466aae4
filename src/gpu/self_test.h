/* Before its first use on a GPU, a kernel that uses tensor cores computes a few hard cases there,
 * which are compared with the definition on the CPU. This catches a GPU whose tensor cores are not
 * what its compute capability suggests, and a compiler or driver that builds the kernel wrongly. */
#ifndef SB_GPU_SELF_TEST_H
#define SB_GPU_SELF_TEST_H

#include "core/op.h"

struct sb_gpu_kernel;

/* One case at a time. A self-test makes the operands, fills in the expected outputs, adds its steps
 * to the planner, and calls sb_gpu_trial_run. */
typedef struct sb_gpu_trial {
    sb_planner planner;             /* with the settings of the plan that needs the kernel */
    double scalars[SB_MAX_SCALARS]; /* each starts as 1 */
} sb_gpu_trial;

/* `variant` is the step's, and tells which kernel to launch. */
typedef sb_status sb_gpu_self_test(sb_gpu_trial *trial, int variant);

/* Seeded values. All but the zeros are for bf16, f16 and f32. */
typedef enum sb_gpu_filling {
    SB_GPU_ZEROS,
    SB_GPU_MILD, /* between -2 and 2 */
    SB_GPU_HARD, /* with exponents far apart, zeros and subnormals */
    SB_GPU_TINY  /* subnormals in f16; otherwise, their products are around f32's least normal */
} sb_gpu_filling;

/* Both give host memory that the trial owns, or NULL with the message set. An output holds what is
 * expected. It starts as bytes of 0xff, and so does the GPU's copy. */
void *sb_gpu_trial_input(sb_gpu_trial *trial, int operand, sb_dtype dtype, int64_t count,
                         sb_gpu_filling filling);
void *sb_gpu_trial_output(sb_gpu_trial *trial, int operand, sb_dtype dtype, int64_t count);

/* Runs the steps, compares every byte of the outputs, and empties the trial for another case. */
sb_status sb_gpu_trial_run(sb_gpu_trial *trial);

/* For steps.c. The first gives the kernel's verdict, and runs its test if it has none yet. The
 * second tells a test in progress what it has covered. */
sb_status sb_gpu_test_once(const sb_options *settings, struct sb_gpu_kernel *kernel,
                           sb_gpu_self_test *test, int variant);
void sb_gpu_note_launch(struct sb_gpu_kernel *kernel, sb_gpu_self_test *test);

#endif
