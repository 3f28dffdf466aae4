/* The windows that convolution and pooling slide over x[N, C, spatial axes]. */
#ifndef SB_KERNELS_WINDOWS_WINDOW_H
#define SB_KERNELS_WINDOWS_WINDOW_H

#include "core/op.h"

/* There are always three axes: those that x lacks come first, and have length 1. */
enum { SB_WINDOW_AXES = 3 };

typedef struct sb_window_axis {
    int64_t length, outputs;
    int64_t kernel, stride, padding, dilation;
} sb_window_axis;

typedef struct sb_window {
    bool adaptive; /* then `length` and `outputs` alone set the windows, and the dilation is 1 */
    sb_window_axis axis[SB_WINDOW_AXES];
} sb_window;

/* Checks x, and starts with a window of one element at each of its positions. */
sb_status sb_window_init(sb_window *window, const sb_tensor *x);

/* An attribute that lists a value for each spatial axis, or one for all. If it is absent or empty,
 * `values` stay as they are. */
sb_status sb_window_attr(const sb_problem *problem, const char *name, int64_t least,
                         int64_t values[SB_WINDOW_AXES]);

/* Sets `outputs` from the other fields, or fails if the kernel does not fit. */
sb_status sb_window_count_outputs(sb_window *window, const sb_tensor *x, bool ceil_mode);

sb_status sb_window_output(const sb_window *window, int64_t channels, const sb_tensor *x,
                           sb_dtype dtype, sb_tensor *out);

/* Which axis of a tensor [_, _, spatial axes] that is. It is below 2 if the tensor lacks it. */
static inline int sb_window_tensor_axis(const sb_tensor *tensor, int axis) {
    return tensor->rank - SB_WINDOW_AXES + axis;
}

static inline int64_t sb_spatial_length(const sb_tensor *tensor, int axis) {
    const int own = sb_window_tensor_axis(tensor, axis);
    return own < 2 ? 1 : tensor->shape[own];
}

static inline int64_t sb_spatial_stride(const sb_tensor *tensor, int axis) {
    return sb_spatial_length(tensor, axis) > 1
               ? tensor->strides[sb_window_tensor_axis(tensor, axis)]
               : 0;
}

static inline int64_t sb_window_taps(const sb_window *window) {
    return window->axis[0].kernel * window->axis[1].kernel * window->axis[2].kernel;
}

/* From a window's first tap to its last. */
static inline int64_t sb_window_span(const sb_window_axis *axis) {
    return (axis->kernel - 1) * axis->dilation + 1;
}

typedef struct sb_interval {
    int64_t start, end;
} sb_interval;

/* What the window of one output spans along an axis, padding included. */
static inline sb_interval sb_window_at(const sb_window *window, int along, int64_t output) {
    const sb_window_axis *axis = &window->axis[along];
    if (!window->adaptive) {
        const int64_t start = output * axis->stride - axis->padding;
        return (sb_interval){start, start + sb_window_span(axis)};
    }
    /* In two parts, since output * length can overflow. */
    const int64_t whole = axis->length / axis->outputs, rest = axis->length % axis->outputs;
    return (sb_interval){output * whole + output * rest / axis->outputs,
                         (output + 1) * whole + sb_divide_up((output + 1) * rest, axis->outputs)};
}

/* The most that the windows of `count` neighbouring outputs span. */
int64_t sb_window_extent(const sb_window *window, int along, int64_t count);

#endif
