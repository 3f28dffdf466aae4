#include "bench/elements.h"

#include "simd/half.h"

#include <math.h>
#include <string.h>

double bench_value(const bench_cursor *cursor) {
    const void *at = cursor->at;
    switch (cursor->tensor->dtype) {
    case SB_F32: return *(const float *)at;
    case SB_F64: return *(const double *)at;
    case SB_F16: return sb_from_f16(*(const uint16_t *)at);
    case SB_BF16: return sb_from_bf16(*(const uint16_t *)at);
    case SB_I8: return *(const int8_t *)at;
    case SB_I16: return *(const int16_t *)at;
    case SB_I32: return *(const int32_t *)at;
    case SB_I64: return (double)*(const int64_t *)at;
    case SB_U8: return *(const uint8_t *)at;
    case SB_U16: return *(const uint16_t *)at;
    case SB_U32: return *(const uint32_t *)at;
    default: return *(const uint8_t *)at != 0;
    }
}

static int64_t whole(double value, double low, double high) {
    return (int64_t)fmin(fmax(floor(value), low), high);
}

void bench_set_value(const bench_cursor *cursor, double value) {
    void *at = cursor->at;
    switch (cursor->tensor->dtype) {
    case SB_F32: *(float *)at = (float)value; break;
    case SB_F64: *(double *)at = value; break;
    case SB_F16: *(uint16_t *)at = sb_to_f16((float)value); break;
    case SB_BF16: *(uint16_t *)at = sb_to_bf16((float)value); break;
    case SB_I8: *(int8_t *)at = (int8_t)whole(value, INT8_MIN, INT8_MAX); break;
    case SB_I16: *(int16_t *)at = (int16_t)whole(value, INT16_MIN, INT16_MAX); break;
    case SB_I32: *(int32_t *)at = (int32_t)whole(value, INT32_MIN, INT32_MAX); break;
    case SB_I64: *(int64_t *)at = whole(value, -0x1p63, 0x1p63 - 1024); break;
    case SB_U8: *(uint8_t *)at = (uint8_t)whole(value, 0, UINT8_MAX); break;
    case SB_U16: *(uint16_t *)at = (uint16_t)whole(value, 0, UINT16_MAX); break;
    case SB_U32: *(uint32_t *)at = (uint32_t)whole(value, 0, UINT32_MAX); break;
    default: *(uint8_t *)at = (uint8_t)whole(value, 0, 1); break;
    }
}

bool bench_is_row_major(const sb_tensor *tensor) {
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; stride *= tensor->shape[axis--])
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride)
            return false;
    return true;
}

size_t bench_data_offset(const sb_tensor *tensor) {
    int64_t elements = 0;
    if (tensor->format != SB_STRIDED || sb_tensor_count(tensor) == 0)
        return 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        elements -= sb_min(tensor->strides[axis], 0) * (tensor->shape[axis] - 1);
    return (size_t)elements * sb_dtype_size(tensor->dtype);
}

void bench_copy_elements(const sb_tensor *to, const sb_tensor *from) {
    const bool same_dtype = to->dtype == from->dtype;
    if (same_dtype && bench_is_row_major(to) && bench_is_row_major(from)) {
        memcpy(to->data, from->data, sb_tensor_bytes(to));
        return;
    }
    bench_cursor target = bench_first(to), source = bench_first(from);
    for (int64_t left = sb_tensor_count(to); left > 0; left--) {
        if (same_dtype)
            memcpy(target.at, source.at, (size_t)target.element_bytes);
        else
            bench_set_value(&target, bench_value(&source));
        bench_advance(&target);
        bench_advance(&source);
    }
}
