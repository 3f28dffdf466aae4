/* Adam's steps in registers, each rounded to the dtype as if it had been stored. */
#include "ops/adam_step/adam_step.h"

#ifdef SB_IN_I64
const sb_adam_kernel sb_adam_kernels_scalar_i64 = {0};
#else
#include "kernels/strided/convert.h"

#define OF(coefficient) vec_splat((real)settings->coefficients[SB_ADAM_##coefficient])

SB_INLINE vec rounded(sb_dtype dtype, vec x) {
#ifdef SB_IN_F32
    if (dtype == SB_BF16)
        return vec_high_halves(vec_round_bf16(x));
    if (dtype == SB_F16) {
        uint16_t halves[LANES];
        vec_store_f16(halves, x);
        return vec_load_f16(halves);
    }
#endif
    return (void)dtype, x;
}

SB_INLINE void step_as(sb_dtype dtype, const sb_adam_settings *settings, char *const *arrays,
                       int64_t count) {
    const double rate = settings->coefficients[SB_ADAM_MEAN_RATE];
    const bool decays = settings->coefficients[SB_ADAM_DECAY] != 0, from_mean = fabs(rate) < 0.5;
    const vec sign = vec_splat(settings->maximizes ? -1 : 1), shrink = OF(SHRINK),
              decay = OF(DECAY), mean_rate = vec_splat((real)(from_mean ? rate : rate - 1)),
              square_keep = OF(SQUARE_KEEP), square_rate = OF(SQUARE_RATE),
              correction = OF(CORRECTION), eps = OF(EPS), step_size = OF(STEP_SIZE);
    for (int64_t at = 0, left = count; left > 0;
         at += LANES * sb_element_bytes(dtype), left -= LANES) {
        const vec p = vec_load_as(arrays[SB_ADAM_PARAM] + at, dtype, left);
        vec g = sign * vec_load_as(arrays[SB_ADAM_GRAD] + at, dtype, left),
            m = vec_load_as(arrays[SB_ADAM_MEAN] + at, dtype, left),
            v = vec_load_as(arrays[SB_ADAM_SQUARE] + at, dtype, left);
        if (decays)
            g = rounded(dtype, g + decay * p);
        m = rounded(dtype, (g - m) * mean_rate + (from_mean ? m : g));
        v = rounded(dtype, square_rate * g * g + rounded(dtype, v * square_keep));
        const vec root = rounded(dtype, vec_sqrt(v)),
                  divisor = rounded(dtype, rounded(dtype, root / correction) + eps);
        vec_store_as(arrays[SB_ADAM_NEW_PARAM] + at, dtype,
                     step_size * m / divisor + rounded(dtype, p * shrink), left);
        vec_store_as(arrays[SB_ADAM_NEW_MEAN] + at, dtype, m, left);
        vec_store_as(arrays[SB_ADAM_NEW_SQUARE] + at, dtype, v, left);
    }
}

/* The branches make the dtype a constant within each loop. */
static void step(const sb_adam_settings *settings, char *const *arrays, int64_t count) {
    if (WORKS_IN_F32 && settings->dtype == SB_BF16)
        step_as(SB_BF16, settings, arrays, count);
    else if (WORKS_IN_F32 && settings->dtype == SB_F16)
        step_as(SB_F16, settings, arrays, count);
    else
        step_as(REAL_DTYPE, settings, arrays, count);
}

const sb_adam_kernel SB_KERNEL(sb_adam_kernels) = {step};
#endif
