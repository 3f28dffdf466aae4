/* The tensor-core arithmetics of docs/numerics.md in plain code, exact for every input. It needs no
 * tensor core and no f64, so it serves OpenCL, and any CUDA GPU whose own arithmetic is another. */
#ifndef SB_GPU_KERNELS_CHAIN_H
#define SB_GPU_KERNELS_CHAIN_H

#include "core/arithmetic_list.h"
#include "gpu/values.h"

#ifdef SB_IN_F32

/* sb_arithmetic. */
#define GPU_ARITHMETIC(constant, ...) GPU_##constant,
enum { GPU_IEEE, SB_TENSOR_CORE_LIST(GPU_ARITHMETIC) };

/* An arithmetic, for factors of one dtype. */
typedef struct chain_rule {
    int step_terms, fraction_bits, lowest_top;
    int dtype;
} chain_rule;

SB_INLINE chain_rule chain_rule_of(int arithmetic, int dtype) {
    chain_rule rule = {0, 0, 0, dtype};
#define TAKE_RULE(constant, name, terms, bits, lowest)                                             \
    if (arithmetic == GPU_##constant)                                                              \
        rule.step_terms = (terms), rule.fraction_bits = (bits), rule.lowest_top = (lowest);
    SB_TENSOR_CORE_LIST(TAKE_RULE)
#undef TAKE_RULE
    return rule;
}

/* 2^exponent, for an exponent of at most 127. It is +0 below -126. */
SB_INLINE float two_to_the(int exponent) {
    return as_float((uint32_t)(exponent < -126 ? 0 : exponent + 127) << 23);
}

/* significand * 2^exponent. Apart, the two can be multiplied without overflow or underflow. */
typedef struct factor {
    float significand;
    int exponent;
} factor;

/* A zero's exponent keeps its products from being the top. That of an infinity or a NaN puts its
 * products above all finite ones, even where the other factor is zero. */
enum { ZERO_EXPONENT = -1024, NONFINITE_EXPONENT = 4096, HIGHEST_FINITE_TOP = 254 };

SB_INLINE factor split_float(float x, int least_exponent) {
    const int encoded = (int)(as_uint(x) >> 23 & 255) - 127;
    const int exponent = encoded < least_exponent ? least_exponent : encoded;
    factor made = {x, x == 0 ? ZERO_EXPONENT : NONFINITE_EXPONENT};
    if (x != 0 && encoded < 128) { /* 2^-127 is not normal, so the scaling takes two factors */
        made.significand = x * two_to_the(1 - exponent) * 0.5f;
        made.exponent = exponent;
    }
    return made;
}

/* `x` is a value of the rule's dtype. */
SB_INLINE factor factor_of(chain_rule rule, float x) {
    return split_float(x, rule.dtype == GPU_F16 ? SB_LEAST_F16_EXPONENT : SB_LEAST_F32_EXPONENT);
}

/* units * 2^unit_exponent, rounded toward zero. A step's sum has at most 32 bits and a sign. */
SB_INLINE float round_toward_zero(int64_t units, int unit_exponent) {
    const uint32_t magnitude = (uint32_t)(units < 0 ? -units : units), sign = units < 0;
    const int leading = unit_exponent + 31 - (int)clz(magnitude);
    const int exponent = leading < SB_LEAST_F32_EXPONENT ? SB_LEAST_F32_EXPONENT : leading;
    const int dropped = exponent - 23 - unit_exponent;
    const uint32_t digits = dropped < 0 ? magnitude << -dropped : magnitude >> dropped;
    /* A normal number's leading digit carries into the exponent's field. */
    const uint32_t bits = exponent > 127 ? 0x7f800000 : ((uint32_t)(exponent + 126) << 23) + digits;
    return digits ? as_float(sign << 31 | bits) : 0.0f;
}

/* The contract's step. `terms` is a constant, and a multiple of 8. */
SB_INLINE float chain_step(chain_rule rule, const factor *a, const factor *b, int terms, float c) {
    const factor sum = split_float(c, SB_LEAST_F32_EXPONENT);
    int top = sum.exponent > rule.lowest_top ? sum.exponent : rule.lowest_top;
    SB_UNROLL
    for (int k = 0; k < terms; k++)
        top = a[k].exponent + b[k].exponent > top ? a[k].exponent + b[k].exponent : top;

    if (top > HIGHEST_FINITE_TOP) { /* significands cannot overflow, so the infinities decide */
        float nonfinite = sum.significand;
        SB_UNROLL
        for (int k = 0; k < terms; k++)
            nonfinite += a[k].significand * b[k].significand;
        return nonfinite;
    }

    /* Each conversion to an integer is the cut toward zero. Eight terms fit in 32 bits. */
    const int unit = top - rule.fraction_bits;
    int64_t units = (int)(sum.significand * two_to_the(sum.exponent - unit));
    SB_UNROLL
    for (int first = 0; first < terms; first += 8) {
        int eight = 0;
        SB_UNROLL
        for (int k = first; k < first + 8; k++)
            eight += (int)(a[k].significand * b[k].significand *
                           two_to_the(a[k].exponent + b[k].exponent - unit));
        units += eight;
    }
    return round_toward_zero(units, unit);
}

/* A chain advances by this many terms at a time, which are whole steps in every arithmetic. Zeros
 * on both sides fill a chain's last group. */
enum { CHAIN_TERMS = 16 };

/* For a kernel that splits each factor once and uses it many times. */
SB_INLINE float chain_factors(chain_rule rule, const factor *a, const factor *b, float c) {
    if (rule.step_terms == CHAIN_TERMS)
        return chain_step(rule, a, b, CHAIN_TERMS, c);
    return chain_step(rule, a + 8, b + 8, 8, chain_step(rule, a, b, 8, c));
}

/* The same from values. It is a call, so a kernel with many chains stays quick to build. */
SB_RARE float chain_values(chain_rule rule, const float *a, const float *b, float c) {
    factor left[CHAIN_TERMS], right[CHAIN_TERMS];
    SB_UNROLL
    for (int k = 0; k < CHAIN_TERMS; k++) {
        left[k] = factor_of(rule, a[k]);
        right[k] = factor_of(rule, b[k]);
    }
    return chain_factors(rule, left, right, c);
}

/* A whole chain over two strided vectors of the rule's dtype. Offsets count elements. */
SB_RARE float chain_in_memory(chain_rule rule, GLOBAL const char *a, int64_t a_at, int64_t a_stride,
                              GLOBAL const char *b, int64_t b_at, int64_t b_stride, int64_t count,
                              float c) {
    for (int64_t first = 0; first < count; first += CHAIN_TERMS) {
        float left[CHAIN_TERMS], right[CHAIN_TERMS];
        for (int k = 0; k < CHAIN_TERMS; k++) {
            const int64_t index = first + k;
            left[k] = index < count ? load(a, rule.dtype, a_at + index * a_stride) : 0;
            right[k] = index < count ? load(b, rule.dtype, b_at + index * b_stride) : 0;
        }
        c = chain_values(rule, left, right, c);
    }
    return c;
}

/* ---- Attention's online softmax ---- */

/* The contract's scale2. */
SB_INLINE float scale_in_base_2(double scale) { return (float)(scale * 0x1.71547652b82fep0); }

/* What a mask's bias adds to a score. A NaN stays one. */
SB_INLINE float bias_in_base_2(float bias) {
    const float product = bias * SB_LOG2_E_F32;
    return product < SB_LEAST_BIAS ? SB_LEAST_BIAS : product;
}

/* The contract's [x], where `dtype` is bf16 or f16. */
SB_INLINE float rounded_to(int dtype, float x) {
    return dtype == GPU_F16 ? from_f16(to_f16(x)) : sb_from_bf16(sb_to_bf16(x));
}

/* The contract's weight(x), for x <= 0, before it is rounded to `dtype`. Adding 1.5 * 2^23 leaves
 * the nearest integer in the low bits, from where a shift takes it to the exponent's field. The
 * gain of f16 is a power of two, so it can scale the coefficients instead of the result. */
SB_INLINE float softmax_weight(int dtype, float x) {
    const float gain = dtype == GPU_F16 ? SB_F16_WEIGHT_GAIN : 1.0f, rounder = 0x1.8p23f;
    const float bounded = fmax(x, SB_LEAST_WEIGHT_EXPONENT), whole = bounded + rounder;
    const float f = bounded - (whole - rounder);
    const float cubic =
        fma(fma(fma(gain * SB_WEIGHT_C3, f, gain * SB_WEIGHT_C2), f, gain * SB_WEIGHT_C1), f, gain);
    return as_float(as_uint(cubic) + (as_uint(whole) << 23));
}

/* The contract's fade(x), for a whole x <= 0, which may be -inf. */
SB_INLINE float softmax_fade(float x) { return two_to_the((int)fmax(x, -127.0f)); }

#endif

#endif
