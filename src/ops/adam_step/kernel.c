/* Adam's steps in registers, each rounded to the dtype as if it had been stored. */
#include "ops/adam_step/adam_step.h"

#ifdef SB_IN_I64
const sb_adam_kernel sb_adam_kernels_scalar_i64 = {0};
#else
#include "kernels/strided/convert.h"

/* Each step waits for the one before, so this many vectors take them side by side. */
enum { UNROLL = 4 };

typedef struct adam_factors {
    bool decays, from_mean;
    vec sign, of[SB_ADAM_COEFFICIENT_COUNT];
} adam_factors;

#define OF(coefficient) factors->of[SB_ADAM_##coefficient]
#define EACH_VECTOR                                                                                \
    SB_UNROLL                                                                                      \
    for (int i = 0; i < vectors; i++)
#define ADDRESS(operand) (arrays[SB_ADAM_##operand] + (first + i * LANES) * sb_element_bytes(dtype))

SB_INLINE vec rounded(sb_dtype dtype, vec x) {
#ifdef SB_IN_F32
    /* A NaN here has its payload from a bf16 or has none, so the carry cannot reach it. */
    if (dtype == SB_BF16)
        return from_bits((bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1)) & 0xffff0000);
    if (dtype == SB_F16) {
        uint16_t halves[LANES];
        vec_store_f16(halves, x);
        return vec_load_f16(halves);
    }
#endif
    return (void)dtype, x;
}

/* Steps `vectors` vectors of `lanes` elements each, from element `first` on. */
SB_INLINE void step_vectors(sb_dtype dtype, const adam_factors *factors, char *const *arrays,
                            int64_t first, int vectors, int64_t lanes) {
    vec p[UNROLL], g[UNROLL], m[UNROLL], v[UNROLL];
    EACH_VECTOR p[i] = vec_load_as(ADDRESS(PARAM), dtype, lanes);
    EACH_VECTOR g[i] = factors->sign * vec_load_as(ADDRESS(GRAD), dtype, lanes);
    if (factors->decays) {
        EACH_VECTOR g[i] = rounded(dtype, g[i] + OF(DECAY) * p[i]);
    }
    EACH_VECTOR v[i] = rounded(dtype, vec_load_as(ADDRESS(SQUARE), dtype, lanes) * OF(SQUARE_KEEP));
    EACH_VECTOR v[i] = rounded(dtype, OF(SQUARE_RATE) * g[i] * g[i] + v[i]);
    EACH_VECTOR m[i] = vec_load_as(ADDRESS(MEAN), dtype, lanes);
    EACH_VECTOR vec_store_as(ADDRESS(NEW_SQUARE), dtype, v[i], lanes);
    EACH_VECTOR v[i] = vec_sqrt(v[i]);
    EACH_VECTOR m[i] = (g[i] - m[i]) * OF(MEAN_RATE) + (factors->from_mean ? m[i] : g[i]);
    EACH_VECTOR v[i] = rounded(dtype, v[i]) / OF(CORRECTION);
    EACH_VECTOR vec_store_as(ADDRESS(NEW_MEAN), dtype, m[i], lanes);
    EACH_VECTOR v[i] = rounded(dtype, rounded(dtype, v[i]) + OF(EPS));
    EACH_VECTOR m[i] = OF(STEP_SIZE) * rounded(dtype, m[i]) / v[i];
    EACH_VECTOR p[i] = rounded(dtype, p[i] * OF(SHRINK));
    EACH_VECTOR vec_store_as(ADDRESS(NEW_PARAM), dtype, m[i] + p[i], lanes);
}

SB_INLINE void step_as(sb_dtype dtype, const sb_adam_settings *settings, char *const *arrays,
                       int64_t count) {
    const double rate = settings->coefficients[SB_ADAM_MEAN_RATE];
    adam_factors factors = {.decays = settings->coefficients[SB_ADAM_DECAY] != 0,
                            .from_mean = fabs(rate) < 0.5,
                            .sign = vec_splat(settings->maximizes ? -1 : 1)};
    for (int i = 0; i < SB_ADAM_COEFFICIENT_COUNT; i++) {
        const bool is_less_one = i == SB_ADAM_MEAN_RATE && !factors.from_mean;
        factors.of[i] =
            vec_canonical(vec_splat((real)(is_less_one ? rate - 1 : settings->coefficients[i])));
    }
    int64_t first = 0;
    for (; first + UNROLL * LANES <= count; first += UNROLL * LANES)
        step_vectors(dtype, &factors, arrays, first, UNROLL, LANES);
    for (; first < count; first += LANES)
        step_vectors(dtype, &factors, arrays, first, 1, count - first);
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
