/* A plan for a GPU is a list of kernel launches with their arguments. An operator's gpu.c adds the
 * steps, and sb_gpu_run takes them, on CUDA and OpenCL alike. */
#ifndef SB_GPU_STEPS_H
#define SB_GPU_STEPS_H

#include "base/thresholds.h"
#include "core/op.h"
#include "gpu/driver.h"
#include "gpu/self_test.h"
#include "kernels/strided/axes.h"

/* For a descriptor's `kernels`. */
#ifdef SB_WITH_GPU
#define SB_ON_GPUS(plan) [SB_CUDA] = {plan, sb_gpu_run}, [SB_OPENCL] = {plan, sb_gpu_run}
#else
#define SB_ON_GPUS(plan)
#endif

sb_runner sb_gpu_run;

/* Where a buffer lies. Zeroed, it is unused. */
typedef struct sb_gpu_place {
    enum { SB_GPU_NOWHERE, SB_GPU_OPERAND, SB_GPU_WORKSPACE, SB_GPU_FLAGS, SB_GPU_REPORT } kind;
    int operand;
    int64_t offset; /* in bytes */
} sb_gpu_place;

static inline sb_gpu_place sb_gpu_operand(int operand) {
    return (sb_gpu_place){SB_GPU_OPERAND, operand, 0};
}

static inline sb_gpu_place sb_gpu_scratch(sb_planner *planner, int64_t bytes) {
    return (sb_gpu_place){SB_GPU_WORKSPACE, 0, sb_reserve(&planner->workspace, bytes)};
}

/* Tells from a run's addresses and scalars whether to take a step. */
typedef bool sb_gpu_test(const sb_gpu_launch *launch);

static inline uintptr_t sb_gpu_address(const sb_gpu_launch *launch, int buffer) {
    return (uintptr_t)launch->buffers[buffer] + (uintptr_t)launch->values.offsets[buffer];
}

/* Whether every buffer is aligned to 16 bytes. */
sb_gpu_test sb_gpu_is_aligned;

typedef struct sb_gpu_step {
    sb_gpu_program *program;
    sb_work work;
    const char *kernel;
    int64_t blocks; /* along x; with 0, there is no step */
    sb_gpu_place buffers[SB_GPU_BUFFERS];
    bool unscaled;              /* its first scalar is 1, whatever the run's */
    bool is_unlisted;           /* the plan's description leaves it out */
    sb_gpu_test *when, *unless; /* each may be NULL */
    const char *wide_kernel; /* or NULL. It runs instead if every buffer is aligned to 16 bytes */

    /* Only for the kernels of a *.cu file. Each may be left at zero. */
    int64_t grid_y, grid_z;
    int cluster;      /* the blocks of one, along x */
    int threads;      /* SB_GPU_THREADS by default */
    int shared_bytes; /* of dynamic shared memory */
    const sb_gpu_map *maps;
    int map_count;
    sb_gpu_self_test *self_test; /* which every kernel that uses tensor cores needs */
    int variant;                 /* is passed to it */
    int form; /* which of a kernel's main loops the arguments choose. Each is tested apart */
} sb_gpu_step;

/* Of the GPU that is being planned for. */
const sb_gpu_facts *sb_gpu_facts_of(const sb_planner *planner);

/* Copies the step, its tensor maps and its arguments. On the kernel's first use, it has the kernel
 * built and self-tested. */
sb_status sb_gpu_add(sb_planner *planner, const sb_gpu_step *step, const void *arguments,
                     size_t bytes);

/* Takes one step at once, without a plan. It has no maps, wide kernel or self-test. */
sb_status sb_gpu_launch_step(const sb_gpu_step *step, const void *arguments, size_t bytes,
                             const sb_launch *run);

sb_gpu_axes sb_gpu_axes_of(const sb_axes *axes);

/* Whether an operand's strides are multiples of 4, from one of its axes on. */
bool sb_gpu_steps_by_quads(const sb_gpu_axes *axes, int first_axis, int operand);

/* Whether a wide kernel can take an operand: f32 arithmetic on lines of adjacent floats, which
 * start and end at whole quads. */
bool sb_gpu_is_wide(sb_work work, int64_t dtype, const sb_gpu_axes *lines, const sb_gpu_axes *along,
                    int operand);

/* Cuts elementwise work, of which there is some, into lines along operand 0's memory. Returns the
 * axis of one line. */
sb_axis sb_gpu_lines_of(sb_gpu_axes *lines, const sb_axes *axes);

/* The fewest threads, up to a block, that hold a row of this length in one tile. */
static inline int64_t sb_gpu_group_for(int64_t length) {
    return sb_min(sb_power_of_two_at_least(sb_max(sb_divide_up(length, SB_GPU_HELD), 1)),
                  SB_GPU_THREADS);
}

/* The blocks for a kernel that loops over `items`, with scratch of its own in each block. */
static inline int64_t sb_gpu_looping_blocks(int64_t items, int64_t scratch_bytes) {
    return sb_min(sb_min(items, sb_gpu_blocks_wanted),
                  sb_max((256 << 20) / sb_max(scratch_bytes, 1), 1));
}

#endif
