/* The few steps on columns that every factorisation is made of. Internal to kernel files.
 *
 * A complex step is several real ones on the planes of real and imaginary parts. */
#ifndef SB_OPS_LINALG_COLUMNS_H
#define SB_OPS_LINALG_COLUMNS_H

#include "base/parallel.h"
#include "kernels/vector_tree.h"
#include "ops/linalg/linalg.h"

enum { PANEL_VECTORS = 4, PANEL_HEIGHT = PANEL_VECTORS * LANES };

sb_matrix_routine SB_KERNEL(sb_solve_triangular), SB_KERNEL(sb_cholesky), SB_KERNEL(sb_lu_factor),
    SB_KERNEL(sb_qr_factor), SB_KERNEL(sb_apply_reflectors), SB_KERNEL(sb_tridiagonalize),
    SB_KERNEL(sb_bidiagonalize), SB_KERNEL(sb_tridiagonal_eigh), SB_KERNEL(sb_bidiagonal_svd),
    SB_KERNEL(sb_eig), SB_KERNEL(sb_cdist), SB_KERNEL(sb_cdist_backward);

#ifndef SB_IN_I64

typedef struct number {
    real re, im;
} number;

/* Adjacent entries. `im` is NULL if they are real. */
typedef struct column {
    real *re, *im;
} column;

SB_INLINE column advanced(column x, int64_t by) {
    return (column){x.re + by, x.im ? x.im + by : NULL};
}

/* From entry (i, j) down, in a matrix of one panel. */
SB_INLINE column column_at(const sb_matrix *a, int64_t i, int64_t j) {
    return advanced((column){a->re, a->im}, j * a->height + i);
}

SB_INLINE int64_t panel_count(const sb_matrix *a) { return sb_divide_up(a->rows, PANEL_HEIGHT); }

/* Column j of one panel. */
SB_INLINE column panel_at(const sb_matrix *a, int64_t panel, int64_t j) {
    return column_at(a, 0, panel * a->columns + j);
}

SB_INLINE number entry(column x, int64_t i) { return (number){x.re[i], x.im ? x.im[i] : 0}; }
SB_INLINE number conjugate(number x) { return (number){x.re, -x.im}; }
SB_INLINE bool is_zero(number x) { return x.re == 0 && x.im == 0; }
SB_INLINE real magnitude(real x) { return x < 0 ? -x : x; }

SB_INLINE void set_entry(column x, int64_t i, number value) {
    x.re[i] = value.re;
    if (x.im)
        x.im[i] = value.im;
}

SB_INLINE void clear(column x, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        set_entry(x, i, (number){0, 0});
}

SB_INLINE real square_root(real x) { return vec_first_lane(vec_sqrt(vec_splat(x))); }

/* The complex product is taken in vectors, since GCC 12 fuses the scalar one against its flags. */
SB_INLINE number product(number a, number b, bool is_complex) {
    if (!is_complex)
        return (number){a.re * b.re, 0};
    const vec re = vec_splat(a.re), im = vec_splat(a.im);
    return (number){vec_first_lane(re * b.re - im * b.im), vec_first_lane(re * b.im + im * b.re)};
}

SB_INLINE void subtract_real_multiple(real *y, const real *x, real factor, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(y + i, vec_load(y + i) - vec_load(x + i) * factor);
    for (int lane = 1; lane < LANES && i < count; lane++, i++)
        y[i] -= x[i] * factor;
}

/* y -= x * factor. */
static inline void subtract_multiple(column y, column x, number factor, int64_t count) {
    subtract_real_multiple(y.re, x.re, factor.re, count);
    if (!y.im || !x.im)
        return;
    subtract_real_multiple(y.re, x.im, -factor.im, count);
    subtract_real_multiple(y.im, x.re, factor.im, count);
    subtract_real_multiple(y.im, x.im, factor.re, count);
}

static inline void divide_by_real(column x, real divisor, int64_t count) {
    for (int part = 0; part < (x.im ? 2 : 1); part++) {
        real *plane = part ? x.im : x.re;
        for (int64_t i = 0; i < count; i++)
            plane[i] /= divisor;
    }
}

/* A complex quotient is Smith's, as for the operator `div`. */
static inline void divide(column x, number divisor, int64_t count) {
    if (!x.im) {
        divide_by_real(x, divisor.re, count);
        return;
    }
    const bool is_steep = magnitude(divisor.re) < magnitude(divisor.im);
    const real large = is_steep ? divisor.im : divisor.re;
    const real small = is_steep ? divisor.re : divisor.im;
    const real ratio = small == 0 ? 0 : small / large;
    for (int64_t i = 0; i < count; i++) {
        const real re = x.re[i], im = x.im[i];
        x.re[i] = is_steep ? re * ratio + im : re + im * ratio;
        x.im[i] = is_steep ? im * ratio - re : im - re * ratio;
    }
    divide_by_real(x, large + small * ratio, count);
}

/* The tree over x[i] * y[i], and then + 0. */
static inline real sum_of_products(const real *x, const real *y, int64_t count) {
    enum { FEW = 4, RUN = 4096 };
    if (count <= FEW) {
        real terms[FEW] = {0};
        for (int i = 0; i < FEW; i++)
            terms[i] = i < count ? x[i] * y[i] : 0;
        return (terms[0] + terms[1]) + (terms[2] + terms[3]) + 0;
    }
    if (count > RUN) {
        const int64_t half = sb_power_of_two_at_most(count - 1);
        return sum_of_products(x, y, half) + sum_of_products(x + half, y + half, count - half);
    }
    real levels[RUN / FAN + LANES];
    vec terms[FAN];
    int64_t at = 0;
    for (; at + SQUARE <= count; at += SQUARE) {
        SB_UNROLL
        for (int i = 0; i < FAN; i++)
            terms[i] = vec_load(x + at + i * LANES) * vec_load(y + at + i * LANES);
        vec_store(levels + at / FAN, join_vectors(SB_FOLD_SUM, terms, FAN));
    }
    if (at < count) {
        SB_UNROLL
        for (int i = 0; i < FAN; i++) {
            const int64_t first = at + i * LANES, left = count - first;
            terms[i] = load_padded(SB_FOLD_SUM, x + first, left) *
                       load_padded(SB_FOLD_SUM, y + first, left);
        }
        vec_store(levels + at / FAN, join_vectors(SB_FOLD_SUM, terms, FAN));
    }
    return tree_of_run(SB_FOLD_SUM, levels, sb_divide_up(count, FAN), levels) + 0;
}

/* The sum of conj(x[i]) * y[i]. */
SB_INLINE number inner_product(column x, column y, int64_t count) {
    const real re = sum_of_products(x.re, y.re, count);
    if (!x.im || !y.im)
        return (number){re, 0};
    return (number){re + sum_of_products(x.im, y.im, count),
                    sum_of_products(x.re, y.im, count) - sum_of_products(x.im, y.re, count)};
}

/* Runs the tasks on those of the job's threads that `cycles` of work in all are worth. */
static inline void share_tasks(const sb_matrix_job *job, double cycles, int64_t tasks, sb_task *run,
                               const void *context) {
    const int workers = job->threads > 1 ? sb_useful_workers(job->threads, cycles) : 1;
    if (workers > 1 && tasks > 1)
        sb_parallel((int)sb_min(workers, tasks), tasks, run, context);
    else
        for (int64_t task = 0; task < tasks; task++)
            run(context, task, 0);
}

#endif
#endif
