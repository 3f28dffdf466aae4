/* A kernel's arithmetic in the working type, and its reads and writes of any dtype. */
#ifndef SB_GPU_VALUES_H
#define SB_GPU_VALUES_H

#include "gpu/dialect.h"
#include "simd/half.h"

SB_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
SB_INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

/* For a >= 0 and b > 0. Unsigned, compilers try 32 bits first. */
SB_INLINE int64_t quotient(int64_t a, int64_t b) { return (int64_t)((uint64_t)a / (uint64_t)b); }

/* The same where b is a power of two. */
SB_INLINE int shifted(int a, int b) { return a >> (31 - clz(b)); }

#ifdef SB_IN_I64

#define REAL_DTYPE GPU_I64
#define HIGHEST ((real)(~(uint64_t)0 >> 1))
#define LOWEST (-HIGHEST - 1)

SB_INLINE real add(real a, real b) { return (real)((words)a + (words)b); }
SB_INLINE real subtract(real a, real b) { return (real)((words)a - (words)b); }
SB_INLINE real multiply(real a, real b) { return (real)((words)a * (words)b); }
SB_INLINE real multiply_add(real a, real b, real c) { return add(multiply(a, b), c); }
SB_INLINE real maximum(real a, real b) { return most(a, b); }
SB_INLINE real minimum(real a, real b) { return least(a, b); }
SB_INLINE bool is_nan(real x) { return false; }
SB_INLINE real with_one_nan(real x) { return x; }

/* Rises with x. */
SB_INLINE uint64_t order_of(real x) { return (words)x ^ (words)LOWEST; }

#else

#ifdef SB_IN_F32
#define REAL_DTYPE GPU_F32
#define HIGHEST from_bits(0x7f800000)
#else
#define REAL_DTYPE GPU_F64
#define HIGHEST from_bits((words)0x7ff << 52)
#endif
#define LOWEST (-HIGHEST)
#define SIGN_BIT ((words)1 << (8 * sizeof(real) - 1))

SB_INLINE real add(real a, real b) { return a + b; }
SB_INLINE real subtract(real a, real b) { return a - b; }
SB_INLINE real multiply(real a, real b) { return a * b; }
SB_INLINE real multiply_add(real a, real b, real c) { return fma(a, b, c); }
SB_INLINE bool is_nan(real x) { return x != x; }
SB_INLINE real with_one_nan(real x) {
    return from_bits(is_nan(x) ? bits_of(HIGHEST) | bits_of(HIGHEST) >> 1 : bits_of(x));
}

/* Any NaN wins, and -0 is below +0. */
#ifndef HAS_F32_INSTRUCTIONS
SB_INLINE real maximum(real a, real b) {
    return a == b ? from_bits(bits_of(a) & bits_of(b)) : a > b || is_nan(a) ? a : b;
}
SB_INLINE real minimum(real a, real b) {
    return a == b ? from_bits(bits_of(a) | bits_of(b)) : a < b || is_nan(a) ? a : b;
}
#endif

/* Rises with x, and ties the zeros. Not for a NaN. */
SB_INLINE uint64_t order_of(real x) {
    const words bits = x == 0 ? 0 : bits_of(x);
    return bits & SIGN_BIT ? (words)~bits : bits | SIGN_BIT;
}

#endif

/* ---- One element. Offsets count elements. ---- */

/* A hexadecimal digit for each real dtype. */
#define SIZE_DIGIT(constant, name, numpy, kind, bytes, ...)                                        \
    | (uint64_t)((bytes) % 16) << 4 * GPU_##constant
SB_INLINE int size_of(int dtype) { return (int)((0 SB_DTYPE_LIST(SIZE_DIGIT)) >> 4 * dtype) & 15; }

SB_RARE int64_t load_integer(GLOBAL const char *data, int dtype, int64_t at) {
    switch (dtype) {
    case GPU_I8: return (int8_t)((GLOBAL const uint8_t *)data)[at];
    case GPU_I16: return ((GLOBAL const int16_t *)data)[at];
    case GPU_I32: return ((GLOBAL const int32_t *)data)[at];
    case GPU_I64: return ((GLOBAL const int64_t *)data)[at];
    case GPU_U8: return ((GLOBAL const uint8_t *)data)[at];
    case GPU_U16: return ((GLOBAL const uint16_t *)data)[at];
    case GPU_U32: return ((GLOBAL const uint32_t *)data)[at];
    default: return ((GLOBAL const uint8_t *)data)[at] != 0;
    }
}

SB_RARE real load_converted(GLOBAL const char *data, int dtype, int64_t at) {
#ifndef SB_IN_I64
    if (dtype == GPU_F32)
        return ((GLOBAL const float *)data)[at];
    if (dtype == GPU_F16)
        return sb_from_f16(((GLOBAL const uint16_t *)data)[at]);
    if (dtype == GPU_BF16)
        return sb_from_bf16(((GLOBAL const uint16_t *)data)[at]);
#endif
    return (real)load_integer(data, dtype, at);
}

SB_INLINE real load(GLOBAL const char *data, int dtype, int64_t at) {
    if (dtype == REAL_DTYPE)
        return ((GLOBAL const real *)data)[at];
#ifdef SB_IN_F32
    if (dtype == GPU_BF16)
        return sb_from_bf16(((GLOBAL const uint16_t *)data)[at]);
#endif
    return load_converted(data, dtype, at);
}

SB_INLINE uint64_t load_bits(GLOBAL const char *data, int size, int64_t at) {
    return size == 4   ? ((GLOBAL const uint32_t *)data)[at]
           : size == 2 ? ((GLOBAL const uint16_t *)data)[at]
           : size == 8 ? ((GLOBAL const uint64_t *)data)[at]
                       : ((GLOBAL const uint8_t *)data)[at];
}

SB_INLINE void store_bits(GLOBAL char *data, int size, int64_t at, uint64_t bits) {
    if (size == 4)
        ((GLOBAL uint32_t *)data)[at] = (uint32_t)bits;
    else if (size == 2)
        ((GLOBAL uint16_t *)data)[at] = (uint16_t)bits;
    else if (size == 8)
        ((GLOBAL uint64_t *)data)[at] = bits;
    else
        ((GLOBAL uint8_t *)data)[at] = (uint8_t)bits;
}

SB_INLINE uint32_t f32_bits(float x) { return x != x ? 0x7fc00000 : sb_float_bits(x); }

/* An f32 from which rounding to 16 bits gives what rounding x once would. */
SB_INLINE float for_narrowing(real x) {
#if defined(SB_IN_F32)
    return x;
#elif defined(SB_IN_F64)
    return sb_round_to_odd(x);
#else
    uint64_t size = x < 0 ? -(uint64_t)x : (uint64_t)x;
    if (size >> 53 && size % 4096) /* the digits that an f64 drops matter only for being there */
        size = size - size % 4096 + 2048;
    return sb_round_to_odd(x < 0 ? -(double)size : (double)size);
#endif
}

SB_INLINE int64_t to_integer(real x, int dtype) {
#ifdef SB_IN_I64
    return x;
#else
    const int is_signed = SB_SIGNED_DTYPES >> dtype & 1;
    const uint64_t end = (uint64_t)1 << (8 * size_of(dtype) - is_signed);
    const int64_t highest = (int64_t)(end - 1), lowest = is_signed ? -highest - 1 : 0;
    return is_nan(x) ? 0 : x >= (real)end ? highest : x <= (real)lowest ? lowest : (int64_t)x;
#endif
}

/* Rounds once. Every NaN becomes the one quiet, positive NaN. */
SB_RARE void store_converted(GLOBAL char *data, int dtype, int64_t at, real x) {
    const uint64_t bits = dtype == GPU_F32 ? f32_bits((float)x)
                          : dtype == GPU_F64
                              ? (is_nan(x) ? (uint64_t)0x7ff8 << 48 : as_ulong((double)x))
                          : dtype == GPU_F16  ? sb_to_f16(for_narrowing(x))
                          : dtype == GPU_BF16 ? sb_to_bf16(for_narrowing(x))
                          : dtype == GPU_BOOL ? x != 0
                                              : (uint64_t)to_integer(x, dtype);
    store_bits(data, size_of(dtype), at, bits);
}

SB_INLINE void store(GLOBAL char *data, int dtype, int64_t at, real x) {
    if (dtype == REAL_DTYPE && !is_nan(x))
        ((GLOBAL real *)data)[at] = x;
#ifdef SB_IN_F32
    else if (dtype == GPU_BF16)
        ((GLOBAL uint16_t *)data)[at] = sb_to_bf16(x);
#endif
    else
        store_converted(data, dtype, at, x);
}

/* ---- Four elements, in one access where they are adjacent, aligned floats ---- */

typedef struct quad {
    real at[4];
} quad;

#define EACH_OF_FOUR(i)                                                                            \
    SB_UNROLL                                                                                      \
    for (int i = 0; i < 4; i++)

SB_INLINE quad splat(real x) {
    const quad made = {{x, x, x, x}};
    return made;
}

SB_INLINE bool is_aligned(GLOBAL const char *data, int size, int64_t at) {
    return ((size_t)(data + at * size) & (size_t)(4 * size - 1)) == 0;
}

#ifdef SB_IN_F32

/* In two steps, so that the arithmetic between them hides the wait. */
SB_INLINE uint4 fetch_wide_if(bool is_wanted, GLOBAL const char *data, int dtype, int64_t at) {
    uint4 raw;
    raw.x = raw.y = raw.z = raw.w = 0;
    if (is_wanted && dtype == GPU_F32)
        raw = *(GLOBAL const uint4 *)(data + 4 * at);
    if (is_wanted && dtype != GPU_F32) {
        const uint2 halves = *(GLOBAL const uint2 *)(data + 2 * at);
        raw.x = halves.x, raw.y = halves.y;
    }
    return raw;
}

SB_INLINE quad widen(uint4 raw, int dtype) {
    const uint32_t whole[] = {raw.x, raw.y, raw.z, raw.w};
    quad x;
    if (dtype == GPU_F32)
        EACH_OF_FOUR(i) x.at[i] = sb_bits_float(whole[i]);
    else if (dtype == GPU_BF16)
        EACH_OF_FOUR(i)
    x.at[i] = sb_bits_float(i % 2 ? whole[i / 2] & 0xffff0000 : whole[i / 2] << 16);
    else EACH_OF_FOUR(i) x.at[i] = from_f16((uint16_t)(whole[i / 2] >> i % 2 * 16));
    return x;
}

SB_INLINE void store_wide(GLOBAL char *data, int dtype, int64_t at, quad x) {
    uint32_t bits[4];
    if (dtype == GPU_F32) {
        uint4 raw;
        EACH_OF_FOUR(i) bits[i] = f32_bits(x.at[i]);
        raw.x = bits[0], raw.y = bits[1], raw.z = bits[2], raw.w = bits[3];
        *(GLOBAL uint4 *)(data + 4 * at) = raw;
        return;
    }
    if (dtype == GPU_BF16)
        EACH_OF_FOUR(i) bits[i] = sb_to_bf16(x.at[i]);
    else
        EACH_OF_FOUR(i) bits[i] = to_f16(x.at[i]);
    uint2 halves;
    halves.x = bits[0] | bits[1] << 16, halves.y = bits[2] | bits[3] << 16;
    *(GLOBAL uint2 *)(data + 2 * at) = halves;
}

SB_INLINE bool is_wide(GLOBAL const char *data, int dtype, int64_t at, int64_t stride,
                       int64_t count) {
    return count >= 4 && stride == 1 && (SB_FLOAT_DTYPES & ~(1 << GPU_F64)) >> dtype & 1 &&
           is_aligned(data, dtype == GPU_F32 ? 4 : 2, at);
}

#endif

/* These touch the first `count` elements only, which may be none. The others read as `padding`. */
SB_RARE quad load_scattered(GLOBAL const char *data, int dtype, int64_t at, int64_t stride,
                            int count, real padding) {
    quad x;
    EACH_OF_FOUR(i) x.at[i] = i < count ? load(data, dtype, at + i * stride) : padding;
    return x;
}

SB_RARE void store_scattered(GLOBAL char *data, int dtype, int64_t at, int64_t stride, int count,
                             quad x) {
    EACH_OF_FOUR(i) if (i < count) store(data, dtype, at + i * stride, x.at[i]);
}

SB_INLINE quad load_quad(GLOBAL const char *data, int dtype, int64_t at, int64_t stride,
                         int64_t count, real padding) {
#ifdef SB_IN_F32
    if (is_wide(data, dtype, at, stride, count))
        return widen(fetch_wide_if(true, data, dtype, at), dtype);
#endif
    return count > 0 ? load_scattered(data, dtype, at, stride, (int)least(count, 4), padding)
                     : splat(padding);
}

SB_INLINE void store_quad(GLOBAL char *data, int dtype, int64_t at, int64_t stride, int64_t count,
                          quad x) {
#ifdef SB_IN_F32
    if (is_wide(data, dtype, at, stride, count)) {
        store_wide(data, dtype, at, x);
        return;
    }
#endif
    if (count > 0)
        store_scattered(data, dtype, at, stride, (int)least(count, 4), x);
}

#endif
