/* A formula over one box of complex numbers, which are parted into planes a piece at a time. */
#include "kernels/complex/planes.h"
#include "ops/elementwise/elementwise.h"

#include <string.h>

#ifdef SB_IN_I64
const sb_complex_formula_kernel SB_KERNEL(sb_complex_formula_kernels) = {0};
#else

SB_INLINE vec ratio(vec smaller, vec larger) {
    return vec_select(is_equal(smaller, vec_zero()), vec_zero(), smaller / larger);
}

SB_INLINE vec magnitude(complex_vec x) {
    const vec re = vec_abs(x.re), im = vec_abs(x.im), infinity = vec_splat(INFINITY);
    const vec larger = vec_maximum(re, im), t = ratio(vec_minimum(re, im), larger);
    const vec finite = larger * vec_sqrt(vec_splat(1) + t * t);
    return vec_select(is_equal(re, infinity), re, vec_select(is_equal(im, infinity), im, finite));
}

SB_INLINE complex_vec quotient(complex_vec a, complex_vec b) {
    const lane_mask steep = is_less(vec_abs(b.re), vec_abs(b.im));
    const vec larger = vec_select(steep, b.im, b.re), smaller = vec_select(steep, b.re, b.im);
    const vec t = ratio(smaller, larger), divisor = larger + smaller * t;
    return (complex_vec){vec_select(steep, a.re * t + a.im, a.re + a.im * t) / divisor,
                         vec_select(steep, a.im * t - a.re, a.im - a.re * t) / divisor};
}

SB_INLINE complex_vec equality(complex_vec a, complex_vec b, real yes, real no) {
    const vec by_im = vec_select(is_equal(a.im, b.im), vec_splat(yes), vec_splat(no));
    return (complex_vec){vec_select(is_equal(a.re, b.re), by_im, vec_splat(no)), vec_zero()};
}

SB_INLINE complex_vec unary(sb_unary_function function, complex_vec x) {
    switch (function) {
    case SB_NEG: return (complex_vec){-x.re, -x.im};
    case SB_ABS: return (complex_vec){magnitude(x), vec_zero()};
    case SB_CONJ: return complex_conjugate(x);
    case SB_REAL: return (complex_vec){x.re, vec_zero()};
    case SB_IMAG: return (complex_vec){x.im, vec_zero()};
    default: return x;
    }
}

SB_INLINE complex_vec binary(sb_binary_function function, complex_vec a, complex_vec b) {
    switch (function) {
    case SB_SUB: return (complex_vec){a.re - b.re, a.im - b.im};
    case SB_MUL: return complex_multiply(a, b);
    case SB_DIV: return quotient(a, b);
    case SB_EQUAL: return equality(a, b, 1, 0);
    case SB_NOT_EQUAL: return equality(a, b, 0, 1);
    default: return complex_add(a, b);
    }
}

static void read_term(planes *to, const sb_elementwise_job *job, const sb_box *box, int index,
                      int64_t first, int64_t count) {
    const int operand = 1 + job->formula->selects + index;
    const sb_unary_function function = job->formula->functions[index];
    const real scale = (real)job->scales[index];
    SB_KERNEL(sb_read_planes)
    (to, sb_box_read_bits(box, operand), box->map->operands[operand].dtype, first, count);
    for (int64_t i = 0; i < count && (function != SB_IDENTITY || scale != 1); i += LANES)
        complex_store(to, i, complex_scale(scale, 0, unary(function, complex_load(to, i))));
}

static void select_elements(char *out, const sb_box *box) {
    const uint8_t *condition = sb_box_read_bits(box, 1);
    const char *a = sb_box_read_bits(box, 2), *b = sb_box_read_bits(box, 3);
    const int64_t bytes = sb_element_bytes(box->map->operands[SB_MAP_OUTPUT].dtype);
    for (int64_t i = 0; i < box->count; i++)
        memmove(out + i * bytes, (condition[i] ? a : b) + i * bytes, (size_t)bytes);
}

static void compute(void *out, const sb_elementwise_job *job, const sb_box *box, int64_t first,
                    int64_t count) {
    planes so_far, next;
    read_term(&so_far, job, box, 0, first, count);
    for (int index = 1; index < job->formula->term_count; index++) {
        read_term(&next, job, box, index, first, count);
        if (job->formula->selects) {
            const uint8_t *condition = (const uint8_t *)sb_box_read_bits(box, 1) + first;
            for (int64_t i = 0; i < count; i++) {
                so_far.re[i] = condition[i] ? so_far.re[i] : next.re[i];
                so_far.im[i] = condition[i] ? so_far.im[i] : next.im[i];
            }
            break;
        }
        const sb_binary_function join = job->formula->joins[index - 1];
        for (int64_t i = 0; i < count; i += LANES)
            complex_store(&so_far, i,
                          binary(join, complex_load(&so_far, i), complex_load(&next, i)));
    }
    SB_KERNEL(sb_write_planes)(out, box->map->operands[SB_MAP_OUTPUT].dtype, first, &so_far, count);
}

static void evaluate(const void *context, const sb_box *box) {
    const sb_elementwise_job *job = context;
    void *out = sb_box_result_bits(box);
    if (job->moves)
        select_elements(out, box);
    for (int64_t first = 0; !job->moves && first < box->count; first += PLANE)
        compute(out, job, box, first, sb_min(PLANE, box->count - first));
    sb_box_write_bits(box, out);
}

const sb_complex_formula_kernel SB_KERNEL(sb_complex_formula_kernels) = {evaluate};

#endif
