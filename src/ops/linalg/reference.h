/* What the references share: matrices of real or complex entries, and the steps on them. */
#ifndef SB_OPS_LINALG_REFERENCE_H
#define SB_OPS_LINALG_REFERENCE_H

#include "core/reference_complex.h"
#include "ops/linalg/linalg.h"

/* A real entry's imaginary part is +0, and takes no part in any step. */
typedef struct sb_entry {
    sb_number re, im;
    bool is_complex;
} sb_entry;

/* Column-major. A vector is one column. */
typedef struct sb_entry_matrix {
    sb_entry *entries;
    int64_t rows, columns;
} sb_entry_matrix;

static inline sb_entry *sb_entry_at(const sb_entry_matrix *a, int64_t i, int64_t j) {
    return &a->entries[j * a->rows + i];
}

/* One matrix of a batch. The outputs start as zeros, unless the signature has the first start as
 * an input. Integers are held as f64. */
typedef struct sb_reference_job {
    const sb_problem *problem;
    sb_entry_matrix operands[SB_LINALG_OPERANDS];
    sb_entry *spare; /* as long as the longest axis */
    void *memory;    /* what an iteration needs */
} sb_reference_job;

/* A real value, rounded to the working type of `like`, and complex if that is. */
sb_entry sb_entry_like(sb_entry like, double value);

sb_entry sb_entry_conjugate(sb_entry x);
sb_entry sb_entry_multiply(sb_entry a, sb_entry b);
sb_entry sb_entry_divide(sb_entry a, sb_entry b);
sb_entry sb_entry_divide_by_real(sb_entry a, sb_number b);

/* y - x * factor, with each real product and each difference rounded. */
sb_entry sb_entry_less_product(sb_entry y, sb_entry x, sb_entry factor);

/* The sum of conj(x[i]) * y[i], for count >= 1. */
sb_entry sb_entries_inner_product(const sb_entry *x, const sb_entry *y, int64_t count);

static inline bool sb_entry_is_zero(sb_entry x) { return x.re.real == 0 && x.im.real == 0; }

typedef void sb_reference_routine(const sb_reference_job *job);
sb_reference_routine sb_reference_solve_triangular, sb_reference_cholesky, sb_reference_lu_factor,
    sb_reference_qr_factor, sb_reference_apply_reflectors, sb_reference_tridiagonalize,
    sb_reference_bidiagonalize, sb_reference_iteration, sb_reference_eig, sb_reference_cdist,
    sb_reference_cdist_backward;

#endif
