/* Substitution, and the Cholesky and LU factorisations. */
#include "ops/linalg/reference.h"

#include <math.h>

void sb_reference_solve_triangular(const sb_reference_job *job) {
    const sb_entry_matrix *a = &job->operands[0], *x = &job->operands[2];
    const bool is_upper = sb_attr_integer(job->problem, "upper");
    for (int64_t j = 0; j < x->columns; j++) {
        sb_entry *side = sb_entry_at(x, 0, j);
        for (int64_t done = 0; done < a->rows; done++) {
            const int64_t k = is_upper ? a->rows - 1 - done : done;
            if (!sb_attr_integer(job->problem, "unit_diagonal"))
                side[k] = sb_entry_divide(side[k], *sb_entry_at(a, k, k));
            for (int64_t i = is_upper ? 0 : k + 1; i < (is_upper ? k : a->rows); i++)
                side[i] = sb_entry_less_product(side[i], side[k], *sb_entry_at(a, i, k));
        }
    }
}

void sb_reference_cholesky(const sb_reference_job *job) {
    const sb_entry_matrix *a = &job->operands[1];
    for (int64_t j = 0; j < a->columns; j++)
        for (int64_t i = 0; i < j; i++)
            *sb_entry_at(a, i, j) = sb_entry_like(*a->entries, 0);
    for (int64_t j = 0; j < a->columns; j++) {
        sb_entry *own = sb_entry_at(a, 0, j);
        own[j].re = sb_number_add(own[j].re, sb_entry_like(own[j], job->problem->scalars[0]).re);
        for (int64_t i = j; i < a->rows; i++)
            for (int64_t k = 0; k < j; k++)
                own[i] = sb_entry_less_product(own[i], *sb_entry_at(a, i, k),
                                               sb_entry_conjugate(*sb_entry_at(a, j, k)));
        own[j] = sb_entry_like(own[j], own[j].re.real);
        if (!(own[j].re.real > 0)) {
            job->operands[2].entries->re.real = (double)j + 1;
            return;
        }
        own[j] = sb_entry_like(own[j], sqrt(own[j].re.real));
        for (int64_t i = j + 1; i < a->rows; i++)
            own[i] = sb_entry_divide_by_real(own[i], own[j].re);
    }
}

static double pivot_size(sb_entry x) {
    x.re.real = fabs(x.re.real);
    x.im.real = fabs(x.im.real);
    return sb_number_add(x.re, x.im).real;
}

static void swap_rows(const sb_entry_matrix *a, int64_t one, int64_t other) {
    for (int64_t j = 0; j < a->columns; j++) {
        const sb_entry held = *sb_entry_at(a, one, j);
        *sb_entry_at(a, one, j) = *sb_entry_at(a, other, j);
        *sb_entry_at(a, other, j) = held;
    }
}

void sb_reference_lu_factor(const sb_reference_job *job) {
    const sb_entry_matrix *a = &job->operands[1], *pivots = &job->operands[2];
    const sb_entry_matrix *rows = &job->operands[3];
    double *info = &job->operands[4].entries->re.real;
    for (int64_t i = 0; i < a->rows; i++)
        rows->entries[i].re.real = (double)i;
    for (int64_t k = 0; k < pivots->rows; k++) {
        sb_entry *own = sb_entry_at(a, 0, k);
        int64_t pivot = k;
        for (int64_t i = k + 1; i < a->rows && !isnan(pivot_size(own[pivot])); i++)
            if (isnan(pivot_size(own[i])) || pivot_size(own[i]) > pivot_size(own[pivot]))
                pivot = i;
        pivots->entries[k].re.real = (double)pivot;
        swap_rows(a, k, pivot);
        swap_rows(rows, k, pivot);
        if (sb_entry_is_zero(own[k]) && *info == 0)
            *info = (double)k + 1;
        for (int64_t i = k + 1; i < a->rows; i++) {
            if (!sb_entry_is_zero(own[k]))
                own[i] = sb_entry_divide(own[i], own[k]);
            for (int64_t j = k + 1; j < a->columns; j++)
                *sb_entry_at(a, i, j) =
                    sb_entry_less_product(*sb_entry_at(a, i, j), own[i], *sb_entry_at(a, k, j));
        }
    }
}
