/* out[n, o, position] = dot(x under the window at that position, weight[o]) + bias[o]. */
#ifndef SB_OPS_CONV_CONV_H
#define SB_OPS_CONV_CONV_H

#include "kernels/gemm/gemm.h"
#include "kernels/windows/planes.h"

typedef struct sb_conv_call {
    const sb_tensor *x, *weight, *bias; /* bias may be NULL */
    sb_window window;
    int64_t groups;
    int64_t inputs, outputs; /* channels in one group */
} sb_conv_call;

sb_status sb_read_conv(const sb_problem *problem, sb_conv_call *call);

sb_status sb_conv_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_conv_run(const void *state, const sb_launch *launch);
sb_status sb_conv_reference(const sb_problem *problem);

/* One group of x as b of a contraction: column (image, position), depth (channel, tap). */
typedef struct sb_unfolding {
    sb_window window;
    sb_dtype dtype;
    int64_t channels;
    int64_t image_stride, channel_stride, strides[SB_WINDOW_AXES];
    bool dense; /* an image is row-major, with no gaps */
} sb_unfolding;

typedef struct sb_unfold_kernel {
    void (*pack)(const void *unfolding, const sb_gemm_block *block);
} sb_unfold_kernel;

/* For groups of one input channel. */
typedef struct sb_depthwise {
    sb_planes planes;
    sb_dtype weight_dtype, bias_dtype;
    int64_t weight_strides[SB_WINDOW_AXES];
    struct {
        int64_t weights, weight_places, taps, corners;
    } scratch; /* within the planes' `own` */
} sb_depthwise;

typedef struct sb_depthwise_kernel {
    int lanes;
    void (*run)(const sb_depthwise *plan, void *const data[SB_AXIS_OPERANDS],
                const sb_launch *launch);
} sb_depthwise_kernel;

#endif
