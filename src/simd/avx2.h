/* AVX2 with FMA and F16C. */
#ifndef SB_SIMD_AVX2_H
#define SB_SIMD_AVX2_H

#include <immintrin.h>

#ifdef SB_IN_F32
typedef __m256 vec;
#define AVX(name) _mm256_##name##_ps
#define SUFFIX "ps"
#else
typedef __m256d vec;
#define AVX(name) _mm256_##name##_pd
#define SUFFIX "pd"
#endif

enum { LANES = sizeof(vec) / sizeof(real), ACCUMULATORS = 12 };

SB_INLINE __m256i first_lanes(int n) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(n * (int)sizeof(real)),
                              _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
}

SB_INLINE vec vec_splat(real x) { return AVX(set1)(x); }
SB_INLINE vec vec_load(const real *from) { return AVX(loadu)(from); }
SB_INLINE void vec_store(real *to, vec x) { AVX(storeu)(to, x); }
#define SB_HAS_MASKED_LOADS
SB_INLINE vec vec_load_first(const real *from, int n) {
    return AVX(maskload)(from, first_lanes(n));
}
SB_INLINE void vec_store_first(real *to, vec x, int n) { AVX(maskstore)(to, first_lanes(n), x); }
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
    __asm__ volatile("vfmadd231" SUFFIX " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}
SB_INLINE vec vec_sqrt(vec x) { return AVX(sqrt)(x); }
SB_INLINE vec vec_floor(vec x) { return AVX(floor)(x); }
SB_INLINE vec vec_ceil(vec x) { return AVX(ceil)(x); }
SB_INLINE vec vec_negate(vec x) { return AVX(xor)(x, vec_splat((real)-0.0)); }
SB_INLINE vec vec_abs(vec x) { return AVX(andnot)(vec_splat((real)-0.0), x); }

/* vmin and vmax give their second operand for two zeros or a NaN, so both orders are combined.
 * OR keeps a NaN and prefers -0; AND prefers +0, but may lose a NaN. */
SB_INLINE vec vec_minimum(vec a, vec b) { return AVX(or)(AVX(min)(a, b), AVX(min)(b, a)); }
SB_INLINE vec vec_maximum(vec a, vec b) {
    return AVX(or)(AVX(and)(AVX(max)(a, b), AVX(max)(b, a)), AVX(cmp)(a, b, _CMP_UNORD_Q));
}

SB_INLINE vec vec_at_least(vec x, vec limit) { return AVX(max)(limit, x); }
SB_INLINE vec vec_at_most(vec x, vec limit) { return AVX(min)(limit, x); }

typedef vec lane_mask;
SB_INLINE lane_mask is_equal(vec a, vec b) { return AVX(cmp)(a, b, _CMP_EQ_OQ); }
SB_INLINE lane_mask is_less(vec a, vec b) { return AVX(cmp)(a, b, _CMP_LT_OQ); }
SB_INLINE lane_mask is_less_equal(vec a, vec b) { return AVX(cmp)(a, b, _CMP_LE_OQ); }
SB_INLINE bool any_lane(lane_mask mask) { return AVX(movemask)(mask) != 0; }
/* GCC turns the intrinsic into a second comparison and then the blend. */
SB_INLINE vec vec_select(lane_mask mask, vec a, vec b) {
    vec chosen;
    __asm__("vblendv" SUFFIX " %3, %2, %1, %0" : "=x"(chosen) : "x"(b), "xm"(a), "x"(mask));
    return chosen;
}

SB_INLINE vec vec_canonical(vec x) {
    return vec_select(AVX(cmp)(x, x, _CMP_UNORD_Q), vec_splat((real)NAN), x);
}

/* Only the last level crosses the two 128-bit halves, which is the slow kind of shuffle. */
#ifdef SB_IN_F32
SB_INLINE vec vec_evens(int level, vec a, vec b) {
    return level < 2 ? _mm256_shuffle_ps(a, b, 0x88) : _mm256_permute2f128_ps(a, b, 0x20);
}
SB_INLINE vec vec_odds(int level, vec a, vec b) {
    return level < 2 ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_permute2f128_ps(a, b, 0x31);
}
SB_INLINE vec vec_every_other(vec a, vec b) {
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(vec_evens(0, a, b)), 0xd8));
}
#else
/* Not the intrinsic, for the reason that avx512.h gives. */
SB_INLINE vec unpack_low(vec a, vec b) {
    vec low;
    __asm__("vunpcklpd %2, %1, %0" : "=x"(low) : "x"(a), "x"(b));
    return low;
}
SB_INLINE vec vec_evens(int level, vec a, vec b) {
    return level < 1 ? unpack_low(a, b) : _mm256_permute2f128_pd(a, b, 0x20);
}
SB_INLINE vec vec_odds(int level, vec a, vec b) {
    return level < 1 ? _mm256_unpackhi_pd(a, b) : _mm256_permute2f128_pd(a, b, 0x31);
}
SB_INLINE vec vec_every_other(vec a, vec b) {
    return _mm256_permute4x64_pd(unpack_low(a, b), 0xd8);
}
#endif

#ifdef SB_IN_F32
/* Loads can fill the two halves from different rows, which saves the shuffles across them. */
#define SB_HAS_LOAD_SLICE
enum { SLICE = 4 };
SB_INLINE void vec_load_slice(vec slice[SLICE], const char *const rows[LANES], int64_t first) {
    vec v[SLICE];
    for (int i = 0; i < SLICE; i++)
        v[i] = _mm256_loadu2_m128((const real *)rows[i + 4] + first, (const real *)rows[i] + first);
    const vec evens[] = {vec_evens(0, v[0], v[1]), vec_evens(0, v[2], v[3])};
    const vec odds[] = {vec_odds(0, v[0], v[1]), vec_odds(0, v[2], v[3])};
    slice[0] = vec_evens(1, evens[0], evens[1]);
    slice[1] = vec_evens(1, odds[0], odds[1]);
    slice[2] = vec_odds(1, evens[0], evens[1]);
    slice[3] = vec_odds(1, odds[0], odds[1]);
}

SB_INLINE vec vec_load_bf16(const uint16_t *from) {
    const __m256i wide = _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)from));
    return _mm256_castsi256_ps(_mm256_slli_epi32(wide, 16));
}
SB_INLINE vec vec_load_f16(const uint16_t *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}
SB_INLINE void vec_store_f16(uint16_t *to, vec x) {
    _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(vec_canonical(x), _MM_FROUND_TO_NEAREST_INT));
}
SB_INLINE vec vec_round_bf16(vec x) {
    const __m256i bits = _mm256_castps_si256(vec_canonical(x));
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    return _mm256_castsi256_ps(
        _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff))));
}
SB_INLINE void vec_store_high_halves(uint16_t *to, vec x) {
    const __m256i halves = _mm256_srli_epi32(_mm256_castps_si256(x), 16);
    _mm_storeu_si128((__m128i *)to, _mm_packus_epi32(_mm256_castsi256_si128(halves),
                                                     _mm256_extracti128_si256(halves, 1)));
}
SB_INLINE vec vec_high_halves(vec pairs) {
    return _mm256_castsi256_ps(
        _mm256_and_si256(_mm256_castps_si256(pairs), _mm256_set1_epi32(-65536)));
}
SB_INLINE vec vec_low_halves(vec pairs) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(pairs), 16));
}
#endif

#endif
