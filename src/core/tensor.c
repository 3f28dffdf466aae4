#include "core/tensor.h"

#include "core/packed.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static sb_status check_shape(const sb_tensor *tensor) {
    int64_t count = 1; /* ignoring zeros, as row-major strides do */
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] < 0)
            return SB_INVALID("shape %s has a negative length", sb_shape_of(tensor).text);
        if (__builtin_mul_overflow(count, sb_max(tensor->shape[axis], 1), &count) ||
            count > SB_MAX_ELEMENTS)
            return SB_INVALID("shape %s has more than 2^56 elements", sb_shape_of(tensor).text);
    }
    return SB_OK;
}

static sb_status check_strides(const sb_tensor *tensor) {
    int64_t span = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t stride = tensor->strides[axis], steps = sb_max(tensor->shape[axis] - 1, 1);
        if (stride < -SB_MAX_ELEMENTS || sb_abs(stride) > (SB_MAX_ELEMENTS - span) / steps)
            return SB_INVALID("stride %" PRId64 " of axis %d reaches past 2^56 elements", stride,
                              axis);
        span += tensor->shape[axis] > 1 ? sb_abs(stride) * steps : 0;
    }
    return SB_OK;
}

static sb_status check_rank(int rank) {
    if (rank < 0 || rank > SB_MAX_RANK)
        return SB_INVALID("rank %d is outside 0 to %d", rank, SB_MAX_RANK);
    return SB_OK;
}

sb_status sb_tensor_check(const sb_tensor *tensor) {
    if (!tensor)
        return SB_INVALID("the tensor is NULL");
    if (!sb_dtype_name(tensor->dtype))
        return SB_INVALID("dtype %d is unknown", (int)tensor->dtype);
    if (!sb_device_name(tensor->device))
        return SB_INVALID("device %d is unknown", (int)tensor->device);
    for (int i = 0; i < SB_COUNT(tensor->reserved); i++)
        if (tensor->reserved[i])
            return SB_INVALID("the reserved fields are not zero; start from sb_tensor_init");
    SB_TRY(check_rank(tensor->rank));
    SB_TRY(check_shape(tensor));
    if (tensor->format == SB_STRIDED)
        return check_strides(tensor);
    if (tensor->format != SB_PACKED)
        return SB_INVALID("format %d is unknown", (int)tensor->format);
    if (tensor->rank != 2 || !sb_is_float(tensor->dtype))
        return SB_INVALID("packed weights are a matrix of floats, not %s%s",
                          sb_dtype_name(tensor->dtype), sb_shape_of(tensor).text);
    return SB_OK;
}

sb_status sb_tensor_init(sb_tensor *tensor, void *data, sb_dtype dtype, int rank,
                         const int64_t *shape) {
    SB_TRY(check_rank(rank));
    if (!tensor || (rank && !shape))
        return SB_INVALID("sb_tensor_init was given a NULL tensor or shape");
    sb_tensor made = {.data = data, .dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++)
        made.shape[axis] = shape[axis];
    SB_TRY(sb_tensor_check(&made));
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        made.strides[axis] = stride;
        stride *= sb_max(shape[axis], 1);
    }
    *tensor = made;
    return SB_OK;
}

sb_status sb_packed_init(sb_tensor *packed, const sb_tensor *weight) {
    SB_TRY(sb_tensor_check(weight));
    if (!packed)
        return SB_INVALID("sb_packed_init was given NULL for its result");
    sb_tensor made = {.dtype = weight->dtype,
                      .device = weight->device,
                      .format = SB_PACKED,
                      .rank = weight->rank};
    memcpy(made.shape, weight->shape, (size_t)weight->rank * sizeof(int64_t));
    SB_TRY(sb_tensor_check(&made));
    *packed = made;
    return SB_OK;
}

int64_t sb_tensor_count(const sb_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

sb_span sb_tensor_span(const sb_tensor *tensor) {
    if (sb_tensor_count(tensor) == 0)
        return (sb_span){0, 0};
    if (tensor->format == SB_PACKED) {
        const int64_t panels = sb_divide_up(tensor->shape[0], sb_panel_width(tensor->dtype));
        return (sb_span){0, panels * sb_panel_bytes(tensor->dtype, tensor->shape[1])};
    }
    const int bytes = sb_element_bytes(tensor->dtype);
    sb_span span = {0, bytes};
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t reach = (tensor->shape[axis] - 1) * tensor->strides[axis] * bytes;
        *(reach < 0 ? &span.low : &span.high) += reach;
    }
    return span;
}

size_t sb_tensor_bytes(const sb_tensor *tensor) {
    const sb_span span = sb_tensor_span(tensor);
    return (size_t)(span.high - span.low);
}

/* True if each axis steps over everything that the axes with smaller strides can reach. */
bool sb_elements_are_distinct(const sb_tensor *tensor) {
    if (tensor->format == SB_PACKED || sb_tensor_count(tensor) == 0)
        return true;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t stride = sb_abs(tensor->strides[axis]);
        int64_t reach = 0;
        for (int other = 0; other < tensor->rank; other++)
            if (other != axis && sb_abs(tensor->strides[other]) <= stride)
                reach += sb_abs(tensor->strides[other]) * (tensor->shape[other] - 1);
        if (tensor->shape[axis] > 1 && stride <= reach)
            return false;
    }
    return true;
}

bool sb_same_shape(const sb_tensor *a, const sb_tensor *b) {
    return a->rank == b->rank && !memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(int64_t));
}

bool sb_same_layout(const sb_tensor *a, const sb_tensor *b) {
    if (!sb_same_shape(a, b) || a->format != b->format ||
        sb_element_bytes(a->dtype) != sb_element_bytes(b->dtype))
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis])
            return false;
    return true;
}

/* The span of the axes that still move an address when it is taken modulo `period` bytes. */
static sb_span span_within_period(const sb_tensor *tensor, int64_t period) {
    sb_tensor part = *tensor;
    for (int axis = 0; axis < part.rank; axis++)
        if (part.strides[axis] * sb_element_bytes(part.dtype) % period == 0)
            part.shape[axis] = 1;
    return sb_tensor_span(&part);
}

bool sb_tensors_interleave(const sb_tensor *a, const sb_tensor *b, int64_t distance) {
    if (a->format != SB_STRIDED || b->format != SB_STRIDED)
        return false;
    for (int axis = 0; axis < a->rank; axis++) {
        const int64_t period = sb_abs(a->strides[axis]) * sb_element_bytes(a->dtype);
        if (period == 0)
            continue;
        const sb_span in_a = span_within_period(a, period), in_b = span_within_period(b, period);
        const int64_t b_start = ((distance + in_b.low - in_a.low) % period + period) % period;
        if (b_start >= in_a.high - in_a.low && b_start + in_b.high - in_b.low <= period)
            return true;
    }
    return false;
}

bool sb_broadcast_shape(sb_tensor *shape, const sb_tensor *tensor) {
    const int added = (int)sb_max(tensor->rank - shape->rank, 0);
    memmove(shape->shape + added, shape->shape, (size_t)shape->rank * sizeof(int64_t));
    shape->rank += added;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t *length = &shape->shape[axis + shape->rank - tensor->rank];
        if (axis < added || *length == 1)
            *length = tensor->shape[axis];
        else if (tensor->shape[axis] != 1 && tensor->shape[axis] != *length)
            return false;
    }
    return true;
}

sb_status sb_check_broadcasts(const char *name, const sb_tensor *tensor, const sb_tensor *shape) {
    sb_tensor both = *shape;
    if (sb_broadcast_shape(&both, tensor) && sb_same_shape(&both, shape))
        return SB_OK;
    return SB_INVALID("the shape of %s, %s, does not broadcast to %s", name,
                      sb_shape_of(tensor).text, sb_shape_of(shape).text);
}

sb_status sb_check_fits_across(const char *name, const sb_tensor *tensor, const sb_tensor *x,
                               int axis) {
    bool fits = tensor->rank == x->rank;
    for (int other = 0; fits && other < x->rank; other++)
        fits = other == axis || tensor->shape[other] <= x->shape[other];
    return fits ? SB_OK
                : SB_INVALID(
                      "the shape of %s, %s, does not fit within that of x, %s, apart from axis %d",
                      name, sb_shape_of(tensor).text, sb_shape_of(x).text, axis);
}

sb_tensor sb_without_axis(const sb_tensor *tensor, int axis) {
    sb_tensor view = *tensor;
    for (view.rank--; axis < view.rank; axis++) {
        view.shape[axis] = tensor->shape[axis + 1];
        view.strides[axis] = tensor->strides[axis + 1];
    }
    return view;
}

sb_tensor sb_with_axis(const sb_tensor *tensor, int axis) {
    sb_tensor view = *tensor;
    view.rank++;
    view.shape[axis] = 1;
    view.strides[axis] = 0;
    for (; axis < tensor->rank; axis++) {
        view.shape[axis + 1] = tensor->shape[axis];
        view.strides[axis + 1] = tensor->strides[axis];
    }
    return view;
}

sb_tensor sb_complex_part(const sb_tensor *tensor, int part) {
    sb_tensor view = *tensor;
    view.dtype = sb_part_dtype(tensor->dtype);
    if (tensor->data)
        view.data = (char *)tensor->data + part * sb_element_bytes(view.dtype);
    for (int axis = 0; axis < view.rank; axis++)
        view.strides[axis] *= 2;
    return view;
}

sb_tensor sb_with_rank(const sb_tensor *tensor, int rank) {
    sb_tensor view = *tensor;
    while (view.rank < rank)
        view = sb_with_axis(&view, 0);
    return view;
}

sb_status sb_resolve_axes(const int64_t *axes, int count, int rank, int *resolved) {
    unsigned seen = 0;
    for (int i = 0; i < count; i++) {
        if (axes[i] < -rank || axes[i] >= rank)
            return SB_INVALID("axis %" PRId64 " is out of range for rank %d", axes[i], rank);
        resolved[i] = (int)(axes[i] < 0 ? axes[i] + rank : axes[i]);
        if (seen & 1U << resolved[i])
            return SB_INVALID("axis %d is named twice", resolved[i]);
        seen |= 1U << resolved[i];
    }
    return SB_OK;
}

sb_shape_text sb_shape_of(const sb_tensor *tensor) {
    sb_shape_text result = {"["};
    size_t length = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   axis ? "," : "", tensor->shape[axis]);
    result.text[length] = ']';
    return result;
}
