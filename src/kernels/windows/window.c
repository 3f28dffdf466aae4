#include "kernels/windows/window.h"

#include <inttypes.h>

sb_status sb_window_init(sb_window *window, const sb_tensor *x) {
    if (x->rank < 3 || x->rank > 2 + SB_WINDOW_AXES)
        return SB_INVALID("x must be [N, C] and then 1 to 3 spatial axes, not %s",
                          sb_shape_of(x).text);
    *window = (sb_window){0};
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        const int64_t length = sb_spatial_length(x, i);
        if (length == 0)
            return SB_INVALID("x of shape %s has an empty spatial axis", sb_shape_of(x).text);
        window->axis[i] = (sb_window_axis){
            .length = length, .outputs = length, .kernel = 1, .stride = 1, .dilation = 1};
    }
    return SB_OK;
}

sb_status sb_window_attr(const sb_problem *problem, const char *name, int64_t least,
                         int64_t values[SB_WINDOW_AXES]) {
    const sb_value *given = sb_attr_value(problem, name);
    const int rank = problem->operands[0]->rank - 2;
    if (given->count > 1 && given->count != rank)
        return SB_INVALID("%s has %d values, but x of shape %s has %d spatial ax%cs", name,
                          given->count, sb_shape_of(problem->operands[0]).text, rank,
                          rank == 1 ? 'i' : 'e');
    for (int i = 0; i < rank && given->count; i++) {
        const int64_t value = given->integers[given->count > 1 ? i : 0];
        if (value < least || value > INT32_MAX)
            return SB_INVALID("%s is %" PRId64 ", outside %" PRId64 " to 2^31 - 1", name, value,
                              least);
        values[SB_WINDOW_AXES - rank + i] = value;
    }
    return SB_OK;
}

sb_status sb_window_count_outputs(sb_window *window, const sb_tensor *x, bool ceil_mode) {
    int64_t taps = 1;
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        sb_window_axis *axis = &window->axis[i];
        if (__builtin_mul_overflow(taps, axis->kernel, &taps) || taps > SB_MAX_ELEMENTS)
            return SB_INVALID("the kernel has more than 2^56 elements");
        const int64_t room = axis->length + 2 * axis->padding + (ceil_mode ? axis->stride - 1 : 0);
        if (axis->kernel - 1 > (room - 1) / axis->dilation)
            return SB_INVALID("a kernel of %" PRId64 " with dilation %" PRId64
                              " does not fit in axis %d of shape %s with padding %" PRId64,
                              axis->kernel, axis->dilation, sb_window_tensor_axis(x, i),
                              sb_shape_of(x).text, axis->padding);
        axis->outputs = (room - sb_window_span(axis)) / axis->stride + 1;
        if (ceil_mode && sb_window_at(window, i, axis->outputs - 1).start >= axis->length)
            axis->outputs--;
    }
    return SB_OK;
}

sb_status sb_window_output(const sb_window *window, int64_t channels, const sb_tensor *x,
                           sb_dtype dtype, sb_tensor *out) {
    int64_t shape[2 + SB_WINDOW_AXES] = {x->shape[0], channels};
    for (int i = 0; i < SB_WINDOW_AXES; i++)
        if (sb_window_tensor_axis(x, i) >= 2)
            shape[sb_window_tensor_axis(x, i)] = window->axis[i].outputs;
    return sb_tensor_init(out, NULL, dtype, x->rank, shape);
}

int64_t sb_window_extent(const sb_window *window, int along, int64_t count) {
    const sb_window_axis *axis = &window->axis[along];
    /* An adaptive window that starts within an element takes all of it. */
    const bool uneven = window->adaptive && axis->length % axis->outputs;
    return sb_window_at(window, along, count - 1).end - sb_window_at(window, along, 0).start +
           uneven;
}
