/* What the kernel files of depthwise convolution share. */
#ifndef SB_OPS_CONV_DEPTHWISE_KERNELS_H
#define SB_OPS_CONV_DEPTHWISE_KERNELS_H

#include "kernels/windows/tile.h"
#include "ops/conv/depthwise.h"

typedef struct forward_job {
    const sb_depthwise *plan;
    void *const *data; /* by the operands of the planes' axes */
} forward_job;

typedef struct gradient_job {
    const sb_depthwise_gradient *plan;
    void *const *data;
    real *partials;
} gradient_job;

/* With the channels in place. An item of a forward_job is one position of a block of channels, and
 * one of a gradient_job is one part of the dots of such a block. */
sb_share_body SB_KERNEL(sb_depthwise_convolve_in_place), SB_KERNEL(sb_depthwise_sum_in_place);

/* Where the windows of a tile lie in its box, which holds the padding. The offsets are in elements.
 */
typedef struct window_places {
    sb_place *taps;    /* from a window's corner */
    sb_place *corners; /* of each output's window */
    int64_t tap_count;
} window_places;

static inline void find_places(const plane_tile *tile, const window_places *places) {
    int64_t kernel[SB_WINDOW_AXES], tap_steps[SB_WINDOW_AXES], corner_steps[SB_WINDOW_AXES];
    int64_t pitch = LANES;
    for (int i = SB_WINDOW_AXES - 1; i >= 0; i--) {
        const sb_window_axis *axis = &tile->planes->window.axis[i];
        kernel[i] = axis->kernel;
        tap_steps[i] = pitch * axis->dilation;
        corner_steps[i] = pitch * axis->stride;
        pitch *= tile->extent[i];
    }
    const sb_axes taps = block_axes(kernel, tap_steps),
                  corners = block_axes(tile->count, corner_steps);
    sb_axes_places(&taps, 0, 0, places->tap_count, places->taps);
    sb_axes_places(&corners, 0, 0, tile->outputs, places->corners);
}

static inline window_places places_in_scratch(const sb_depthwise *plan, const plane_tile *tile) {
    return (window_places){(sb_place *)(tile->own + plan->scratch.taps),
                           (sb_place *)(tile->own + plan->scratch.corners),
                           sb_window_taps(&plan->planes.window)};
}

/* The taps, as axes of the weight or of its gradient. */
static inline sb_axes weight_axes(const sb_depthwise *plan) {
    const sb_window_axis *axis = plan->planes.window.axis;
    return block_axes((int64_t[]){axis[0].kernel, axis[1].kernel, axis[2].kernel},
                      plan->weight_strides);
}

#endif
