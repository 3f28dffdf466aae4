#include "core/dtype.h"

#include <string.h>

static const struct {
    const char *name;
    const char *numpy_name;
} names[SB_DTYPE_COUNT] = {
    {"f32", "float32"},   {"f64", "float64"},     {"f16", "float16"}, {"bf16", "bfloat16"},
    {"i8", "int8"},       {"i16", "int16"},       {"i32", "int32"},   {"i64", "int64"},
    {"u8", "uint8"},      {"u16", "uint16"},      {"u32", "uint32"},  {"bool", "bool"},
    {"c64", "complex64"}, {"c128", "complex128"},
};

size_t sb_dtype_size(sb_dtype dtype) {
    return (unsigned)dtype < SB_DTYPE_COUNT ? (size_t)sb_element_bytes(dtype) : 0;
}

const char *sb_dtype_name(sb_dtype dtype) {
    return (unsigned)dtype < SB_DTYPE_COUNT ? names[dtype].name : NULL;
}

sb_status sb_dtype_parse(const char *name, sb_dtype *dtype) {
    if (!name || !dtype)
        return SB_INVALID("sb_dtype_parse was given NULL");
    for (int i = 0; i < SB_DTYPE_COUNT; i++) {
        if (!strcmp(name, names[i].name) || !strcmp(name, names[i].numpy_name)) {
            *dtype = (sb_dtype)i;
            return SB_OK;
        }
    }
    return SB_INVALID("unknown dtype '%s': use f32, f64, f16, bf16, i8, i16, i32, i64, u8, u16, "
                      "u32, bool, c64 or c128",
                      name);
}

bool sb_any_complex(const sb_tensor *const *tensors, int count) {
    bool found = false;
    for (int i = 0; i < count; i++)
        found |= sb_is_complex(tensors[i]->dtype);
    return found;
}

sb_work sb_working_type(const sb_tensor *const *tensors, int count) {
    sb_work work = SB_WORK_I64;
    for (int i = 0; i < count; i++) {
        const sb_dtype part = sb_part_dtype(tensors[i]->dtype);
        if (part == SB_F64)
            return SB_WORK_F64;
        if (sb_is_float(part))
            work = SB_WORK_F32;
    }
    return work;
}

static sb_dtype promote(sb_dtype a, sb_dtype b) {
    if (a == b || b == SB_BOOL)
        return a;
    if (a == SB_BOOL)
        return b;
    if (sb_is_complex(a) || sb_is_complex(b))
        return promote(sb_part_dtype(a), sb_part_dtype(b)) == SB_F64 ? SB_C128 : SB_C64;
    if (sb_is_float(a) != sb_is_float(b))
        return sb_is_float(a) ? a : b;
    if (sb_is_float(a))
        return a == SB_F64 || b == SB_F64 ? SB_F64 : SB_F32;
    /* Both families of integers are listed by rising width. */
    if ((a >= SB_U8) == (b >= SB_U8))
        return a > b ? a : b;
    const int64_t signed_above_unsigned = SB_I16 + (sb_max(a, b) - SB_U8);
    return (sb_dtype)sb_max(sb_min(a, b), signed_above_unsigned);
}

sb_dtype sb_common_dtype(const sb_tensor *const *tensors, int count) {
    sb_dtype common = SB_BOOL;
    for (int i = 0; i < count; i++)
        common = promote(common, tensors[i]->dtype);
    return common;
}
