/* Conversions of adjacent elements to and from the working type. */
#include "kernels/strided/convert.h"
#include "kernels/strided/strided.h"

#define WIDEN(type, expression)                                                                    \
    for (; i < count; i++) {                                                                       \
        const type x = ((const type *)from)[i];                                                    \
        to[i] = (real)(expression);                                                                \
    }                                                                                              \
    break

void SB_KERNEL(sb_widen)(real *to, const void *from, sb_dtype dtype, int64_t count) {
    int64_t i = 0;
#ifdef SB_IN_F32
    for (; dtype == SB_BF16 && i + LANES <= count; i += LANES)
        vec_store(to + i, vec_load_bf16((const uint16_t *)from + i));
    for (; dtype == SB_F16 && i + LANES <= count; i += LANES)
        vec_store(to + i, vec_load_f16((const uint16_t *)from + i));
#endif
    switch (dtype) {
    case SB_F32: WIDEN(float, x);
    case SB_F64: WIDEN(double, x);
    case SB_F16: WIDEN(uint16_t, sb_from_f16(x));
    case SB_BF16: WIDEN(uint16_t, sb_from_bf16(x));
    case SB_I8: WIDEN(int8_t, x);
    case SB_I16: WIDEN(int16_t, x);
    case SB_I32: WIDEN(int32_t, x);
    case SB_I64: WIDEN(int64_t, x);
    case SB_U8: WIDEN(uint8_t, x);
    case SB_U16: WIDEN(uint16_t, x);
    case SB_U32: WIDEN(uint32_t, x);
    default: WIDEN(uint8_t, x != 0);
    }
}

#ifdef SB_IN_I64
SB_INLINE int64_t to_integer(real x, int64_t lowest, int64_t highest) {
    return (void)lowest, (void)highest, x; /* the store wraps it */
}

/* Past 53 bits, rounds to odd, which a later rounding to 16 bits cannot tell from exact. */
SB_INLINE float before_halving(real x) {
    const bool exact = x >= -((int64_t)1 << 53) && x <= (int64_t)1 << 53;
    return sb_round_to_odd((double)(exact || !(x & 0x7ff) ? x : (x & ~(int64_t)0x7ff) | 0x800));
}
#else
SB_INLINE int64_t to_integer(real x, int64_t lowest, int64_t highest) {
    return x != x ? 0 : x >= (real)highest ? highest : x <= (real)lowest ? lowest : (int64_t)x;
}

SB_INLINE float before_halving(real x) { return REAL_BYTES == 4 ? (float)x : sb_round_to_odd(x); }
#endif

#define NARROW(type, expression)                                                                   \
    for (; i < count; i++) {                                                                       \
        const real x = from[i];                                                                    \
        ((type *)to)[i] = (type)(expression);                                                      \
    }                                                                                              \
    break

void SB_KERNEL(sb_narrow)(void *to, sb_dtype dtype, const real *from, int64_t count) {
    int64_t i = 0;
#ifdef SB_IN_F32
    for (; dtype == SB_BF16 && i + LANES <= count; i += LANES)
        vec_store_high_halves((uint16_t *)to + i, vec_round_bf16(vec_load(from + i)));
    for (; dtype == SB_F16 && i + LANES <= count; i += LANES)
        vec_store_f16((uint16_t *)to + i, vec_load(from + i));
#endif
    switch (dtype) {
    case SB_F32: NARROW(float, x);
    case SB_F64: NARROW(double, x);
    case SB_F16: NARROW(uint16_t, sb_to_f16(before_halving(x)));
    case SB_BF16: NARROW(uint16_t, sb_to_bf16(before_halving(x)));
    case SB_I8: NARROW(int8_t, to_integer(x, INT8_MIN, INT8_MAX));
    case SB_I16: NARROW(int16_t, to_integer(x, INT16_MIN, INT16_MAX));
    case SB_I32: NARROW(int32_t, to_integer(x, INT32_MIN, INT32_MAX));
    case SB_I64: NARROW(int64_t, to_integer(x, INT64_MIN, INT64_MAX));
    case SB_U8: NARROW(uint8_t, to_integer(x, 0, UINT8_MAX));
    case SB_U16: NARROW(uint16_t, to_integer(x, 0, UINT16_MAX));
    case SB_U32: NARROW(uint32_t, to_integer(x, 0, UINT32_MAX));
    default: NARROW(uint8_t, x != 0);
    }
}

SB_INLINE void place_each(char *to, const sb_place *places, const char *from, int64_t count,
                          int bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + places[i].offset * bytes, from + i * bytes, (size_t)bytes);
}

void SB_KERNEL(sb_scatter)(void *to, sb_dtype dtype, const sb_place *places, const real *from,
                           int64_t count) {
    enum { PIECE = 64 };
    const int bytes = sb_element_bytes(dtype);
    for (int64_t i = 0, n; i < count; i += n) {
        n = sb_min(places[i].run, count - i);
        if (n >= 8) {
            SB_KERNEL(sb_narrow)((char *)to + places[i].offset * bytes, dtype, from + i, n);
            continue;
        }
        n = sb_min(PIECE, count - i);
        int64_t narrowed[PIECE];
        const char *piece = (const char *)(from + i);
        if (dtype != REAL_DTYPE) {
            SB_KERNEL(sb_narrow)(narrowed, dtype, from + i, n);
            piece = (const char *)narrowed;
        }
        switch (bytes) {
        case 1: place_each(to, places + i, piece, n, 1); break;
        case 2: place_each(to, places + i, piece, n, 2); break;
        case 4: place_each(to, places + i, piece, n, 4); break;
        default: place_each(to, places + i, piece, n, 8);
        }
    }
}

static void widen(void *to, const void *from, sb_dtype dtype, int64_t count) {
    SB_KERNEL(sb_widen)(to, from, dtype, count);
}

static void narrow(void *to, sb_dtype dtype, const void *from, int64_t count) {
    SB_KERNEL(sb_narrow)(to, dtype, from, count);
}

const sb_converter SB_KERNEL(sb_converters) = {widen, narrow};
