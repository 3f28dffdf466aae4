#include "ops/hard_activations/hard_activations.h"

#ifdef SB_IN_I64
const sb_hard_kernel sb_hard_kernels_scalar_i64 = {0};
#else
#include "simd/simd.h"

#define OF(number) vec_splat((real)(number))

SB_INLINE vec result_of(sb_hard_activation kind, vec g, vec x) {
    /* x + 3 is never -0, so it does not matter which of two equal values a bound gives. */
    const vec ramp = vec_at_most(vec_at_least(x + OF(3), OF(0)), OF(6));
    switch (kind) {
    case SB_RELU6: return vec_at_most(vec_at_least(x, OF(0)) + OF(0), OF(6)); /* never -0 */
    case SB_HARDSIGMOID: return ramp / OF(6);
    case SB_HARDSWISH: return x * ramp / OF(6);
    case SB_HARDSIGMOID_BACKWARD:
        return vec_select(is_less(vec_abs(x), OF(3)), g * OF(1.0 / 6), OF(0));
    default:
        return vec_select(is_less_equal(x, OF(-3)), OF(0),
                          vec_select(is_less(x, OF(3)), g * (x / OF(3) + OF(0.5)), g));
    }
}

SB_INLINE void compute_box(sb_hard_activation kind, const sb_box *box) {
    const real *g = sb_box_read(box, 1),
               *x = kind >= SB_HARDSIGMOID_BACKWARD ? sb_box_read(box, 2) : g;
    real *out = sb_box_result(box);
    for (int64_t i = 0, left = box->count; left > 0; i += LANES, left -= LANES) {
        const vec y = result_of(kind, vec_load_up_to(g + i, left), vec_load_up_to(x + i, left));
        vec_store_up_to(out + i, vec_canonical(y), left);
    }
    sb_box_write(box, out);
}

#define BODY(name, kind)                                                                           \
    static void name(const void *context, const sb_box *box) {                                     \
        (void)context;                                                                             \
        compute_box(kind, box);                                                                    \
    }
BODY(relu6, SB_RELU6)
BODY(hardsigmoid, SB_HARDSIGMOID)
BODY(hardswish, SB_HARDSWISH)
BODY(hardsigmoid_backward, SB_HARDSIGMOID_BACKWARD)
BODY(hardswish_backward, SB_HARDSWISH_BACKWARD)

const sb_hard_kernel SB_KERNEL(sb_hard_kernels) = {
    {relu6, hardsigmoid, hardswish, hardsigmoid_backward, hardswish_backward}};
#endif
