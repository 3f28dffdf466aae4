/* With g the gradient of the forward result, along each row:
 *
 *     softmax        y * (g - sum(g*y))
 *     log_softmax    g - exp(y) * sum(g)
 *     cross_entropy  (softmax(x) - [i = target]) * g
 *     the norms      ((h - mean(h)) - n * mean(h*n)) * r and g*n, for n = (x - mean(x)) * r and
 *                    h = g * weight; rms_norm has neither mean(x) nor mean(h) */
#include "ops/row_gradients/row_gradients.h"

#ifdef SB_IN_I64
const sb_row_gradient_kernel sb_row_gradient_kernels_scalar_i64 = {0};
#else
#include "kernels/rows/rescale_line.h"

#include <string.h>

typedef struct row {
    const sb_row_gradient_job *job;
    sb_line in;
    int64_t length;
    const real *g, *x;
    real *out, *second, *spare, *terms, *levels;
} row;

/* to[i] = value, in which AT(array) is that array's vector at i. */
#define AT(array) vec_load_up_to((array) + i, left)
#define FILL(to, length, value)                                                                    \
    do {                                                                                           \
        int64_t i = 0;                                                                             \
        for (const int64_t left = LANES; i + LANES <= (length); i += LANES)                        \
            vec_store((to) + i, value), (void)left;                                                \
        const int64_t left = (length)-i;                                                           \
        if (left)                                                                                  \
            vec_store_up_to((to) + i, value, left);                                                \
    } while (0)

static real sum_of(const row *of, const real *terms) {
    return sum_of_terms(PLAIN_TERMS, terms, of->length, 0, NULL, of->levels, 0, 0);
}

static real sum_of_products(const row *of, const real *a, const real *b) {
    FILL(of->terms, of->length, AT(a) * AT(b));
    return sum_of(of, of->terms);
}

static void of_softmax(const row *of) {
    const vec total = vec_splat(sum_of_products(of, of->g, of->x));
    FILL(of->out, of->length, vec_canonical(AT(of->x) * (AT(of->g) - total)));
}

static void of_log_softmax(const row *of) {
    const vec total = vec_splat(sum_of(of, of->g));
    FILL(of->out, of->length, vec_canonical(AT(of->g) - vec_exp(AT(of->x)) * total));
}

static void of_cross_entropy(const row *of) {
    const sb_row_gradient_plan *plan = of->job->plan;
    const int64_t target = sb_read_integer(of->in.data[SB_THIRD], plan->inputs.dtypes[SB_THIRD], 0);
    if (target == plan->ignored) {
        memset(of->out, 0, (size_t)of->length * sizeof(real));
        return;
    }
    const vec g =
        vec_splat(real_load_as(of->in.data[SB_GRADIENT], plan->inputs.dtypes[SB_GRADIENT]));
    const vec scale =
        vec_splat(1 / sum_of_terms(KEPT_EXPONENTIALS, of->x, of->length,
                                   largest_of(of->x, of->length), of->terms, of->levels, 0, 0));
    FILL(of->out, of->length, vec_canonical(AT(of->terms) * scale * g));
    of->out[target] =
        vec_first_lane(vec_canonical((vec_splat(of->terms[target]) * scale - vec_splat(1)) * g));
}

static real variance_of(const row *of, const real *x, real mean) {
    return sum_of_terms(SQUARED_TERMS, x, of->length, mean, NULL, of->levels, 0, 0) /
           (real)of->length;
}

static void of_norm(const row *of) {
    const sb_row_gradient_plan *plan = of->job->plan;
    const bool is_centred = plan->kind == SB_OF_LAYER_NORM;
    const real count = (real)of->length, eps = (real)of->job->eps, *x = of->x;
    real mean = is_centred ? sum_of(of, x) / count : 0, variance = variance_of(of, x, mean);
    rescaling by = no_rescaling();
    if (needs_rescaling(mean, variance, eps)) {
        by = rescaling_of_line(&plan->inputs, &of->in, SB_VALUES, eps, is_centred);
        rescale(of->terms, x, of->length, by);
        x = of->terms;
        mean = is_centred ? sum_of(of, x) / count : 0;
        variance = variance_of(of, x, mean);
    }
    const vec r = vec_splat(1 / BY_TYPE(sqrtf, sqrt)(variance + rescaled_eps(by, eps)));
    const real *h = of->g;
    real *n = of->second;
    if (of->in.data[SB_THIRD]) {
        const real *weight = line_read(&plan->inputs, &of->in, SB_THIRD, 0, of->length, of->spare);
        FILL(of->spare, of->length, AT(of->g) * AT(weight));
        h = of->spare;
    }
    FILL(n, of->length, (AT(x) - vec_splat(mean)) * r);
    const vec shift = vec_splat(is_centred ? sum_of(of, h) / count : 0),
              slope = vec_splat(sum_of_products(of, h, n) / count);
    FILL(of->out, of->length,
         vec_canonical((AT(h) - shift - AT(n) * slope) * r * vec_splat(by.scale)));
    FILL(n, of->length, vec_canonical(AT(of->g) * AT(n)));
}

static void run_rows(const void *context, int64_t first, int64_t end, char *scratch) {
    static void (*const formulas[])(const row *) = {of_softmax, of_log_softmax, of_cross_entropy,
                                                    of_norm, of_norm};
    const sb_row_gradient_job *job = context;
    const sb_row_gradient_plan *plan = job->plan;
    real *buffers[SB_GRADIENT_BUFFERS];
    for (int i = 0; i < SB_GRADIENT_BUFFERS; i++)
        buffers[i] = (real *)scratch + i * plan->buffer_length;
    for (int64_t number = first; number < end; number++) {
        const sb_line out = sb_line_at(&plan->outputs, job->outputs, number);
        row of = {job,
                  sb_line_at(&plan->inputs, job->inputs, number),
                  plan->inputs.length,
                  .spare = buffers[4],
                  buffers[5],
                  buffers[6]};
        if (plan->kind != SB_OF_CROSS_ENTROPY)
            of.g = line_read(&plan->inputs, &of.in, SB_GRADIENT, 0, of.length, buffers[0]);
        of.x = line_read(&plan->inputs, &of.in, SB_VALUES, 0, of.length, buffers[1]);
        of.out = line_array(&plan->outputs, &out, 0, 0, buffers[2]);
        if (out.data[1])
            of.second = line_array(&plan->outputs, &out, 1, 0, buffers[3]);
        formulas[plan->kind](&of);
        line_write(&plan->outputs, &out, 0, 0, of.length, of.out);
        if (out.data[1])
            line_write(&plan->outputs, &out, 1, 0, of.length, of.second);
    }
}

const sb_row_gradient_kernel SB_KERNEL(sb_row_gradient_kernels) = {run_rows};
#endif
