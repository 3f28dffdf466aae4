/* out[i] = f(x[i]). */
#include "kernels/elementary/elementary.h"

#ifdef SB_IN_I64
const sb_elementary_kernel sb_elementary_kernels_scalar_i64 = {0};
#else
#include "simd/elementary/activations.h"
#include "simd/elementary/trigonometry.h"

enum { AHEAD_BYTES = 2048 };

/* The last, short vector goes through the same loop, in a buffer, so the function is built once. */
#define DEFINE_LOOP(NAME, name)                                                                    \
    static void name##_of(void *to, const void *from, int64_t count) {                             \
        const real *x = from;                                                                      \
        real *out = to;                                                                            \
        int64_t i = 0;                                                                             \
        for (; i + LANES <= count; i += LANES) {                                                   \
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
