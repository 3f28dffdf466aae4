/* Groups of one input channel are too thin for a contraction, so under `ieee` they go directly,
 * with lanes across planes. */
#ifndef SB_OPS_CONV_DEPTHWISE_H
#define SB_OPS_CONV_DEPTHWISE_H

#include "kernels/windows/planes.h"
#include "ops/conv/conv.h"

typedef struct sb_depthwise {
    sb_planes planes;
    sb_dtype weight_dtype, bias_dtype;
    int64_t weight_strides[SB_WINDOW_AXES];
    struct {
        int64_t weights, weight_places, taps, corners;
    } scratch; /* within the planes' `own` */
} sb_depthwise;

bool sb_suits_depthwise(const sb_conv_call *call);

/* Fills in all but the planes' axes, and leaves the planes to be planned. Returns the bytes of
 * scratch that it takes, among them `weight_vectors` vectors at `weights`. */
int64_t sb_depthwise_init(sb_depthwise *plan, const sb_conv_call *call, int lanes, sb_work work,
                          int64_t weight_vectors);

typedef struct sb_depthwise_kernel {
    int lanes;
    void (*run)(const sb_depthwise *plan, void *const data[SB_AXIS_OPERANDS],
                const sb_launch *launch);
} sb_depthwise_kernel;

/* The gradient of the weight. The planes are the output channels of one image, with grad as their
 * output. An item of work is one part of the dots of one vector of them (split-K). */
typedef struct sb_depthwise_gradient {
    sb_depthwise depthwise;
    int64_t x_image_stride, grad_image_stride;
    int64_t depth, part_depth, parts;
    int64_t partials; /* offset into the workspace of [vector of planes][part][tap][lane] */
    sb_shares shares;
} sb_depthwise_gradient;

/* The kernel takes this many taps in one pass over the positions. */
enum { SB_GRADIENT_TAPS = 9 };

typedef struct sb_depthwise_gradient_kernel {
    int lanes;
    void (*run)(const sb_depthwise_gradient *plan, void *const data[SB_AXIS_OPERANDS],
                const sb_launch *launch);
} sb_depthwise_gradient_kernel;

#endif
