/* exp and the hyperbolic functions: exp(x) = 2^n exp(r), with r = x - n ln 2 and |r| < 0.347. */
#ifndef SB_SIMD_ELEMENTARY_EXP_H
#define SB_SIMD_ELEMENTARY_EXP_H

#include "simd/elementary/basics.h"

/* exp is zero below the first, and infinite above the second even when halved. */
#define EXP_LOWEST K(BY_TYPE(-125.0, -780.0))
#define EXP_HIGHEST K(BY_TYPE(90.0, 712.0))

/* 2^(n + BOOST) is a normal number even for EXP_LOWEST, and UNBOOST is 2^-BOOST. */
enum { BOOST = BY_TYPE(64, 128) };
#define UNBOOST BY_TYPE(0x1p-64, 0x1p-128)

typedef struct exponent {
    vec n;
    words biased; /* n + the bias, in the lowest bits */
} exponent;

/* The integer nearest to x * factor. */
SB_INLINE exponent nearest_exponent(vec x, vec factor, int bias) {
    const vec rounder = ROUNDER + vec_splat((real)bias), sum = vec_fma(x, factor, rounder);
    const exponent found = {sum - rounder, bits_of(sum)};
    return found;
}

SB_INLINE vec power_of_two(words biased) { return from_bits(biased << FRACTION_BITS); }

SB_INLINE vec exp_remainder(vec x, vec n) { return vec_fma(n, -LN2_LOW, vec_fma(n, -LN2, x)); }

/* (exp(r) - 1) / r. */
SB_INLINE vec exp_slope(vec r) { return horner(EXP_TERMS, 1, TERM_COUNT(EXP_TERMS), 1, r); }

/* x * 2^n, for an n that was biased twice. In two steps, only the last can round. */
SB_INLINE vec scale_widely(vec x, words twice_biased) {
    const words halved = twice_biased >> 1;
    return x * power_of_two(halved) * power_of_two(twice_biased - halved);
}

SB_INLINE vec clamp_for_exp(vec x) { return vec_at_most(vec_at_least(x, EXP_LOWEST), EXP_HIGHEST); }

/* exp(x) / 2^halvings. */
SB_INLINE vec halved_exp(vec x, int halvings) {
    x = clamp_for_exp(x);
    const exponent e = nearest_exponent(x, LOG2_E, 2 * EXPONENT_BIAS - halvings);
    return scale_widely(POLYNOMIAL(EXP_TERMS, exp_remainder(x, e.n)), e.biased);
}

SB_INLINE vec vec_exp(vec x) { return halved_exp(x, 0); }

/* The bits of vec_exp, in fewer steps, for x <= 0 or NaN. */
SB_INLINE vec vec_exp_not_positive(vec x) {
    x = vec_at_least(x, EXP_LOWEST);
    const exponent e = nearest_exponent(x, LOG2_E, EXPONENT_BIAS + BOOST);
    return horner(EXP_TERMS, 0, TERM_COUNT(EXP_TERMS), LITERAL(UNBOOST), exp_remainder(x, e.n)) *
           power_of_two(e.biased);
}

/* 2 (s - 1/2 + s expm1(r)) with s = 2^(n - 1), which is finite whenever the result is. */
SB_INLINE vec vec_expm1(vec x) {
    const vec y = vec_at_most(vec_at_least(x, K(-40.0)), K(BY_TYPE(89.0, 710.0)));
    const exponent e = nearest_exponent(y, LOG2_E, EXPONENT_BIAS - 1);
    const vec s = power_of_two(e.biased), r = exp_remainder(y, e.n);
    const vec rest = vec_fma(r * r, POLYNOMIAL(EXPM1_TERMS, r), r);
    return vec_select(is_less(vec_abs(x), K(0x1p-60)), x, K(2.0) * vec_fma(s, rest, s - K(0.5)));
}

SB_INLINE vec vec_cosh(vec x) {
    const vec halved = halved_exp(vec_abs(x), 1);
    return halved + K(0.25) / halved;
}

SB_INLINE vec vec_sinh(vec x) {
    const vec a = vec_abs(x), z = a * a, halved = halved_exp(a, 1);
    const vec near_zero = vec_fma(a * z, POLYNOMIAL(SINH_TERMS, z), a);
    return times_sign(vec_select(is_less(a, K(1.0)), near_zero, halved - K(0.25) / halved), x);
}

/* Away from zero, 1 - 2 / (exp(2 |x|) + 1). */
SB_INLINE vec vec_tanh(vec x) {
    const vec a = vec_at_most(vec_abs(x), K(20.0)), z = a * a, y = a + a;
    const exponent e = nearest_exponent(y, LOG2_E, EXPONENT_BIAS);
    const vec divisor =
        vec_fma(POLYNOMIAL(EXP_TERMS, exp_remainder(y, e.n)), power_of_two(e.biased), K(1.0));
    const vec near_zero = vec_fma(a * z, POLYNOMIAL(TANH_TERMS, z), a);
    return times_sign(vec_select(is_less(a, K(0.625)), near_zero, K(1.0) - K(2.0) / divisor), x);
}

#endif
