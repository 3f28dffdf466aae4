/* The 16-bit floats, one at a time, in integer arithmetic. GPU kernels use them too. */
#ifndef SB_SIMD_HALF_H
#define SB_SIMD_HALF_H

#if defined(__CUDACC__) || defined(__OPENCL_VERSION__)
#include "simd/gpu.h"

SB_INLINE uint32_t sb_float_bits(float x) { return as_uint(x); }
SB_INLINE float sb_bits_float(uint32_t bits) { return as_float(bits); }
#else
#include "base/base.h"

#include <string.h>

SB_INLINE uint32_t sb_float_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

SB_INLINE float sb_bits_float(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}
#endif

SB_INLINE float sb_from_bf16(uint16_t bits) { return sb_bits_float((uint32_t)bits << 16); }

SB_INLINE float sb_from_f16(uint16_t bits) {
    const uint32_t sign = (uint32_t)(bits & 0x8000) << 16, size = bits & 0x7fff;
    if (size >= 0x7c00)
        return sb_bits_float(sign | 0x7f800000 | size << 13);
    if (size < 0x0400)
        return sb_bits_float(sign | sb_float_bits((float)size * 0x1p-24F));
    return sb_bits_float(sign | ((size << 13) + ((127 - 15) << 23)));
}

/* Adding half a step, less one unless the kept part is odd, rounds to nearest even. */
SB_INLINE uint32_t sb_round_off_bits(uint32_t bits, int dropped) {
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

SB_INLINE uint16_t sb_to_bf16(float x) {
    return x != x ? 0x7fc0 : (uint16_t)sb_round_off_bits(sb_float_bits(x), 16);
}

SB_INLINE uint16_t sb_to_f16(float x) {
    const uint32_t sign = sb_float_bits(x) >> 16 & 0x8000, size = sb_float_bits(x) & 0x7fffffff;
    if (x != x)
        return 0x7e00;
    if (size >= sb_float_bits(65520.0F))
        return (uint16_t)(sign | 0x7c00);
    /* Floats just above one half are 2^-24 apart, as the subnormal f16 values are. */
    if (size < sb_float_bits(0x1p-14F))
        return (uint16_t)(sign | (sb_float_bits(sb_bits_float(size) + 0.5F) & 0xffff));
    return (uint16_t)(sign | sb_round_off_bits(size - ((127 - 15) << 23), 13));
}

/* Rounds to the odd neighbour when inexact, so that a second rounding, to 16 bits, gives what
 * rounding once would. */
SB_INLINE float sb_round_to_odd(double x) {
    const float nearest = (float)x;
    const uint32_t bits = sb_float_bits(nearest);
    if ((double)nearest == x || x != x || bits & 1)
        return nearest;
    return sb_bits_float(((double)nearest < x) == (x > 0) ? bits + 1 : bits - 1);
}

#endif
