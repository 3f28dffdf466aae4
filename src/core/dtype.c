#include "core/dtype.h"

#include <string.h>

#define IS_IN_PLACE(constant, ...) &&(int)SB_##constant == (int)SB_PLACE_OF_##constant
_Static_assert(true SB_DTYPE_LIST(IS_IN_PLACE), "the list is in the order of sb_dtype");

#define LISTED_NAME(constant, name, ...) " " name

size_t sb_dtype_size(sb_dtype dtype) {
    return (unsigned)dtype < SB_DTYPE_COUNT ? (size_t)sb_element_bytes(dtype) : 0;
}

const char *sb_dtype_name(sb_dtype dtype) {
    return (unsigned)dtype < SB_DTYPE_COUNT ? sb_facts_of(dtype)->name : NULL;
}

sb_status sb_dtype_parse(const char *name, sb_dtype *dtype) {
    if (!name || !dtype)
        return SB_INVALID("sb_dtype_parse was given NULL");
    for (int i = 0; i < SB_DTYPE_COUNT; i++) {
        const sb_dtype_facts *facts = sb_facts_of((sb_dtype)i);
        if (!strcmp(name, facts->name) || !strcmp(name, facts->numpy_name)) {
            *dtype = (sb_dtype)i;
            return SB_OK;
        }
    }
    return SB_INVALID("unknown dtype '%s': use one of" SB_DTYPE_LIST(LISTED_NAME), name);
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
    if (sb_is_signed_integer(a) == sb_is_signed_integer(b))
        return sb_element_bytes(a) > sb_element_bytes(b) ? a : b;
    /* A signed integer holds an unsigned one of half its size. */
    const int a_bytes = sb_element_bytes(a) * (sb_is_signed_integer(a) ? 1 : 2);
    const int b_bytes = sb_element_bytes(b) * (sb_is_signed_integer(b) ? 1 : 2);
    sb_dtype wide;
    return sb_find_dtype(SB_SIGNED, (int)sb_max(a_bytes, b_bytes), &wide) ? wide : SB_I64;
}

sb_dtype sb_common_dtype(const sb_tensor *const *tensors, int count) {
    sb_dtype common = SB_BOOL;
    for (int i = 0; i < count; i++)
        common = promote(common, tensors[i]->dtype);
    return common;
}
