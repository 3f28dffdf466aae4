/* out[i] = f(x[i]). */
#include "kernels/elementary/elementary.h"

#ifdef SB_IN_I64
const sb_elementary_kernel sb_elementary_kernels_scalar_i64 = {0};
#else
#include "simd/elementary/activations.h"
#include "simd/elementary/trigonometry.h"

enum { AHEAD_BYTES = 2048, GROUP = sizeof(vec) == 32 ? 3 : 4 };

/* A function is one long chain of dependent steps, and a core looks too short a way ahead to
 * overlap enough of them. So the common ones take a group of vectors at a time, without a branch,
 * and the compiler interleaves them. The gain is measured on x86 only. */
SB_INLINE bool is_grouped(sb_function function) {
    return sizeof(vec) >= 32 &&
           (function == SB_EXP || (function >= SB_SIGMOID && function <= SB_SILU));
}

SB_INLINE bool is_ordinary(sb_function function, const real *x) {
    if (function != SB_SIGMOID && function != SB_SILU && function != SB_GELU_TANH)
        return true;
    bool low = false;
    SB_UNROLL
    for (int i = 0; i < GROUP; i++)
        low |= any_lane(is_less(vec_load(x + i * LANES), LOGISTIC_ORDINARY));
    return !low;
}

SB_INLINE vec ordinary_value(sb_function function, vec x) {
    switch (function) {
    case SB_SIGMOID: return sigmoid_given(x, true);
    case SB_TANH: return vec_tanh(x);
    case SB_ERF: return vec_erf(x);
    case SB_GELU: return vec_gelu(x);
    case SB_GELU_TANH: return gelu_tanh_given(x, true);
    case SB_SILU: return silu_given(x, true);
    default: return vec_exp(x);
    }
}

/* From `at` on, as far as whole, ordinary groups reach. Returns where it stopped. */
SB_INLINE int64_t apply_to_groups(sb_function function, real *out, const real *x, int64_t at,
                                  int64_t count) {
    for (; at + GROUP * LANES <= count && is_ordinary(function, x + at); at += GROUP * LANES) {
        vec values[GROUP];
        SB_UNROLL
        for (int i = 0; i < GROUP * LANES; i += LINE)
            prefetch((uintptr_t)(x + at + i) + AHEAD_BYTES);
        SB_UNROLL
        for (int i = 0; i < GROUP; i++)
            values[i] = vec_canonical(ordinary_value(function, vec_load(x + at + i * LANES)));
        SB_UNROLL
        for (int i = 0; i < GROUP; i++)
            vec_store(out + at + i * LANES, values[i]);
    }
    return at;
}

/* The last, short vector goes through the same loop, in a buffer, so the function is built once. */
#define DEFINE_LOOP(NAME, name)                                                                    \
    static void name##_of(void *to, const void *from, int64_t count) {                             \
        const real *x = from;                                                                      \
        real *out = to;                                                                            \
        int64_t i = 0;                                                                             \
        for (;; i += LANES) {                                                                      \
            if (is_grouped(SB_##NAME))                                                             \
                i = apply_to_groups(SB_##NAME, out, x, i, count);                                  \
            if (i + LANES > count)                                                                 \
                break;                                                                             \
            prefetch((uintptr_t)(x + i) + AHEAD_BYTES);                                            \
            vec_store(out + i, vec_canonical(vec_##name(vec_load(x + i))));                        \
        }                                                                                          \
        if (i < count)                                                                             \
            finish(name##_of, out + i, x + i, (int)(count - i));                                   \
    }
#define LIST_LOOP(NAME, name) name##_of,

static void finish(void (*loop)(void *, const void *, int64_t), real *out, const real *x,
                   int count) {
    real lanes[LANES];
    vec_store(lanes, vec_load_first(x, count));
    loop(lanes, lanes, LANES);
    vec_store_first(out, vec_load(lanes), count);
}

SB_ELEMENTARY_FUNCTIONS(DEFINE_LOOP)

static void pow_of(void *out, const void *x, const void *y, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        const vec power = vec_pow(vec_load_up_to((const real *)x + i, count - i),
                                  vec_load_up_to((const real *)y + i, count - i));
        vec_store_up_to((real *)out + i, vec_canonical(power), count - i);
    }
}

const sb_elementary_kernel SB_KERNEL(sb_elementary_kernels) = {{SB_ELEMENTARY_FUNCTIONS(LIST_LOOP)},
                                                               pow_of};
#endif
