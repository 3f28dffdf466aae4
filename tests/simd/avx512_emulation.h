/* Lets the AVX-512 kernels run on AVX2, so that any machine can test them. SIMDe supplies most of
 * the intrinsics; those that Debian's version lacks are written out from Intel's manual. */
#ifndef SB_TESTS_SIMD_AVX512_EMULATION_H
#define SB_TESTS_SIMD_AVX512_EMULATION_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <stdlib.h>

#define EMULATE_MEMORY(suffix, type, vector)                                                       \
    static inline vector emulated_load_##suffix(unsigned mask, const type *from) {                 \
        type lanes[64 / sizeof(type)] = {0};                                                       \
        for (size_t i = 0; i < 64 / sizeof(type); i++)                                             \
            if (mask >> i & 1)                                                                     \
                memcpy(&lanes[i], &from[i], sizeof(type));                                         \
        return simde_mm512_loadu_##suffix(lanes);                                                  \
    }                                                                                              \
    static inline void emulated_store_##suffix(void *to, unsigned mask, vector x) {                \
        for (size_t i = 0; i < 64 / sizeof(type); i++)                                             \
            if (mask >> i & 1)                                                                     \
                memcpy((char *)to + i * sizeof(type), (char *)&x + i * sizeof(type),               \
                       sizeof(type));                                                              \
    }                                                                                              \
    static inline void emulated_stream_##suffix(void *to, vector x) {                              \
        if ((uintptr_t)to % 64) /* the instruction faults */                                       \
            abort();                                                                               \
        memcpy(to, &x, sizeof x);                                                                  \
    }                                                                                              \
    /* Two bits choose each 128-bit quarter: the low two from a, and the high two from b. */       \
    static inline vector emulated_quarters_##suffix(vector a, vector b, int choice) {              \
        vector result;                                                                             \
        for (int i = 0; i < 4; i++)                                                                \
            memcpy((char *)&result + 16 * i,                                                       \
                   (char *)(i < 2 ? &a : &b) + 16 * (choice >> 2 * i & 3), 16);                    \
        return result;                                                                             \
    }                                                                                              \
    /* Out of line, or the unrolled tiles take minutes to compile. */                              \
    __attribute__((unused)) static vector emulated_fma_##suffix(vector a, vector b, vector c) {    \
        return simde_mm512_fmadd_##suffix(a, b, c);                                                \
    }

EMULATE_MEMORY(ps, float, simde__m512)
EMULATE_MEMORY(pd, double, simde__m512d)

static inline simde__m512i emulated_load_halves(unsigned mask, const uint16_t *from) {
    uint16_t lanes[32] = {0};
    for (int i = 0; i < 32; i++)
        if (mask >> i & 1)
            lanes[i] = from[i];
    return simde_mm512_loadu_si512(lanes);
}

typedef union emulated_halves {
    simde__m512 floats;
    simde__m512i integers;
    __m256 float_halves[2];
    __m256i integer_halves[2];
    uint32_t lanes[16];
} emulated_halves;

static inline simde__m512i emulated_widen_u16(__m256i x) {
    return (emulated_halves){
        .integer_halves = {_mm256_cvtepu16_epi32(_mm256_castsi256_si128(x)),
                           _mm256_cvtepu16_epi32(_mm256_extracti128_si256(x, 1))}}
        .integers;
}

static inline __m256i emulated_truncate_to_16(simde__m512i x) {
    uint16_t lanes[16];
    for (int i = 0; i < 16; i++)
        lanes[i] = (uint16_t)(emulated_halves){.integers = x}.lanes[i];
    return _mm256_loadu_si256((const __m256i *)lanes);
}

static inline simde__m512 emulated_from_f16(__m256i x) {
    return (emulated_halves){.float_halves = {_mm256_cvtph_ps(_mm256_castsi256_si128(x)),
                                              _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1))}}
        .floats;
}

static inline __m256i emulated_to_f16(simde__m512 x) {
    const emulated_halves halves = {.floats = x};
    return _mm256_set_m128i(_mm256_cvtps_ph(halves.float_halves[1], _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(halves.float_halves[0], _MM_FROUND_TO_NEAREST_INT));
}

static inline simde__m512i emulated_truncate_floats(simde__m512 x) {
    const emulated_halves halves = {.floats = x};
    return (emulated_halves){.integer_halves = {_mm256_cvttps_epi32(halves.float_halves[0]),
                                                _mm256_cvttps_epi32(halves.float_halves[1])}}
        .integers;
}

/* Only rounding toward zero is used. */
__attribute__((unused)) static simde__m512 emulated_truncate_integers(simde__m512i x) {
    emulated_halves result = {.integers = x};
    for (int i = 0; i < 16; i++) {
        const double exact = (int32_t)result.lanes[i];
        const float nearest = (float)exact;
        result.lanes[i] = sb_float_bits(nearest) - (fabs((double)nearest) > fabs(exact));
    }
    return result.floats;
}

static inline float emulated_flush(uint32_t bits) {
    return sb_bits_float(bits & 0x7f800000 ? bits : bits & 0x80000000);
}

/* Two fmas, the odd elements first, with subnormal inputs and results flushed to zero. */
__attribute__((noinline, unused)) static simde__m512
emulated_pair_dot(simde__m512 sum, simde__m512 a, simde__m512 b) {
    emulated_halves result = {.floats = sum};
    const emulated_halves left = {.floats = a}, right = {.floats = b};
    for (int i = 0; i < 16; i++)
        for (int shift = 0; shift <= 16; shift += 16)
            result.lanes[i] = sb_float_bits(emulated_flush(
                sb_float_bits(fmaf(emulated_flush(left.lanes[i] << shift & 0xffff0000),
                                   emulated_flush(right.lanes[i] << shift & 0xffff0000),
                                   emulated_flush(result.lanes[i])))));
    return result.floats;
}

#undef _mm512_fmadd_ps
#undef _mm512_fmadd_pd
#undef _mm512_cvtps_ph
#define _mm512_maskz_loadu_ps emulated_load_ps
#define _mm512_maskz_loadu_pd emulated_load_pd
#define _mm512_mask_storeu_ps emulated_store_ps
#define _mm512_mask_storeu_pd emulated_store_pd
#define _mm512_stream_ps emulated_stream_ps
#define _mm512_stream_pd emulated_stream_pd
#define _mm512_fmadd_ps emulated_fma_ps
#define _mm512_fmadd_pd emulated_fma_pd
#define _mm512_shuffle_f32x4 emulated_quarters_ps
#define _mm512_shuffle_f64x2 emulated_quarters_pd
#define _mm512_cvtepu16_epi32 emulated_widen_u16
#define _mm512_cvtepi32_epi16 emulated_truncate_to_16
#define _mm512_cvtph_ps emulated_from_f16
#define _mm512_cvtps_ph(x, rounding) emulated_to_f16(x)
#define _mm512_cvttps_epi32 emulated_truncate_floats
#define _mm512_cvt_roundepi32_ps(x, rounding) emulated_truncate_integers(x)
#define _mm512_maskz_loadu_epi16 emulated_load_halves

#endif
