/* How a prepared factor notes an exponent in 16 bits.
 *
 * The note is f32's exponent field, raised to the dtype's least, plus NONZERO unless the value is
 * zero, plus NOT_FINITE if it is an infinity or a NaN. The sum of two notes then describes their
 * product, and never carries into the other half of a word. It is:
 *
 * - below LEAST_PRODUCT if a factor is zero and the other is finite;
 * - at least NOT_FINITE if either is not finite;
 * - otherwise, the product's exponent plus PRODUCT_BIAS.
 *
 * So the largest sum in a step gives its `top`, and tells the special cases apart. */
#ifndef SB_KERNELS_CHAIN_EXPONENTS_H
#define SB_KERNELS_CHAIN_EXPONENTS_H

#include "kernels/chain/chain.h"
#include "simd/fixed_point.h"

enum {
    F32_BIAS = 127,
    F32_FRACTION_BITS = 23,
    NONZERO = 1 << 10,
    NOT_FINITE = 1 << 12,
    LEAST_PRODUCT = 2 * NONZERO,
    PRODUCT_BIAS = 2 * (NONZERO + F32_BIAS)
};

SB_INLINE words in_both_halves(uint32_t x) { return words_splat(x * 0x10001); }

#endif
