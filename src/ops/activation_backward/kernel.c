/* out = g * f'(x), where tanh and sigmoid are given their result in the place of x. */
#include "ops/activation_backward/activation_backward.h"

#ifdef SB_IN_I64
const sb_slope_kernel sb_slope_kernels_scalar_i64 = {0};
#else
#include "simd/elementary/activations.h"

#define OF(number) vec_splat((real)(number))

SB_INLINE vec slope_of_tanh(vec y) { return OF(1) - y * y; }
SB_INLINE vec slope_of_sigmoid(vec y) { return (OF(1) - y) * y; }

SB_INLINE vec slope_of_silu(vec x) {
    const vec s = vec_sigmoid(x);
    return s * (OF(1) + x * (OF(1) - s));
}

SB_INLINE vec slope_of_gelu(vec x) {
    const vec below = OF(0.5) * (OF(1) + vec_erf(x * OF(SB_ROOT_OF_HALF)));
    return below + x * (vec_exp(OF(-0.5) * (x * x)) * OF(SB_NORMAL_PEAK));
}

SB_INLINE vec slope_of_gelu_tanh(vec x) {
    const vec c = OF(SB_GELU_CUBIC) * (x * x), t = vec_tanh(OF(SB_GELU_SCALE) * (x + c * x));
    return OF(0.5) * (OF(1) + t + x * slope_of_tanh(t) * (OF(SB_GELU_SCALE) * (OF(1) + OF(3) * c)));
}

#define BODY(name)                                                                                 \
    static void times_slope_of_##name(const void *context, const sb_box *box) {                    \
        (void)context;                                                                             \
        const real *g = sb_box_read(box, 1), *x = sb_box_read(box, 2);                             \
        real *out = sb_box_result(box);                                                            \
        for (int64_t i = 0, left = box->count; left > 0; i += LANES, left -= LANES)                \
            vec_store_up_to(out + i,                                                               \
                            vec_canonical(vec_load_up_to(g + i, left) *                            \
                                          slope_of_##name(vec_load_up_to(x + i, left))),           \
                            left);                                                                 \
        sb_box_write(box, out);                                                                    \
    }
#define ADDRESS(name) times_slope_of_##name,

SB_ACTIVATIONS(BODY)

const sb_slope_kernel SB_KERNEL(sb_slope_kernels) = {{SB_ACTIVATIONS(ADDRESS)}};
#endif
