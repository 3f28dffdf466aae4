/* Portable C, one lane wide. It also serves the integers on every instruction set. */
#ifndef SB_SIMD_SCALAR_H
#define SB_SIMD_SCALAR_H

typedef real vec;
enum { LANES = 1, ACCUMULATORS = 12 };

SB_INLINE vec vec_splat(real x) { return x; }
SB_INLINE vec vec_load(const real *from) {
    real x; /* it may be two bf16 values, aligned as those are */
    memcpy(&x, (const char *)from, sizeof x);
    return x;
}
SB_INLINE void vec_store(real *to, vec x) { *to = x; }
SB_INLINE vec vec_load_first(const real *from, int n) { return n ? *from : 0; }
SB_INLINE void vec_store_first(real *to, vec x, int n) {
    if (n)
        *to = x;
}
SB_INLINE void vec_stream(real *to, vec x) { *to = x; }
SB_INLINE void stream_word(void *to, const void *from) { memcpy(to, from, 4); }
SB_INLINE void stream_fence(void) {}

#include "simd/one_lane.h"

/* With one lane, a and b are the neighbours. */
SB_INLINE vec vec_evens(int level, vec a, vec b) { return (void)level, (void)b, a; }
SB_INLINE vec vec_odds(int level, vec a, vec b) { return (void)level, (void)a, b; }
SB_INLINE vec vec_every_other(vec a, vec b) { return vec_evens(0, a, b); }

#ifdef SB_IN_I64

SB_INLINE vec vec_add(vec a, vec b) { return (vec)((uint64_t)a + (uint64_t)b); }
SB_INLINE vec vec_subtract(vec a, vec b) { return (vec)((uint64_t)a - (uint64_t)b); }
SB_INLINE vec vec_multiply(vec a, vec b) { return (vec)((uint64_t)a * (uint64_t)b); }
SB_INLINE vec vec_fma(vec a, vec b, vec c) { return vec_add(vec_multiply(a, b), c); }
SB_INLINE vec vec_negate(vec x) { return vec_subtract(0, x); }
SB_INLINE vec vec_abs(vec x) { return x < 0 ? vec_negate(x) : x; }
SB_INLINE vec vec_floor(vec x) { return x; }
SB_INLINE vec vec_ceil(vec x) { return x; }
SB_INLINE vec vec_maximum(vec a, vec b) { return a > b ? a : b; }
SB_INLINE vec vec_minimum(vec a, vec b) { return a < b ? a : b; }
SB_INLINE vec vec_canonical(vec x) { return x; }

#else

#ifdef SB_IN_F32
#define LIBM(name) name##f
#else
#define LIBM(name) name
#endif

SB_INLINE vec vec_add(vec a, vec b) { return a + b; }
SB_INLINE vec vec_subtract(vec a, vec b) { return a - b; }
SB_INLINE vec vec_multiply(vec a, vec b) { return a * b; }
SB_INLINE vec vec_divide(vec a, vec b) { return a / b; }
SB_INLINE vec vec_fma(vec a, vec b, vec c) { return LIBM(fma)(a, b, c); }
SB_INLINE vec vec_sqrt(vec x) { return LIBM(sqrt)(x); }
SB_INLINE vec vec_negate(vec x) { return -x; }
SB_INLINE vec vec_abs(vec x) { return LIBM(fabs)(x); }
SB_INLINE vec vec_canonical(vec x) { return x != x ? (real)NAN : x; }

SB_INLINE vec vec_floor(vec x) {
    if (!(vec_abs(x) < (real)0x1p52))
        return x;
    const real whole = LIBM(copysign)((real)(int64_t)x, x);
    return whole > x ? whole - 1 : whole;
}
SB_INLINE vec vec_ceil(vec x) { return -vec_floor(-x); }

SB_INLINE vec vec_maximum(vec a, vec b) {
    return a != a || a > b || (a == b && signbit(b)) ? a : b;
}
SB_INLINE vec vec_minimum(vec a, vec b) {
    return a != a || a < b || (a == b && signbit(a)) ? a : b;
}

#endif

SB_INLINE vec vec_accumulate(vec a, vec b, vec sum) { return vec_fma(a, b, sum); }

#ifdef SB_IN_F32
SB_INLINE vec vec_load_bf16(const uint16_t *from) { return sb_from_bf16(*from); }
SB_INLINE vec vec_load_f16(const uint16_t *from) { return sb_from_f16(*from); }
SB_INLINE void vec_store_f16(uint16_t *to, vec x) { *to = sb_to_f16(x); }
SB_INLINE vec vec_round_bf16(vec x) { return sb_from_bf16(sb_to_bf16(x)); }
SB_INLINE void vec_store_high_halves(uint16_t *to, vec x) {
    *to = (uint16_t)(sb_float_bits(x) >> 16);
}
SB_INLINE vec vec_high_halves(vec pairs) { return sb_bits_float(sb_float_bits(pairs) >> 16 << 16); }
SB_INLINE vec vec_low_halves(vec pairs) { return sb_bits_float(sb_float_bits(pairs) << 16); }
#endif

#endif
