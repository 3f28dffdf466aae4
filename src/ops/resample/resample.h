/* A sparse linear map along one axis: each output is a weighted sum of some elements of x.
 * Resizing is such a map, as are its gradient and those of padding and of average pooling. */
#ifndef SB_OPS_RESAMPLE_RESAMPLE_H
#define SB_OPS_RESAMPLE_RESAMPLE_H

#include "kernels/lines/lines.h"

enum { SB_RESAMPLE_X, SB_RESAMPLE_STARTS, SB_RESAMPLE_INDICES, SB_RESAMPLE_WEIGHTS };

/* A tap as the kernel reads it. The offset is in bytes, from the start of a line. */
typedef struct sb_resample_tap {
    int64_t offset;
    union {
        float f32;
        double f64;
    } weight;
} sb_resample_tap;

typedef struct sb_resample_plan {
    sb_tensor inputs[SB_RESAMPLE_WEIGHTS + 1]; /* only their layouts are used */
    int input_count;
    sb_dtype out_dtype;
    int64_t length, outputs, x_stride, out_stride; /* along the axis */

    /* Lanes run across the lines. Lines that are adjacent in memory are read where they lie, in
     * blocks of `columns`. Any others are transposed into scratch, a vector of them at a time. */
    sb_axes across; /* of x, and then the output; without the adjacent axis, if there is one */
    int64_t adjacent, columns; /* that axis's length, or 0 */
    int64_t parts;             /* into which a block's outputs are cut, to give every thread work */
    struct {
        int64_t box, results, x_places, out_places;
    } scratch;
    int64_t starts_at, taps_at; /* in the workspace */
    sb_shares shares;
    const struct sb_resample_kernel *kernel;
} sb_resample_plan;

typedef struct sb_resample_kernel {
    int lanes;
    void (*run)(const sb_resample_plan *plan, const sb_launch *launch);
} sb_resample_kernel;

/* The starts and the indices do not count as operands. */
static inline sb_work sb_resample_work(const sb_problem *problem) {
    const sb_tensor *numbers[] = {problem->operands[SB_RESAMPLE_X], sb_output(problem),
                                  problem->operands[problem->input_count - 1]};
    return sb_working_type(numbers, problem->input_count - 1);
}

sb_status sb_resample_reference(const sb_problem *problem);

#endif
