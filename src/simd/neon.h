/* NEON, as every 64-bit ARM processor has it. */
#ifndef SB_SIMD_NEON_H
#define SB_SIMD_NEON_H

#include <arm_neon.h>

#ifdef SB_IN_F32
typedef float32x4_t vec;
typedef uint32x4_t lane_mask;
#define NEON(name) name##_f32
#else
typedef float64x2_t vec;
typedef uint64x2_t lane_mask;
#define NEON(name) name##_f64
#endif

enum { LANES = sizeof(vec) / sizeof(real), ACCUMULATORS = 24 };

SB_INLINE vec vec_splat(real x) { return NEON(vdupq_n)(x); }
SB_INLINE vec vec_load(const real *from) {
    vec x; /* it may be bf16 values, aligned as those are */
    memcpy(&x, (const char *)from, sizeof x);
    return x;
}
SB_INLINE void vec_store(real *to, vec x) { NEON(vst1q)(to, x); }
SB_INLINE vec vec_load_first(const real *from, int n) {
    vec x = vec_splat(0);
    for (int lane = 0; lane < LANES; lane++)
        if (lane < n)
            x[lane] = from[lane];
    return x;
}
SB_INLINE void vec_store_first(real *to, vec x, int n) {
    for (int lane = 0; lane < LANES; lane++)
        if (lane < n)
            to[lane] = x[lane];
}
/* These processors notice a run of whole lines, and stream it by themselves. */
SB_INLINE void vec_stream(real *to, vec x) { vec_store(to, x); }
SB_INLINE void stream_word(void *to, const void *from) { memcpy(to, from, 4); }
SB_INLINE void stream_fence(void) {}

SB_INLINE vec vec_add(vec a, vec b) { return a + b; }
SB_INLINE vec vec_subtract(vec a, vec b) { return a - b; }
SB_INLINE vec vec_multiply(vec a, vec b) { return a * b; }
SB_INLINE vec vec_divide(vec a, vec b) { return a / b; }
SB_INLINE vec vec_fma(vec a, vec b, vec c) { return NEON(vfmaq)(c, a, b); }
SB_INLINE vec vec_accumulate(vec a, vec b, vec sum) { return vec_fma(a, b, sum); }
SB_INLINE vec vec_sqrt(vec x) { return NEON(vsqrtq)(x); }
SB_INLINE vec vec_floor(vec x) { return NEON(vrndmq)(x); }
SB_INLINE vec vec_ceil(vec x) { return NEON(vrndpq)(x); }
SB_INLINE vec vec_negate(vec x) { return -x; }
SB_INLINE vec vec_abs(vec x) { return NEON(vabsq)(x); }

/* FMIN and FMAX keep a NaN and put -0 below +0. */
SB_INLINE vec vec_minimum(vec a, vec b) { return NEON(vminq)(a, b); }
SB_INLINE vec vec_maximum(vec a, vec b) { return NEON(vmaxq)(a, b); }
SB_INLINE vec vec_at_least(vec x, vec limit) { return vec_maximum(x, limit); }
SB_INLINE vec vec_at_most(vec x, vec limit) { return vec_minimum(x, limit); }

SB_INLINE lane_mask is_equal(vec a, vec b) { return NEON(vceqq)(a, b); }
SB_INLINE lane_mask is_less(vec a, vec b) { return NEON(vcltq)(a, b); }
SB_INLINE lane_mask is_less_equal(vec a, vec b) { return NEON(vcleq)(a, b); }
SB_INLINE bool any_lane(lane_mask mask) { return vmaxvq_u32((uint32x4_t)mask) != 0; }
SB_INLINE vec vec_select(lane_mask mask, vec a, vec b) { return NEON(vbslq)(mask, a, b); }
SB_INLINE vec vec_canonical(vec x) { return vec_select(is_equal(x, x), x, vec_splat((real)NAN)); }

SB_INLINE vec vec_evens(int level, vec a, vec b) { return (void)level, NEON(vuzp1q)(a, b); }
SB_INLINE vec vec_odds(int level, vec a, vec b) { return (void)level, NEON(vuzp2q)(a, b); }
SB_INLINE vec vec_every_other(vec a, vec b) { return vec_evens(0, a, b); }

#ifdef SB_IN_F32
SB_INLINE vec vec_load_bf16(const uint16_t *from) { return (vec)vshll_n_u16(vld1_u16(from), 16); }
SB_INLINE vec vec_load_f16(const uint16_t *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}
SB_INLINE void vec_store_f16(uint16_t *to, vec x) {
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(vec_canonical(x))));
}
SB_INLINE vec vec_round_bf16(vec x) {
    const uint32x4_t bits = (uint32x4_t)vec_canonical(x);
    return (vec)(bits + (bits >> 16 & 1) + 0x7fff);
}
SB_INLINE void vec_store_high_halves(uint16_t *to, vec x) {
    vst1_u16(to, vshrn_n_u32((uint32x4_t)x, 16));
}
SB_INLINE vec vec_high_halves(vec pairs) { return (vec)((uint32x4_t)pairs & 0xffff0000U); }
SB_INLINE vec vec_low_halves(vec pairs) { return (vec)((uint32x4_t)pairs << 16); }
#endif

#endif
