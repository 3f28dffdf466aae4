/* Exact scaling, which keeps sums of squares clear of overflow and underflow. */
#ifndef SB_OPS_LINALG_SCALING_H
#define SB_OPS_LINALG_SCALING_H

#include "base/base.h"

#include <string.h>

/* The largest power of two that is at most |x|, held among the normal numbers of f32 or f64.
 * For infinity and NaN it is the largest of those. */
static inline double sb_power_of_two_near(double x, bool in_f32) {
    enum { FRACTION_BITS = 52, BIAS = 1023, F32_BIAS = 127 };
    const int64_t bias = in_f32 ? F32_BIAS : BIAS;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    const int64_t exponent = (int64_t)(bits << 1 >> (FRACTION_BITS + 1)) - BIAS;
    bits = (uint64_t)(sb_min(sb_max(exponent, 1 - bias), bias) + BIAS) << FRACTION_BITS;
    memcpy(&x, &bits, sizeof x);
    return x;
}

#endif
