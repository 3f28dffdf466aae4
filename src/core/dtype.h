/* Element types, and the rules that combine them. */
#ifndef SB_CORE_DTYPE_H
#define SB_CORE_DTYPE_H

#include "base/base.h"

enum {
    SB_DTYPE_COUNT = SB_C128 + 1,
    SB_FLOAT_DTYPES = 1 << SB_F32 | 1 << SB_F64 | 1 << SB_F16 | 1 << SB_BF16,
    SB_COMPLEX_DTYPES = 1 << SB_C64 | 1 << SB_C128,
    SB_ALL_DTYPES = (1 << SB_DTYPE_COUNT) - 1,
    SB_REAL_DTYPES = SB_ALL_DTYPES & ~SB_COMPLEX_DTYPES,
    SB_NUMBER_DTYPES = SB_REAL_DTYPES & ~(1 << SB_BOOL)
};

/* The type in which an operator does its arithmetic. */
typedef enum sb_work { SB_WORK_F32, SB_WORK_F64, SB_WORK_I64, SB_WORK_COUNT } sb_work;

static inline bool sb_is_float(sb_dtype dtype) { return dtype <= SB_BF16; }
static inline bool sb_is_complex(sb_dtype dtype) { return dtype == SB_C64 || dtype == SB_C128; }

/* Of a complex number's two parts. Any other dtype is its own. */
static inline sb_dtype sb_part_dtype(sb_dtype dtype) {
    return dtype == SB_C64 ? SB_F32 : dtype == SB_C128 ? SB_F64 : dtype;
}

static inline int sb_element_bytes(sb_dtype dtype) {
    static const unsigned char bytes[SB_DTYPE_COUNT] = {4, 8, 2, 2, 1, 2, 4, 8, 1, 2, 4, 1, 8, 16};
    return bytes[dtype];
}

static inline sb_dtype sb_work_dtype(sb_work work) {
    return work == SB_WORK_F32 ? SB_F32 : work == SB_WORK_F64 ? SB_F64 : SB_I64;
}

static inline int sb_work_bytes(sb_work work) { return work == SB_WORK_F32 ? 4 : 8; }

bool sb_any_complex(const sb_tensor *const *tensors, int count);

/* f64 if any tensor's parts are f64, else f32 if any's are floats, else i64. */
sb_work sb_working_type(const sb_tensor *const *tensors, int count);

/* The usual output dtype for these inputs: a float wins over an integer, and otherwise it is the
 * narrowest dtype that holds them all. */
sb_dtype sb_common_dtype(const sb_tensor *const *tensors, int count);

#endif
