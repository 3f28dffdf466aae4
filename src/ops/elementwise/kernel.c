/* out[i] = outer(inner(alpha * f(a[i]), beta * g(b[i])), gamma * h(c[i])) over one box, a step at
 * a time. The arrays of a box stay in cache, so the steps cost little beside memory. */
#include "ops/elementwise/elementwise.h"
#include "simd/simd.h"

SB_INLINE vec unary(sb_unary_function function, vec x) {
    switch (function) {
    case SB_NEG: return vec_negate(x);
    case SB_ABS: return vec_abs(x);
    case SB_RELU: return vec_maximum(x, vec_zero());
    case SB_FLOOR: return vec_floor(x);
    case SB_CEIL: return vec_ceil(x);
#ifndef SB_IN_I64
    case SB_SQRT: return vec_sqrt(x);
    case SB_RCP: return vec_divide(vec_splat(1), x);
    case SB_RSQRT: return vec_divide(vec_splat(1), vec_sqrt(x));
#endif
    default: return x;
    }
}

SB_INLINE vec one_where(lane_mask mask) { return vec_select(mask, vec_splat(1), vec_zero()); }

SB_INLINE vec binary(sb_binary_function function, vec a, vec b) {
    switch (function) {
    case SB_SUB: return vec_canonical(vec_subtract(a, b));
    case SB_MUL: return vec_canonical(vec_multiply(a, b));
#ifndef SB_IN_I64
    case SB_DIV: return vec_canonical(vec_divide(a, b));
#endif
    case SB_MAXIMUM: return vec_canonical(vec_maximum(a, b));
    case SB_MINIMUM: return vec_canonical(vec_minimum(a, b));
    case SB_EQUAL: return one_where(is_equal(a, b));
    case SB_NOT_EQUAL: return vec_select(is_equal(a, b), vec_zero(), vec_splat(1));
    case SB_LESS: return one_where(is_less(a, b));
    case SB_LESS_EQUAL: return one_where(is_less_equal(a, b));
    case SB_GREATER: return one_where(is_less(b, a));
    case SB_GREATER_EQUAL: return one_where(is_less_equal(b, a));
    default: return vec_canonical(vec_add(a, b));
    }
}

SB_INLINE void apply_as(sb_unary_function function, real *out, const real *x, real scale,
                        int64_t count) {
    const vec scales = vec_splat(scale);
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(out + i, vec_canonical(vec_multiply(scales, unary(function, vec_load(x + i)))));
    if (i < count) {
        const vec rest = unary(function, vec_load_first(x + i, (int)(count - i)));
        vec_store_first(out + i, vec_canonical(vec_multiply(scales, rest)), (int)(count - i));
    }
}

SB_INLINE void join_as(sb_binary_function function, real *out, const real *a, const real *b,
                       int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(out + i, binary(function, vec_load(a + i), vec_load(b + i)));
    if (i < count) {
        const int rest = (int)(count - i);
        vec_store_first(out + i,
                        binary(function, vec_load_first(a + i, rest), vec_load_first(b + i, rest)),
                        rest);
    }
}

/* The switches make the function a constant within each loop. */
static void apply(sb_unary_function function, real *out, const real *x, real scale, int64_t count) {
    if (function >= SB_ELEMENTARY) {
        SB_KERNEL(sb_elementary_kernels).apply[function - SB_ELEMENTARY](out, x, count);
        if (scale == 1)
            return;
        x = out;
    }
    switch (function) {
    case SB_NEG: apply_as(SB_NEG, out, x, scale, count); break;
    case SB_ABS: apply_as(SB_ABS, out, x, scale, count); break;
    case SB_RELU: apply_as(SB_RELU, out, x, scale, count); break;
    case SB_FLOOR: apply_as(SB_FLOOR, out, x, scale, count); break;
    case SB_CEIL: apply_as(SB_CEIL, out, x, scale, count); break;
    case SB_SQRT: apply_as(SB_SQRT, out, x, scale, count); break;
    case SB_RCP: apply_as(SB_RCP, out, x, scale, count); break;
    case SB_RSQRT: apply_as(SB_RSQRT, out, x, scale, count); break;
    default: apply_as(SB_IDENTITY, out, x, scale, count);
    }
}

static void join(sb_binary_function function, void *out, const void *a, const void *b,
                 int64_t count) {
    switch (function) {
    case SB_SUB: join_as(SB_SUB, out, a, b, count); break;
    case SB_MUL: join_as(SB_MUL, out, a, b, count); break;
    case SB_DIV: join_as(SB_DIV, out, a, b, count); break;
    case SB_POW: SB_KERNEL(sb_elementary_kernels).pow(out, a, b, count); break;
    case SB_MAXIMUM: join_as(SB_MAXIMUM, out, a, b, count); break;
    case SB_MINIMUM: join_as(SB_MINIMUM, out, a, b, count); break;
    case SB_EQUAL: join_as(SB_EQUAL, out, a, b, count); break;
    case SB_NOT_EQUAL: join_as(SB_NOT_EQUAL, out, a, b, count); break;
    case SB_LESS: join_as(SB_LESS, out, a, b, count); break;
    case SB_LESS_EQUAL: join_as(SB_LESS_EQUAL, out, a, b, count); break;
    case SB_GREATER: join_as(SB_GREATER, out, a, b, count); break;
    case SB_GREATER_EQUAL: join_as(SB_GREATER_EQUAL, out, a, b, count); break;
    default: join_as(SB_ADD, out, a, b, count);
    }
}

/* Computed into `to`, or else into the input's own buffer unless there is nothing to do. */
static const real *term(const sb_elementwise_job *job, const sb_box *box, int index, real *to) {
    const int operand = 1 + job->formula->selects + index;
    const real *x = sb_box_read(box, operand), scale = (real)job->scales[index];
    if (!to && scale == 1 && job->formula->functions[index] == SB_IDENTITY)
        return x;
    to = to ? to : sb_box_buffer(box, operand);
    apply(job->formula->functions[index], to, x, scale, box->count);
    return to;
}

static void combine(const void *context, const sb_box *box) {
    const sb_elementwise_job *job = context;
    const int last = job->formula->term_count - 1;
    real *result = sb_box_result(box);
    const real *so_far = term(job, box, 0, last ? NULL : result);
    /* The output may lie on an input, so only the last step writes to it. */
    for (int index = 1; index <= last; index++) {
        real *to = index == last ? result : sb_box_buffer(box, 1);
        join(job->formula->joins[index - 1], to, so_far, term(job, box, index, NULL), box->count);
        so_far = to;
    }
    sb_box_write(box, result);
}

#define SELECT(type)                                                                               \
    for (int64_t i = 0; i < count; i++) {                                                          \
        const type first = ((const type *)a)[i], second = ((const type *)b)[i];                    \
        ((type *)out)[i] = condition[i] ? first : second;                                          \
    }                                                                                              \
    break

static void select_bits(void *out, const uint8_t *condition, const void *a, const void *b,
                        int bytes, int64_t count) {
    switch (bytes) {
    case 1: SELECT(uint8_t);
    case 2: SELECT(uint16_t);
    case 4: SELECT(uint32_t);
    default: SELECT(uint64_t);
    }
}

static void select_terms(const void *context, const sb_box *box) {
    const sb_elementwise_job *job = context;
    const uint8_t *condition = sb_box_read_bits(box, 1);
    if (job->moves) {
        void *result = sb_box_result_bits(box);
        select_bits(result, condition, sb_box_read_bits(box, 2), sb_box_read_bits(box, 3),
                    sb_element_bytes(box->map->operands[SB_MAP_OUTPUT].dtype), box->count);
        sb_box_write_bits(box, result);
        return;
    }
    real *result = sb_box_result(box);
    select_bits(result, condition, term(job, box, 0, sb_box_buffer(box, 2)),
                term(job, box, 1, sb_box_buffer(box, 3)), REAL_BYTES, box->count);
    sb_box_write(box, result);
}

const sb_elementwise_kernel SB_KERNEL(sb_elementwise_kernels) = {combine, select_terms, join};
