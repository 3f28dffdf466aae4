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
    } scratch;                                           /* within the planes' `own` */
    int64_t x_image_stride, out_image_stride, positions; /* the last counts those of all images */
    /* If the channels are adjacent in x and in the output, lanes run across them as they lie, and
     * no box is needed. An item of work then takes this many channels. Otherwise it is 0. */
    int64_t channels_in_place;
} sb_depthwise;

/* With the channels in place, a window has at most so many taps, and an item so many channels. */
enum { SB_IN_PLACE_TAPS = 32, SB_IN_PLACE_CHANNELS = 256 };

bool sb_suits_depthwise(const sb_conv_call *call);

/* What `channels_in_place` can be. */
int64_t sb_channels_in_place(const sb_conv_call *call, const sb_tensor *out);

/* Plans the planes, whose axes, lanes and order are set, as is `channels_in_place`. Each worker
 * gets `weight_bytes` of scratch at `weights` for each channel that it has in hand. */
void sb_depthwise_plan(sb_depthwise *plan, const sb_conv_call *call, const sb_tensor *out,
                       int64_t weight_bytes, sb_planner *planner);

typedef struct sb_depthwise_kernel {
    int lanes;
    void (*run)(const sb_depthwise *plan, void *const data[SB_AXIS_OPERANDS],
                const sb_launch *launch);
} sb_depthwise_kernel;

/* The gradient of the weight. The planes are the output channels of one image, with grad as their
 * output. An item of work is one part of the dots of one vector of them (split-K). */
typedef struct sb_depthwise_gradient {
    sb_depthwise depthwise;
    int64_t part_depth, parts;
    int64_t partials; /* offset into the workspace of [vector of planes][part][tap][lane] */
} sb_depthwise_gradient;

/* The kernel takes this many taps in one pass over the positions. */
enum { SB_GRADIENT_TAPS = 9 };

typedef struct sb_depthwise_gradient_kernel {
    int lanes;
    void (*run)(const sb_depthwise_gradient *plan, void *const data[SB_AXIS_OPERANDS],
                const sb_launch *launch);
} sb_depthwise_gradient_kernel;

#endif
