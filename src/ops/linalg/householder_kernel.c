/* Householder reflectors, and the reductions to triangular, tridiagonal and bidiagonal form.
 *
 * The last two are bound by memory. So each step's update waits, and is applied to a column just
 * before the next step reads that column. */
#include "ops/linalg/columns.h"
#include "ops/linalg/scaling.h"

#ifndef SB_IN_I64

enum { COLUMNS_PER_TASK = 16 };

/* I - tau * v * v^H. Its conjugate transpose takes the column that it was made from to beta. */
typedef struct reflector {
    number tau;
    real beta;
} reflector;

/* The largest magnitude among the parts, or NaN if one is NaN. */
static real largest_part(column x, int64_t count) {
    vec largest = vec_zero();
    for (int64_t i = 0; i < count; i += LANES) {
        largest = vec_maximum(largest, vec_abs(vec_load_up_to(x.re + i, count - i)));
        if (x.im)
            largest = vec_maximum(largest, vec_abs(vec_load_up_to(x.im + i, count - i)));
    }
    real lanes[LANES], found = 0;
    vec_store(lanes, largest);
    for (int i = 0; i < sb_min(LANES, count); i++)
        found = lanes[i] > found || real_is_nan(lanes[i]) ? lanes[i] : found;
    return found;
}

/* Turns x into v, whose first entry is 1. */
static reflector make_reflector(column x, int64_t count) {
    reflector made = {{0, 0}, x.re[0]};
    x.re[0] = 0;
    const real rest = largest_part(x, count), first = magnitude(made.beta);
    if (rest != 0) {
        const real unit = (real)sb_power_of_two_near(
            first > rest || real_is_nan(first) ? first : rest, WORKS_IN_F32);
        x.re[0] = made.beta;
        divide_by_real(x, unit, count);
        const number alpha = entry(x, 0);
        const real norm = square_root(inner_product(x, x, count).re);
        const real beta = signbit(alpha.re) ? norm : -norm;
        divide(advanced(x, 1), (number){alpha.re - beta, alpha.im}, count - 1);
        made = (reflector){{(beta - alpha.re) / beta, x.im ? -alpha.im / beta : 0}, beta * unit};
    }
    set_entry(x, 0, (number){1, 0});
    return made;
}

/* c = (I - tau * v * v^H) * c. */
static void reflect(column c, column v, number tau, int64_t count) {
    if (!is_zero(tau))
        subtract_multiple(c, v, product(tau, inner_product(v, c, count), c.im), count);
}

void SB_KERNEL(sb_qr_factor)(const sb_matrix_job *job) {
    const sb_matrix *a = &job->operands[1];
    const column taus = column_at(&job->operands[2], 0, 0);
    for (int64_t k = 0; k < job->operands[2].rows; k++) {
        const column v = column_at(a, k, k);
        const reflector made = make_reflector(v, a->rows - k);
        for (int64_t j = k + 1; j < a->columns; j++)
            reflect(column_at(a, k, j), v, conjugate(made.tau), a->rows - k);
        set_entry(v, 0, (number){made.beta, 0});
        set_entry(taus, k, made.tau);
    }
}

void SB_KERNEL(sb_apply_reflectors)(const sb_matrix_job *job) {
    const sb_matrix *reflectors = &job->operands[0], *c = &job->operands[3];
    const bool is_adjoint = job->flags[0];
    for (int64_t done = 0; done < reflectors->columns; done++) {
        const int64_t k = is_adjoint ? done : reflectors->columns - 1 - done;
        const column v = column_at(reflectors, k, k);
        const number tau = entry(column_at(&job->operands[1], k, 0), 0);
        set_entry(v, 0, (number){1, 0});
        for (int64_t j = 0; j < c->columns; j++)
            reflect(column_at(c, k, j), v, is_adjoint ? conjugate(tau) : tau, c->rows - k);
    }
}

/* One of a few vectors in spare memory, each as long as a column of `a`. */
static column spare_column(const sb_matrix_job *job, const sb_matrix *a, int which) {
    real *re = (real *)job->spare + 2 * which * a->rows;
    return (column){re, a->im ? re + a->rows : NULL};
}

/* ---- Tridiagonal form ---- */

/* y -= v * a + w * b, as one term, so that a symmetric matrix stays exactly symmetric. */
SB_INLINE void subtract_two(real *y, const real *v, real a, const real *w, real b, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(y + i, vec_load(y + i) - (vec_load(v + i) * a + vec_load(w + i) * b));
    for (int lane = 1; lane < LANES && i < count; lane++, i++)
        y[i] -= v[i] * a + w[i] * b;
}

/* Each vector is indexed by the matrix's rows. */
typedef struct tridiagonal_step {
    const sb_matrix *a;
    int64_t first;         /* the first row and column of the trailing matrix */
    bool has_update;       /* A -= v * w^H + w * v^H is still to be done */
    column v, w;           /* of that update */
    column next_v, next_w; /* next_w gets A * next_v */
} tridiagonal_step;

static void update_symmetric_column(const tridiagonal_step *step, int64_t j) {
    if (!step->has_update)
        return;
    const column y = column_at(step->a, step->first, j);
    const column v = advanced(step->v, step->first), w = advanced(step->w, step->first);
    const number v_j = entry(step->v, j), w_j = entry(step->w, j);
    const int64_t count = step->a->rows - step->first;
    subtract_two(y.re, v.re, w_j.re, w.re, v_j.re, count);
    if (!y.im || !v.im || !w.im)
        return;
    subtract_two(y.re, v.im, w_j.im, w.im, v_j.im, count);
    subtract_two(y.im, v.im, w_j.re, w.re, -v_j.im, count);
    subtract_two(y.im, w.im, v_j.re, v.re, -w_j.im, count);
}

static void update_and_multiply(const void *context, int64_t task, int worker) {
    (void)worker;
    const tridiagonal_step *step = context;
    const int64_t first = step->first, begin = first + task * COLUMNS_PER_TASK;
    for (int64_t j = begin; j < sb_min(begin + COLUMNS_PER_TASK, step->a->columns); j++) {
        update_symmetric_column(step, j);
        set_entry(step->next_w, j,
                  inner_product(column_at(step->a, first, j), advanced(step->next_v, first),
                                step->a->rows - first));
    }
}

/* Copies the lower triangle's conjugate into the upper one, a tile at a time. */
static void make_hermitian(const sb_matrix *a) {
    for (int64_t left = 0; left < a->columns; left += LINE)
        for (int64_t i = left; i < a->rows; i++)
            for (int64_t j = left; j < sb_min(left + LINE, i + 1); j++) {
                const number lower = entry(column_at(a, i, j), 0);
                set_entry(column_at(a, j, i), 0, (number){lower.re, i == j ? 0 : -lower.im});
            }
}

void SB_KERNEL(sb_tridiagonalize)(const sb_matrix_job *job) {
    const sb_matrix *a = &job->operands[1];
    real *diagonal = job->operands[2].re, *off_diagonal = job->operands[3].re;
    const column taus = spare_column(job, a, 2);
    tridiagonal_step step = {.a = a};
    make_hermitian(a);
    for (int64_t k = 0; k < a->rows; k++) {
        step.first = k;
        update_symmetric_column(&step, k);
        diagonal[k] = column_at(a, k, k).re[0];
        const int64_t count = a->rows - ++step.first;
        if (!count)
            break;
        step.next_v = column_at(a, 0, k);
        step.next_w = spare_column(job, a, (int)(k % 2));
        const column v = advanced(step.next_v, k + 1), w = advanced(step.next_w, k + 1);
        const reflector made = make_reflector(v, count);
        off_diagonal[k] = made.beta;
        set_entry(taus, k, made.tau);
        share_tasks(job, 3.0 * (double)(count * count) / LANES,
                    sb_divide_up(count, COLUMNS_PER_TASK), update_and_multiply, &step);
        for (int64_t i = 0; i < count; i++)
            set_entry(w, i, product(made.tau, entry(w, i), w.im));
        const number half_tau = {made.tau.re / 2, made.tau.im / 2};
        subtract_multiple(w, v, product(half_tau, inner_product(w, v, count), w.im), count);
        step.has_update = !is_zero(made.tau);
        step.v = step.next_v;
        step.w = step.next_w;
    }
    for (int64_t k = 0; k < a->rows; k++) {
        clear(column_at(a, 0, k), k + 1);
        if (k + 1 < a->rows)
            set_entry(column_at(a, k + 1, k), 0, entry(taus, k));
    }
}

/* ---- Bidiagonal form ---- */

typedef struct bidiagonal_step {
    const sb_matrix *a;
    int64_t k;        /* the column that has been reduced last */
    number left_tau;  /* of the reflector in that column */
    number right_tau; /* A -= y * right_tau * u^H is still to be done, unless this is 0 */
    column u;         /* entry i belongs to column i + 1; NULL in the first step */
    column y, leaf;   /* indexed by the matrix's rows */
    int64_t rows_per_task;
} bidiagonal_step;

static void update_from_right(const bidiagonal_step *step, int64_t j) {
    if (!step->u.re || is_zero(step->right_tau))
        return;
    const number factor = product(step->right_tau, conjugate(entry(step->u, j - 1)), step->u.im);
    subtract_multiple(column_at(step->a, step->k, j), advanced(step->y, step->k), factor,
                      step->a->rows - step->k);
}

static void update_and_reflect(const void *context, int64_t task, int worker) {
    (void)worker;
    const bidiagonal_step *step = context;
    const sb_matrix *a = step->a;
    const int64_t k = step->k, begin = k + 1 + task * COLUMNS_PER_TASK;
    for (int64_t j = begin; j < sb_min(begin + COLUMNS_PER_TASK, a->columns); j++) {
        update_from_right(step, j);
        reflect(column_at(a, k, j), column_at(a, k, k), conjugate(step->left_tau), a->rows - k);
    }
}

/* Some rows of y = A * u. Each leaf of columns gives minus its share, which y then loses. */
static void multiply_rows(const void *context, int64_t task, int worker) {
    (void)worker;
    const bidiagonal_step *step = context;
    const sb_matrix *a = step->a;
    const int64_t top = step->k + 1 + task * step->rows_per_task;
    const int64_t count = sb_min(step->rows_per_task, a->rows - top);
    const column y = advanced(step->y, top), leaf = advanced(step->leaf, top);
    clear(y, count);
    for (int64_t first = step->k + 1; first < a->columns; first += SB_LEAF) {
        clear(leaf, count);
        for (int64_t j = first; j < sb_min(first + SB_LEAF, a->columns); j++)
            subtract_multiple(leaf, column_at(a, top, j), entry(step->u, j - 1), count);
        subtract_multiple(y, leaf, (number){1, 0}, count);
    }
}

void SB_KERNEL(sb_bidiagonalize)(const sb_matrix_job *job) {
    const sb_matrix *a = &job->operands[1], *right = &job->operands[2];
    real *diagonal = job->operands[3].re, *off_diagonal = job->operands[4].re;
    const column right_taus = spare_column(job, a, 2);
    bidiagonal_step step = {.a = a, .y = spare_column(job, a, 0), .leaf = spare_column(job, a, 1)};
    for (int64_t k = 0; k < a->columns; k++) {
        const int64_t rows = a->rows - k, columns = a->columns - k - 1;
        const double cycles = (double)(rows * columns) / LANES;
        step.k = k;
        update_from_right(&step, k);
        const reflector left = make_reflector(column_at(a, k, k), rows);
        diagonal[k] = left.beta;
        step.left_tau = left.tau;
        share_tasks(job, 4 * cycles, sb_divide_up(columns, COLUMNS_PER_TASK), update_and_reflect,
                    &step);
        clear(column_at(a, 0, k), k);
        set_entry(column_at(a, k, k), 0, left.tau);
        if (!columns)
            break;
        step.u = column_at(right, 0, k);
        clear(step.u, k);
        for (int64_t j = k + 1; j < a->columns; j++)
            set_entry(step.u, j - 1, conjugate(entry(column_at(a, k, j), 0)));
        const reflector made = make_reflector(advanced(step.u, k), columns);
        off_diagonal[k] = made.beta;
        step.right_tau = made.tau;
        set_entry(right_taus, k, made.tau);
        const int workers = sb_useful_workers(job->threads, 2 * cycles);
        step.rows_per_task = sb_round_up(sb_divide_up(rows - 1, workers), LINE);
        share_tasks(job, 2 * cycles, sb_divide_up(rows - 1, step.rows_per_task), multiply_rows,
                    &step);
    }
    for (int64_t k = 0; k < right->columns; k++)
        set_entry(column_at(right, k, k), 0, entry(right_taus, k));
}

#endif
