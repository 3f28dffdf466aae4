/* Substitution, and the Cholesky and LU factorisations. All are left-looking: a column takes every
 * earlier column's update while it is in the cache, in the order of the definition. */
#include "ops/linalg/columns.h"

#ifndef SB_IN_I64

/* Takes `count` solved rows, `step` apart, from `row`, which stays in registers meanwhile. */
static void subtract_solved_rows(real *row, const real *solved, const real *factors, int64_t step,
                                 int64_t count) {
    vec rest[PANEL_VECTORS];
    SB_UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++)
        rest[v] = vec_load(row + v * LANES);
    for (int64_t k = 0; k != count * step; k += step) {
        SB_UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            rest[v] -= vec_load(solved + k * PANEL_HEIGHT + v * LANES) * factors[k];
    }
    SB_UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++)
        vec_store(row + v * LANES, rest[v]);
}

/* Both operands are transposed, so a panel holds a few right-hand sides, one in each lane. */
static void solve_panel(const void *context, int64_t panel, int worker) {
    (void)worker;
    const sb_matrix_job *job = context;
    const sb_matrix *a = &job->operands[0], *x = &job->operands[2];
    const bool is_upper = job->flags[0], has_unit_diagonal = job->flags[1];
    const int64_t first = is_upper ? a->rows - 1 : 0, step = is_upper ? -1 : 1;
    const int64_t sides = sb_min(PANEL_HEIGHT, x->rows - panel * PANEL_HEIGHT);
    for (int64_t done = 0, i = first; done < a->rows; done++, i += step) {
        const column row = panel_at(x, panel, i), factors = column_at(a, 0, i);
        if (row.im)
            for (int64_t k = first; k != i; k += step)
                subtract_multiple(row, panel_at(x, panel, k), entry(factors, k), sides);
        else
            subtract_solved_rows(row.re, panel_at(x, panel, first).re, factors.re + first, step,
                                 done);
        if (!has_unit_diagonal)
            divide(row, entry(factors, i), sides);
    }
}

void SB_KERNEL(sb_solve_triangular)(const sb_matrix_job *job) {
    const sb_matrix *x = &job->operands[2];
    const double cycles = (double)(x->rows * x->columns) * (double)x->columns / LANES;
    share_tasks(job, cycles, panel_count(x), solve_panel, job);
}

void SB_KERNEL(sb_cholesky)(const sb_matrix_job *job) {
    const sb_matrix *a = &job->operands[1];
    int32_t *info = job->operands[2].re;
    *info = 0;
    for (int64_t j = 0; j < a->columns; j++) {
        const column own = column_at(a, j, j);
        clear(column_at(a, 0, j), j);
        if (*info)
            continue;
        own.re[0] += (real)job->scalar;
        for (int64_t k = 0; k < j; k++) {
            const column earlier = column_at(a, j, k);
            subtract_multiple(own, earlier, conjugate(entry(earlier, 0)), a->rows - j);
        }
        const real pivot = own.re[0];
        set_entry(own, 0, (number){pivot > 0 ? square_root(pivot) : pivot, 0});
        if (pivot > 0)
            divide_by_real(advanced(own, 1), own.re[0], a->rows - j - 1);
        else
            *info = (int32_t)j + 1;
    }
}

/* The first NaN, or else the first entry with the largest |re| + |im|. */
static int64_t find_pivot(column x, int64_t count) {
    int64_t best = 0;
    real largest = -1;
    for (int64_t i = 0; i < count; i++) {
        const real size = (real)fabs(x.re[i]) + (x.im ? (real)fabs(x.im[i]) : 0);
        if (size <= largest)
            continue;
        if (real_is_nan(size))
            return i;
        largest = size;
        best = i;
    }
    return best;
}

void SB_KERNEL(sb_lu_factor)(const sb_matrix_job *job) {
    const sb_matrix *a = &job->operands[1];
    int32_t *pivots = job->operands[2].re, *rows = job->operands[3].re, *info = job->operands[4].re;
    *info = 0;
    for (int64_t i = 0; i < a->rows; i++)
        rows[i] = (int32_t)i;
    for (int64_t j = 0; j < a->columns; j++) {
        const column own = column_at(a, 0, j);
        for (int64_t k = 0; k < sb_min(j, a->rows); k++)
            subtract_multiple(advanced(own, k + 1), column_at(a, k + 1, k), entry(own, k),
                              a->rows - k - 1);
        if (j >= a->rows)
            continue;
        const int64_t pivot = j + find_pivot(advanced(own, j), a->rows - j);
        const int32_t displaced = rows[j];
        pivots[j] = (int32_t)pivot;
        rows[j] = rows[pivot];
        rows[pivot] = displaced;
        for (int64_t k = 0; pivot != j && k < a->columns; k++) {
            const column each = column_at(a, 0, k);
            const number upper = entry(each, j);
            set_entry(each, j, entry(each, pivot));
            set_entry(each, pivot, upper);
        }
        if (!is_zero(entry(own, j)))
            divide(advanced(own, j + 1), entry(own, j), a->rows - j - 1);
        else if (!*info)
            *info = (int32_t)j + 1;
    }
}

#endif
