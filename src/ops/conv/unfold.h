/* One group of x as an input of a contraction, with the indices (image, position) and
 * (channel, tap). This is im2col, but no more than a block of it ever exists. */
#ifndef SB_OPS_CONV_UNFOLD_H
#define SB_OPS_CONV_UNFOLD_H

#include "kernels/gemm/gemm.h"
#include "ops/conv/conv.h"

typedef struct sb_unfolding {
    sb_window window;
    sb_dtype dtype;
    int64_t channels;
    int64_t image_stride, channel_stride, strides[SB_WINDOW_AXES];
    bool dense; /* an image is row-major, with no gaps */
} sb_unfolding;

/* A block's lanes are (image, position), and its steps are (channel, tap). */
typedef struct sb_unfold_kernel {
    void (*pack)(const void *unfolding, const sb_gemm_block *block);
} sb_unfold_kernel;

/* Makes the x of `call` that operand of `gemm`, whose types and arithmetic are set. If strides will
 * do, it returns x. Otherwise it sets the packer, which keeps `unfolding`, and returns a tensor of
 * the shape of x whose strides are 0. */
sb_tensor sb_plan_unfolding(sb_unfolding *unfolding, const sb_conv_call *call,
                            sb_gemm_problem *gemm, int operand, sb_planner *planner);

#endif
