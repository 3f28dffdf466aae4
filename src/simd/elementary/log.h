/* Logarithms and powers: x = 2^n (1 + f), with 1 + f within a factor of sqrt(2) of 1, and
 * log(1 + f) = 2 atanh(s) for s = f / (2 + f). */
#ifndef SB_SIMD_ELEMENTARY_LOG_H
#define SB_SIMD_ELEMENTARY_LOG_H

#include "simd/elementary/exp.h"

typedef struct split_number {
    vec n, f;
} split_number;

/* Of a positive, finite x. */
SB_INLINE split_number split_for_log(vec x) {
    const lane_mask tiny = is_less(x, K(UNBOOST));
    const words bits = bits_of(vec_select(tiny, x * (K(1.0) / K(UNBOOST)), x));
    const words one = bits_of(K(1.0));
    const words biased = (bits + one - bits_of(K(0.5) * ROOT_TWO)) >> FRACTION_BITS;
    const vec bias =
        vec_select(tiny, vec_splat((real)(EXPONENT_BIAS + BOOST)), vec_splat((real)EXPONENT_BIAS));
    const split_number split = {from_bits(biased | bits_of(ROUNDER)) - ROUNDER - bias,
                                from_bits(bits + one - (biased << FRACTION_BITS)) - K(1.0)};
    return split;
}

/* `value` where x is positive and finite, and the logarithm of x elsewhere. */
SB_INLINE vec log_edges(vec x, vec value) {
    const vec infinity = vec_splat((real)INFINITY);
    const vec not_positive = vec_select(is_equal(x, K(0.0)), -infinity, vec_splat((real)NAN));
    return vec_select(is_less(K(0.0), x), vec_select(is_less(x, infinity), value, x), not_positive);
}

/* log(x) + extra. Since 2 s = f - f^2/2 + s f^2/2, the exact f can be added last. */
SB_INLINE vec log_plus(vec x, vec extra) {
    const split_number split = split_for_log(x);
    const vec f = split.f, s = f / (K(2.0) + f), z = s * s, halved = K(0.5) * f;
    const vec small = vec_fma(s, vec_fma(z, POLYNOMIAL(LOG_TERMS, z), halved * f),
                              vec_fma(split.n, LN2_LOW, extra));
    const pair large = ordered_sum(split.n * LN2, f);
    return log_edges(x, large.high + vec_fma(-halved, f, small + large.low));
}

SB_INLINE vec vec_log(vec x) { return log_plus(x, K(0.0)); }

SB_INLINE vec vec_log1p(vec x) {
    const pair sum = ordered_sum(K(1.0), x);
    return vec_select(is_equal(x, K(0.0)), x, log_plus(sum.high, sum.low / sum.high));
}

/* With some ten more digits, since pow multiplies its error by up to the largest exponent. */
SB_INLINE pair long_log(vec x) {
    const split_number split = split_for_log(x);
    const pair s = pair_quotient(make_pair(split.f, K(0.0)), ordered_sum(K(2.0), split.f));
    const pair z = pair_product(s, s);
    const pair factor =
        ordered_sum(TWO_THIRDS, vec_fma(z.high, POLYNOMIAL(POW_TERMS, z.high), TWO_THIRDS_LOW));
    const pair cubic = pair_product(pair_product(z, s), factor);
    const pair linear = ordered_sum(split.n * LN2, K(2.0) * s.high);
    const pair sum = ordered_sum(linear.high, cubic.high);
    const vec low = vec_fma(K(2.0), s.low, cubic.low) + (linear.low + sum.low);
    const pair result = ordered_sum(sum.high, vec_fma(split.n, LN2_LOW, low));
    return make_pair(log_edges(x, result.high), result.low);
}

/* The special cases are those of C's pow, and pow(x, 2) is x * x. */
SB_INLINE vec vec_pow(vec x, vec y) {
    const vec a = vec_abs(x), one = K(1.0);
    const pair power = pair_product(long_log(a), make_pair(y, K(0.0)));
    const vec high = clamp_for_exp(power.high);
    const vec low = vec_select(is_equal(high, power.high), power.low, K(0.0));
    const exponent e = nearest_exponent(high, LOG2_E, 2 * EXPONENT_BIAS);
    vec size = scale_widely(POLYNOMIAL(EXP_TERMS, exp_remainder(high, e.n) + low), e.biased);
    size = vec_select(is_equal(a, one), vec_select(is_equal(y, y), one, y), size);

    const vec halved = K(0.5) * y;
    const vec if_whole = vec_select(is_equal(vec_floor(halved), halved), size, times_sign(size, x));
    const vec finite_x = vec_select(is_less(a, vec_splat((real)INFINITY)), x, one);
    const vec if_not = vec_select(is_less(finite_x, K(0.0)), vec_splat((real)NAN), size);
    vec result = vec_select(is_equal(vec_floor(y), y), if_whole, if_not);
    result = vec_select(is_equal(y, K(2.0)), x * x, result);
    return vec_select(is_equal(x, one), one, vec_select(is_equal(y, K(0.0)), one, result));
}

#endif
