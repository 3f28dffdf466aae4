/* AVX-512 F, DQ, BW and VL. vec_pair_dot also needs BF16, so it runs only where sb_cpu says. */
#ifndef SB_SIMD_AVX512_H
#define SB_SIMD_AVX512_H

#ifdef SB_EMULATE_AVX512
#include "simd/avx512_emulation.h"
#else
#include <immintrin.h>
#endif

#ifdef SB_IN_F32
typedef __m512 vec;
typedef __mmask16 lane_mask;
#define AVX(name) _mm512_##name##_ps
#define SUFFIX "ps"
#define COMPARE(a, b, how) _mm512_cmp_ps_mask(a, b, how)
#else
typedef __m512d vec;
typedef __mmask8 lane_mask;
#define AVX(name) _mm512_##name##_pd
#define SUFFIX "pd"
#define COMPARE(a, b, how) _mm512_cmp_pd_mask(a, b, how)
#endif

enum { LANES = sizeof(vec) / sizeof(real), ACCUMULATORS = 24 };

SB_INLINE lane_mask first_lanes(int n) { return (lane_mask)((1U << n) - 1); }

SB_INLINE vec vec_splat(real x) { return AVX(set1)(x); }
SB_INLINE vec vec_load(const real *from) { return AVX(loadu)(from); }
SB_INLINE void vec_store(real *to, vec x) { AVX(storeu)(to, x); }
#define SB_HAS_MASKED_LOADS
SB_INLINE vec vec_load_first(const real *from, int n) {
    return AVX(maskz_loadu)(first_lanes(n), from);
}
SB_INLINE void vec_store_first(real *to, vec x, int n) { AVX(mask_storeu)(to, first_lanes(n), x); }
SB_INLINE void vec_stream(real *to, vec x) { AVX(stream)(to, x); }
SB_INLINE void stream_word(void *to, const void *from) {
    int word;
    memcpy(&word, from, sizeof word);
    _mm_stream_si32(to, word);
}
SB_INLINE void stream_fence(void) { _mm_sfence(); }

SB_INLINE vec vec_add(vec a, vec b) { return AVX(add)(a, b); }
SB_INLINE vec vec_subtract(vec a, vec b) { return AVX(sub)(a, b); }
SB_INLINE vec vec_multiply(vec a, vec b) { return AVX(mul)(a, b); }
SB_INLINE vec vec_divide(vec a, vec b) { return AVX(div)(a, b); }
SB_INLINE vec vec_fma(vec a, vec b, vec c) { return AVX(fmadd)(a, b, c); }
SB_INLINE vec vec_accumulate(vec a, vec b, vec sum) {
#ifdef SB_EMULATE_AVX512
    return vec_fma(a, b, sum);
#else
    __asm__ volatile("vfmadd231" SUFFIX " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#endif
}
SB_INLINE vec vec_sqrt(vec x) { return AVX(sqrt)(x); }
SB_INLINE vec vec_floor(vec x) { return AVX(roundscale)(x, _MM_FROUND_TO_NEG_INF); }
SB_INLINE vec vec_ceil(vec x) { return AVX(roundscale)(x, _MM_FROUND_TO_POS_INF); }
SB_INLINE vec vec_negate(vec x) { return AVX(xor)(x, vec_splat((real)-0.0)); }
SB_INLINE vec vec_abs(vec x) { return AVX(andnot)(vec_splat((real)-0.0), x); }

SB_INLINE vec nan_where(lane_mask mask, vec x) {
    return AVX(mask_mov)(x, mask, vec_splat((real)NAN));
}
SB_INLINE vec vec_canonical(vec x) { return nan_where(COMPARE(x, x, _CMP_UNORD_Q), x); }

/* vmin and vmax give their second operand for two zeros or a NaN, so both orders are combined.
 * OR keeps a NaN and prefers -0; AND prefers +0, but may lose a NaN. */
SB_INLINE vec vec_minimum(vec a, vec b) { return AVX(or)(AVX(min)(a, b), AVX(min)(b, a)); }
SB_INLINE vec vec_maximum(vec a, vec b) {
    return nan_where(COMPARE(a, b, _CMP_UNORD_Q), AVX(and)(AVX(max)(a, b), AVX(max)(b, a)));
}

SB_INLINE vec vec_at_least(vec x, vec limit) { return AVX(max)(limit, x); }
SB_INLINE vec vec_at_most(vec x, vec limit) { return AVX(min)(limit, x); }

SB_INLINE lane_mask is_equal(vec a, vec b) { return COMPARE(a, b, _CMP_EQ_OQ); }
SB_INLINE lane_mask is_less(vec a, vec b) { return COMPARE(a, b, _CMP_LT_OQ); }
SB_INLINE lane_mask is_less_equal(vec a, vec b) { return COMPARE(a, b, _CMP_LE_OQ); }
SB_INLINE bool any_lane(lane_mask mask) { return mask != 0; }
SB_INLINE vec vec_select(lane_mask mask, vec a, vec b) { return AVX(mask_mov)(b, mask, a); }

/* The first levels stay within the 128-bit quarters, and the last two move whole ones. */
#ifdef SB_IN_F32
SB_INLINE vec vec_evens(int level, vec a, vec b) {
    return level < 2 ? _mm512_shuffle_ps(a, b, 0x88) : _mm512_shuffle_f32x4(a, b, 0x88);
}
SB_INLINE vec vec_odds(int level, vec a, vec b) {
    return level < 2 ? _mm512_shuffle_ps(a, b, 0xdd) : _mm512_shuffle_f32x4(a, b, 0xdd);
}
SB_INLINE vec vec_every_other(vec a, vec b) {
    return _mm512_permutex2var_ps(
        a, _mm512_set_epi32(30, 28, 26, 24, 22, 20, 18, 16, 14, 12, 10, 8, 6, 4, 2, 0), b);
}
#else
/* Short of registers, GCC 12 can compile the intrinsic to vmovddup, which ignores b. */
SB_INLINE vec unpack_low(vec a, vec b) {
#ifdef SB_EMULATE_AVX512
    return _mm512_unpacklo_pd(a, b);
#else
    vec low;
    __asm__("vunpcklpd %2, %1, %0" : "=v"(low) : "v"(a), "v"(b));
    return low;
#endif
}
SB_INLINE vec vec_evens(int level, vec a, vec b) {
    return level < 1 ? unpack_low(a, b) : _mm512_shuffle_f64x2(a, b, 0x88);
}
SB_INLINE vec vec_odds(int level, vec a, vec b) {
    return level < 1 ? _mm512_unpackhi_pd(a, b) : _mm512_shuffle_f64x2(a, b, 0xdd);
}
SB_INLINE vec vec_every_other(vec a, vec b) {
    return _mm512_permutex2var_pd(a, _mm512_set_epi64(14, 12, 10, 8, 6, 4, 2, 0), b);
}
#endif

#ifdef SB_IN_F32
SB_INLINE vec vec_load_bf16(const uint16_t *from) {
    const __m512i wide = _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)from));
    return _mm512_castsi512_ps(_mm512_slli_epi32(wide, 16));
}
SB_INLINE vec vec_load_f16(const uint16_t *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}
SB_INLINE void vec_store_f16(uint16_t *to, vec x) {
    _mm256_storeu_si256((__m256i *)to,
                        _mm512_cvtps_ph(vec_canonical(x), _MM_FROUND_TO_NEAREST_INT));
}
/* vcvtneps2bf16 would flush subnormals, so this rounds in integers. */
SB_INLINE vec vec_round_bf16(vec x) {
    const __m512i bits = _mm512_castps_si512(vec_canonical(x));
    const __m512i odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
    return _mm512_castsi512_ps(
        _mm512_add_epi32(bits, _mm512_add_epi32(odd, _mm512_set1_epi32(0x7fff))));
}
SB_INLINE void vec_store_high_halves(uint16_t *to, vec x) {
    _mm256_storeu_si256((__m256i *)to,
                        _mm512_cvtepi32_epi16(_mm512_srli_epi32(_mm512_castps_si512(x), 16)));
}
SB_INLINE vec vec_high_halves(vec pairs) {
    return _mm512_castsi512_ps(
        _mm512_and_si512(_mm512_castps_si512(pairs), _mm512_set1_epi32(-65536)));
}
SB_INLINE vec vec_low_halves(vec pairs) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(pairs), 16));
}

/* fma(low(a), low(b), fma(high(a), high(b), sum)) on the bf16 halves of each lane, except that
 * subnormal inputs and results are flushed. */
#define SB_HAS_PAIR_DOT
SB_INLINE vec vec_pair_dot(vec a, vec b, vec sum) {
#ifdef SB_EMULATE_AVX512
    return emulated_pair_dot(sum, a, b);
#else
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#endif
}

/* The first n >= 1 values, and then zeros, with the earlier of each two in the high half. */
SB_INLINE vec vec_load_pairs(const uint16_t *from, int64_t n) {
    const __m512i values =
        n >= 2 * LANES ? _mm512_loadu_si512(from) : _mm512_maskz_loadu_epi16((1U << n) - 1, from);
    return _mm512_castsi512_ps(_mm512_rol_epi32(values, 16));
}

/* Both hold bf16 values, widened. */
SB_INLINE vec vec_make_pairs(vec high, vec low) {
    return _mm512_or_ps(high, _mm512_castsi512_ps(_mm512_srli_epi32(_mm512_castps_si512(low), 16)));
}

/* In each half, the lesser of `least` and twice the magnitude less one; zero wraps to the top. */
SB_INLINE vec vec_least_magnitudes(vec least, vec pairs) {
    const __m512i bits = _mm512_castps_si512(pairs);
    const __m512i below = _mm512_add_epi16(_mm512_add_epi16(bits, bits), _mm512_set1_epi16(-1));
    return _mm512_castsi512_ps(_mm512_min_epu16(_mm512_castps_si512(least), below));
}
#endif

#endif
