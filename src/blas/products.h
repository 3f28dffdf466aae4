/* BLAS's products on checked arguments, which the Fortran and the C interface share. */
#ifndef SB_BLAS_PRODUCTS_H
#define SB_BLAS_PRODUCTS_H

#include "base/base.h"

/* A matrix argument as BLAS passes it. */
typedef struct blas_matrix {
    const void *data;
    int pitch;
    bool by_rows; /* as the product sees it, so after any transposition */
} blas_matrix;

typedef struct blas_vector {
    const void *data;
    int step;
} blas_vector;

typedef struct blas_scales {
    sb_dtype dtype;
    double alpha, beta;
} blas_scales;

/* Each returns 0, or without computing, the position of the first bad argument in Fortran's form.
 * A failure of the library ends the process, since BLAS has no way to report one. */
int blas_gemm(blas_scales scales, int m, int n, int k, blas_matrix a, blas_matrix b, blas_matrix c);
int blas_syrk(blas_scales scales, bool upper, int n, int k, blas_matrix a, blas_matrix c);

/* Here a is m by n before it is transposed. */
int blas_gemv(blas_scales scales, bool transposes, int m, int n, blas_matrix a, blas_vector x,
              blas_vector y);

void blas_dot(sb_dtype dtype, int n, blas_vector x, blas_vector y, void *result);

#endif
