/* The logistic and Gaussian activations. */
#ifndef SB_SIMD_ELEMENTARY_ACTIVATIONS_H
#define SB_SIMD_ELEMENTARY_ACTIVATIONS_H

#include "simd/elementary/log.h"

/* sigmoid(y) = 2^n / (2^n + exp(r)) for r = n ln 2 - y. Below this, 2^n is not a normal number. */
#define LOGISTIC_LOWEST K(BY_TYPE(-87.0, -708.0))

/* factor * exp(y), for y < LOGISTIC_LOWEST. */
SB_INLINE vec logistic_tail(vec factor, vec y) {
    y = vec_at_least(y, EXP_LOWEST);
    const exponent e = nearest_exponent(y, LOG2_E, EXPONENT_BIAS + BOOST);
    return vec_at_least(factor, EXP_LOWEST) * POLYNOMIAL(EXP_TERMS, exp_remainder(y, e.n)) *
           power_of_two(e.biased) * K(UNBOOST);
}

/* From this x up, none of the three functions below needs that tail. */
#define LOGISTIC_ORDINARY K(-9.0)

/* `usual` stands for factor * sigmoid(y) wherever y is not that low. */
SB_INLINE vec with_logistic_tail(vec usual, vec factor, vec y, bool ordinary) {
    const lane_mask low = is_less(y, LOGISTIC_LOWEST);
    return !ordinary && any_lane(low) ? vec_select(low, logistic_tail(factor, y), usual) : usual;
}

/* exp(-r). */
SB_INLINE vec exp_of_negated(vec r) { return POLYNOMIAL(EXP_TERMS, -r); }

SB_INLINE vec sigmoid_given(vec x, bool ordinary) {
    const vec y = vec_at_most(x, K(40.0));
    const exponent e = nearest_exponent(y, LOG2_E, EXPONENT_BIAS);
    const vec s = power_of_two(e.biased), r = -exp_remainder(y, e.n);
    /* The divisor is 1 + s + expm1(r), with one rounding that matters. */
    const pair whole = ordered_sum(K(1.0), s);
    return with_logistic_tail(s / (whole.high + vec_fma(r, exp_slope(r), whole.low)), K(1.0), y,
                              ordinary);
}

SB_INLINE vec silu_given(vec x, bool ordinary) {
    const vec y = vec_at_most(x, K(40.0));
    const exponent e = nearest_exponent(y, LOG2_E, EXPONENT_BIAS);
    const vec s = power_of_two(e.biased);
    return with_logistic_tail(x / (s + exp_of_negated(exp_remainder(y, e.n))) * s, x, y, ordinary);
}

/* x sigmoid(y), where y = 2 sqrt(2 / pi) (x + 0.044715 x^3) needs more digits than one number. */
SB_INLINE vec gelu_tanh_given(vec x, bool ordinary) {
    const vec a = vec_at_most(x, K(9.0)), z = a * a;
    const vec w = vec_fma(GELU_CUBIC, z, GELU_LINEAR), y = a * w;
    const vec w_low =
        vec_fma(GELU_CUBIC, z, GELU_LINEAR - w) + vec_fma(GELU_CUBIC_LOW, z, GELU_LINEAR_LOW);
    const exponent e = nearest_exponent(y, LOG2_E, EXPONENT_BIAS);
    const vec r = vec_fma(e.n, -LN2_LOW, vec_fma(a, w_low, vec_fma(a, w, e.n * -LN2)));
    const vec s = power_of_two(e.biased);
    return with_logistic_tail(x / (s + exp_of_negated(r)) * s, x, y, ordinary);
}

SB_INLINE vec vec_sigmoid(vec x) { return sigmoid_given(x, false); }
SB_INLINE vec vec_silu(vec x) { return silu_given(x, false); }
SB_INLINE vec vec_gelu_tanh(vec x) { return gelu_tanh_given(x, false); }

/* Past this, the normal distribution's tail is zero. */
#define TAIL_END K(BY_TYPE(15.0, 39.0))

/* factor * Phi(-a) * 2^BOOST, for a from 0 to TAIL_END. */
SB_INLINE vec boosted_normal_tail(vec factor, vec a) {
    const vec divisor = vec_fma(ROOT_TWO_PI, a, POLYNOMIAL(TAIL_TERMS, a / (a + K(4.0))));
    const exponent e = nearest_exponent(a * a, K(-0.5) * LOG2_E, EXPONENT_BIAS + BOOST);
    const vec r = vec_fma(e.n, -LN2_LOW, vec_fma(K(-0.5) * a, a, e.n * -LN2));
    return vec_fma(factor * r, exp_slope(r), factor) / divisor * power_of_two(e.biased);
}

/* x Phi(x) = max(x, 0) - |x| Phi(-|x|). */
SB_INLINE vec vec_gelu(vec x) {
    const vec a = vec_at_most(vec_abs(x), TAIL_END);
    return vec_fma(boosted_normal_tail(a, a), -K(UNBOOST), vec_at_least(x, K(-0.0)));
}

SB_INLINE vec vec_erf(vec x) {
    const vec a = vec_at_most(vec_abs(x), K(6.0));
    const vec near_zero = vec_fma(a, POLYNOMIAL(ERF_TERMS, a * a), a);
    const vec far = vec_fma(boosted_normal_tail(K(2.0), a * ROOT_TWO), -K(UNBOOST), K(1.0));
    return times_sign(vec_select(is_less(a, K(1.0)), near_zero, far), x);
}

SB_INLINE vec vec_softplus(vec x) {
    return vec_at_least(x, K(-0.0)) + vec_log1p(vec_exp_not_positive(-vec_abs(x)));
}

#endif
