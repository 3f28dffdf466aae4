/* Between f32 lanes and 32-bit integers, which `words` holds in two's complement. For f32 builds.
 *
 * - words_splat, _load, _store: as for vec.
 * - words_truncate: rounds toward zero. Every lane must fit.
 * - vec_truncate_words: the other way, toward zero too.
 * - halves_maximum: of each signed 16-bit half by itself.
 * - any_negative: whether any lane has its highest bit set. */
#ifndef SB_SIMD_FIXED_POINT_H
#define SB_SIMD_FIXED_POINT_H

#include "simd/simd.h"

SB_INLINE words words_splat(uint32_t x) { return (words){0} + x; }
SB_INLINE words words_load(const uint32_t *from) {
    words x;
    memcpy(&x, from, sizeof x);
    return x;
}
SB_INLINE void words_store(uint32_t *to, words x) { memcpy(to, &x, sizeof x); }

/* A magnitude of more than 24 bits has its first dropped bit 24 places below its leading one. With
 * that bit cleared, rounding to nearest rounds down. */
SB_INLINE words clear_rounding_bit(words magnitude) { return magnitude & ~(magnitude >> 24); }

#if defined(SB_FOR_AVX512)

SB_INLINE words words_truncate(vec x) { return (words)_mm512_cvttps_epi32(x); }
SB_INLINE vec vec_truncate_words(words x) {
    return _mm512_cvt_roundepi32_ps((__m512i)x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
}
SB_INLINE words halves_maximum(words a, words b) {
    return (words)_mm512_max_epi16((__m512i)a, (__m512i)b);
}
SB_INLINE bool any_negative(words x) { return _mm512_movepi32_mask((__m512i)x) != 0; }

#elif defined(SB_FOR_AVX2)

SB_INLINE words words_truncate(vec x) { return (words)_mm256_cvttps_epi32(x); }
SB_INLINE vec vec_truncate_words(words x) {
    const words magnitude = clear_rounding_bit((words)_mm256_abs_epi32((__m256i)x));
    return _mm256_cvtepi32_ps(_mm256_sign_epi32((__m256i)magnitude, (__m256i)x));
}
SB_INLINE words halves_maximum(words a, words b) {
    return (words)_mm256_max_epi16((__m256i)a, (__m256i)b);
}
SB_INLINE bool any_negative(words x) { return _mm256_movemask_ps(from_bits(x)) != 0; }

#elif defined(SB_FOR_NEON)

SB_INLINE words words_truncate(vec x) { return (words)vcvtq_s32_f32(x); }
SB_INLINE vec vec_truncate_words(words x) {
    const words magnitude = clear_rounding_bit((words)vabsq_s32((int32x4_t)x));
    return vbslq_f32(vdupq_n_u32(1U << 31), from_bits(x), vcvtq_f32_u32((uint32x4_t)magnitude));
}
SB_INLINE words halves_maximum(words a, words b) {
    return (words)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
}
SB_INLINE bool any_negative(words x) { return vminvq_s32((int32x4_t)x) < 0; }

#else

SB_INLINE words words_truncate(vec x) { return (words)(int32_t)x; }
SB_INLINE vec vec_truncate_words(words x) {
    const words sign = x & 1U << 31;
    return from_bits(sign | bits_of((float)clear_rounding_bit(sign ? 0 - x : x)));
}
SB_INLINE words halves_maximum(words a, words b) {
    const words high = (int32_t)a > (int32_t)b ? a : b, low = (int16_t)a > (int16_t)b ? a : b;
    return (high & 0xffff0000) | (low & 0xffff);
}
SB_INLINE bool any_negative(words x) { return x >> 31; }

#endif
#endif
