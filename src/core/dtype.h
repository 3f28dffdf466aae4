/* Element types, and the rules that combine them. */
#ifndef SB_CORE_DTYPE_H
#define SB_CORE_DTYPE_H

#include "base/base.h"
#include "core/dtype_list.h"

typedef struct sb_dtype_facts {
    const char *name, *numpy_name, *safetensors_name;
    char kind;
    unsigned char bytes, part, fraction_bits;
    double largest;
} sb_dtype_facts;

/* Of a valid dtype. The table is in each file's sight, so a constant dtype's facts fold away. */
static inline const sb_dtype_facts *sb_facts_of(sb_dtype dtype) {
#define SB_FACTS(constant, name, numpy, kind, bytes, part, fraction_bits, largest)                 \
    [SB_##constant] = {name, numpy, #constant, kind, bytes, SB_##part, fraction_bits, largest},
    static const sb_dtype_facts table[] = {SB_DTYPE_LIST(SB_FACTS)};
    return &table[dtype];
}

/* The type in which an operator does its arithmetic. */
typedef enum sb_work { SB_WORK_F32, SB_WORK_F64, SB_WORK_I64, SB_WORK_COUNT } sb_work;

static inline bool sb_is_among(sb_dtype dtype, uint32_t dtypes) {
    return (unsigned)dtype < SB_DTYPE_COUNT && dtypes >> dtype & 1;
}

static inline bool sb_is_float(sb_dtype dtype) { return sb_is_among(dtype, SB_FLOAT_DTYPES); }
static inline bool sb_is_complex(sb_dtype dtype) { return sb_is_among(dtype, SB_COMPLEX_DTYPES); }
static inline bool sb_is_integer(sb_dtype dtype) { return sb_is_among(dtype, SB_INTEGER_DTYPES); }
static inline bool sb_is_signed_integer(sb_dtype dtype) {
    return sb_is_among(dtype, SB_SIGNED_DTYPES);
}

/* Of a complex number's two parts. Any other dtype is its own. */
static inline sb_dtype sb_part_dtype(sb_dtype dtype) {
    return sb_is_complex(dtype) ? (sb_dtype)sb_facts_of(dtype)->part : dtype;
}

static inline int sb_element_bytes(sb_dtype dtype) { return sb_facts_of(dtype)->bytes; }

/* A float's lowest finite value, and 0 for any other dtype. */
static inline double sb_lowest_finite(sb_dtype dtype) { return 0 - sb_facts_of(dtype)->largest; }

/* The bit pattern of a float's infinity, which is also the mask of its exponent. */
static inline uint64_t sb_infinity_bits(sb_dtype dtype) {
    const uint64_t sign = (uint64_t)1 << (8 * sb_element_bytes(dtype) - 1);
    return sign - ((uint64_t)1 << sb_facts_of(dtype)->fraction_bits);
}

/* Finds the first dtype of that kind and size, so f16 rather than bf16. */
static inline bool sb_find_dtype(int kind, int bytes, sb_dtype *found) {
    for (*found = 0; (int)*found < SB_DTYPE_COUNT; ++*found)
        if (sb_facts_of(*found)->kind == kind && sb_element_bytes(*found) == bytes)
            return true;
    return false;
}

/* An integer of 1, 2, 4 or 8 bytes, in which to move any element's bits. */
static inline sb_dtype sb_integer_of_size(int bytes) {
    sb_dtype found;
    return sb_find_dtype(SB_UNSIGNED, bytes, &found) ? found : SB_I64;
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
