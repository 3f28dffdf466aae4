#include "dist/views.h"

#include "core/dtype.h"
#include "io/array.h"

#include <string.h>

sb_status dist_check_tensor(const char *name, const sb_tensor *tensor, bool needs_data) {
    sb_tensor valid;
    if (!tensor)
        return SB_INVALID("%s is NULL", name);
    if (sb_tensor_init(&valid, NULL, tensor->dtype, tensor->rank, tensor->shape) != SB_OK)
        return SB_INVALID("%s: %s", name, sb_last_error());
    if (sb_is_complex(tensor->dtype))
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "%s is complex; pass its parts as floats", name);
    if (tensor->device != SB_CPU || tensor->format != SB_STRIDED)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "%s must be on the CPU, and not packed", name);
    if (needs_data && !tensor->data && sb_tensor_count(tensor))
        return SB_INVALID("%s has no data", name);
    return SB_OK;
}

bool dist_is_contiguous(const sb_tensor *tensor) {
    int64_t stride = 1;
    bool is_contiguous = true;
    for (int axis = tensor->rank - 1; axis >= 0; stride *= tensor->shape[axis--])
        is_contiguous &= tensor->shape[axis] == 1 || tensor->strides[axis] == stride;
    return is_contiguous || !stride;
}

bool dist_same_shape(const sb_tensor *a, const sb_tensor *b) {
    return a->rank == b->rank && !memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape);
}

bool dist_same_view(const sb_tensor *a, const sb_tensor *b) {
    bool same = a->data == b->data && a->dtype == b->dtype && dist_same_shape(a, b);
    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->strides[axis] == b->strides[axis] || a->shape[axis] == 1;
    return same;
}

typedef struct span {
    intptr_t low, high;
} span;

static span span_of(const sb_tensor *tensor) {
    const intptr_t each = (intptr_t)sb_dtype_size(tensor->dtype);
    span found = {(intptr_t)tensor->data, (intptr_t)tensor->data + each};
    for (int axis = 0; axis < tensor->rank; axis++) {
        const intptr_t reach = (tensor->shape[axis] - 1) * tensor->strides[axis] * each;
        if (!tensor->shape[axis])
            return (span){0};
        *(reach < 0 ? &found.low : &found.high) += reach;
    }
    return found;
}

bool dist_overlap(const sb_tensor *a, const sb_tensor *b) {
    const span first = span_of(a), second = span_of(b);
    return first.low < second.high && second.low < first.high;
}

sb_tensor dist_view(void *data, sb_dtype dtype, int rank, const int64_t *shape) {
    sb_tensor view = {.rank = -1}; /* which every operator refuses */
    sb_tensor_init(&view, data, dtype, rank, shape);
    return view;
}

sb_tensor dist_slice(sb_tensor tensor, int axis, int64_t first, int64_t count) {
    tensor.shape[axis] = count;
    if (tensor.data && sb_tensor_count(&tensor))
        tensor.data = (char *)tensor.data +
                      first * tensor.strides[axis] * (int64_t)sb_dtype_size(tensor.dtype);
    return tensor;
}

sb_tensor dist_row(const sb_tensor *tensor, int64_t index) {
    sb_tensor row = dist_slice(*tensor, 0, index, 1);
    row.rank--;
    memmove(row.shape, row.shape + 1, (size_t)row.rank * sizeof *row.shape);
    memmove(row.strides, row.strides + 1, (size_t)row.rank * sizeof *row.strides);
    return row;
}

sb_status dist_copy(const sb_tensor *from, const sb_tensor *to, const sb_options *options) {
    if (!sb_tensor_count(to) || dist_same_view(from, to))
        return SB_OK;
    if (from->dtype != to->dtype || !dist_is_contiguous(from) || !dist_is_contiguous(to))
        return sb_call("cast", (const sb_tensor *[]){from, to}, 2, NULL, 0, options, NULL);
    memcpy(to->data, from->data, dist_bytes(to));
    return SB_OK;
}

sb_dtype dist_working_type(uint32_t dtypes) {
    return dtypes >> SB_F64 & 1 ? SB_F64 : dtypes & SB_FLOAT_DTYPES ? SB_F32 : SB_I64;
}
