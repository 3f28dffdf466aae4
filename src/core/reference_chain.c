#include "core/reference_chain.h"

#include "core/reference.h"

#include <math.h>
#include <string.h>

static int exponent_of(float x, int least) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (int)sb_max((int)(bits >> 23 & 0xff) - 127, least);
}

static float round_toward_zero(double x) {
    if (fabs(x) >= 0x1p128)
        return x < 0 ? -INFINITY : INFINITY;
    const float nearest = (float)x;
    return fabsf(nearest) > fabs(x) ? nextafterf(nearest, 0) : nearest;
}

/* An f64 holds each product exactly, and its range holds their sum. */
static float step(sb_chain_rule rule, const float *a, const float *b, int count, float c) {
    const sb_tensor_core *core = sb_tensor_core_of(rule.arithmetic);
    const int least = sb_least_factor_exponent(rule.dtype);
    double rough_sum = c;
    int top = c != 0 ? exponent_of(c, SB_LEAST_F32_EXPONENT) : core->lowest_top;
    for (int k = 0; k < count; k++) {
        rough_sum += (double)a[k] * b[k];
        if (a[k] != 0 && b[k] != 0)
            top = (int)sb_max(top, exponent_of(a[k], least) + exponent_of(b[k], least));
    }
    if (!isfinite(rough_sum))
        return (float)rough_sum;

    /* Converting to an integer cuts toward zero. */
    const double per_unit = ldexp(1, core->fraction_bits - top);
    int64_t units = (int64_t)(c * per_unit);
    for (int k = 0; k < count; k++)
        units += (int64_t)((double)a[k] * b[k] * per_unit);
    return round_toward_zero((double)units / per_unit) + 0.0F;
}

float sb_reference_chain(sb_chain_rule rule, const float *a, const float *b, int64_t count,
                         float c) {
    const int terms = sb_tensor_core_of(rule.arithmetic)->step_terms;
    for (int64_t k = 0; k < count; k += terms)
        c = step(rule, a + k, b + k, (int)sb_min(terms, count - k), c);
    return c;
}

float sb_reference_round(sb_dtype dtype, float x) {
    double room;
    const sb_tensor scalar = {.data = &room, .dtype = dtype};
    const int64_t no_index[1] = {0};
    sb_element_write(&scalar, no_index, sb_number_of(SB_WORK_F32, x));
    return (float)sb_element_read(&scalar, no_index, SB_WORK_F32).real;
}

float sb_reference_weight(sb_dtype dtype, float x) {
    x = fmaxf(x, SB_LEAST_WEIGHT_EXPONENT);
    const float n = nearbyintf(x), f = x - n;
    const float cubic = fmaf(fmaf(fmaf(SB_WEIGHT_C3, f, SB_WEIGHT_C2), f, SB_WEIGHT_C1), f, 1);
    const float gain = dtype == SB_F16 ? SB_F16_WEIGHT_GAIN : 1;
    return sb_reference_round(dtype, ldexpf(cubic, (int)n) * gain);
}

float sb_reference_fade(float x) { return x < SB_LEAST_F32_EXPONENT ? 0 : ldexpf(1, (int)x); }
