/* The eigenvalues and eigenvectors of any square matrix, through its Schur form.
 *
 * This is scalar code in f64, and its one source defines the operator `eig`, for the kernels and
 * the reference alike. */
#ifndef SB_OPS_LINALG_SCHUR_H
#define SB_OPS_LINALG_SCHUR_H

#include "base/base.h"

typedef struct sb_pair {
    double re, im;
} sb_pair;

/* A column-major complex matrix, with each part in a plane of its own. */
typedef struct sb_split_matrix {
    double *re, *im;
    int64_t rows, height;
} sb_split_matrix;

static inline sb_pair sb_pair_at(sb_split_matrix a, int64_t i, int64_t j) {
    return (sb_pair){a.re[j * a.height + i], a.im[j * a.height + i]};
}

static inline void sb_set_pair(sb_split_matrix a, int64_t i, int64_t j, sb_pair value) {
    a.re[j * a.height + i] = value.re;
    a.im[j * a.height + i] = value.im;
}

/* Every step keeps given * vectors = vectors * matrix, but for a scale. */
typedef struct sb_eigenproblem {
    sb_split_matrix given, matrix, vectors; /* `vectors` has no rows if they are not wanted */
    sb_split_matrix spare;                  /* two columns */
    bool is_complex; /* otherwise the imaginary parts are all zero, and are skipped */
    int64_t *order;
} sb_eigenproblem;

int64_t sb_eigenproblem_bytes(int64_t rows);

/* Lays a problem out in that much memory. The caller then fills in `given`. */
sb_eigenproblem sb_eigenproblem_in(void *memory, int64_t rows, bool is_complex, bool has_vectors);

/* Leaves the eigenvalues on the diagonal of `matrix`, and their places in `order`. If an entry is
 * not finite or the iteration does not converge, all results are NaN and this is false. */
bool sb_solve_eigenproblem(const sb_eigenproblem *problem);

#endif
