/* The C interface, as any cblas.h with 32-bit integers declares it. */
#include "blas/products.h"

#include <stdio.h>

enum { ROW_MAJOR = 101, COLUMN_MAJOR = 102 };
enum { AS_IS = 111, TRANSPOSED = 112, CONJUGATED = 113 };
enum { UPPER = 121, LOWER = 122 };

/* The program's or its BLAS's. Netlib's handler renumbers the argument unless the flag is 0. */
extern void cblas_xerbla(int position, const char *name, const char *format, ...)
    __attribute__((weak));
extern int RowMajorStrg __attribute__((weak));

/* MKL's cblas_xerbla takes the name first, so it would follow our position as a pointer. This
 * function is defined wherever that one is, and nowhere else. */
extern void cblas_xerbla_malloc_error(void) __attribute__((weak));

static bool is_layout(int layout) { return layout == ROW_MAJOR || layout == COLUMN_MAJOR; }
static bool is_form(int form) { return form >= AS_IS && form <= CONJUGATED; }

static blas_matrix matrix(int layout, int form, const void *data, int pitch) {
    return (blas_matrix){data, pitch, (layout == ROW_MAJOR) == (form == AS_IS)};
}

/* The layout comes before the arguments of Fortran's form. */
static int shifted(int position) { return position ? position + 1 : 0; }

static void report(const char *name, int position) {
    if (position && &RowMajorStrg)
        RowMajorStrg = 0;
    if (position && cblas_xerbla && !cblas_xerbla_malloc_error)
        cblas_xerbla(position, name, "");
    else if (position)
        fprintf(stderr, "libsamebits_blas: %s: argument %d is invalid\n", name, position);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `real` is a type */
#define ROUTINES(letter, real, dtype)                                                              \
    SB_API void cblas_##letter##gemm(int layout, int form_a, int form_b, int m, int n, int k,      \
                                     real alpha, const real *a, int lda, const real *b, int ldb,   \
                                     real beta, real *c, int ldc) {                                \
        report(__func__, !is_layout(layout) ? 1                                                    \
                         : !is_form(form_a) ? 2                                                    \
                         : !is_form(form_b)                                                        \
                             ? 3                                                                   \
                             : shifted(blas_gemm((blas_scales){dtype, alpha, beta}, m, n, k,       \
                                                 matrix(layout, form_a, a, lda),                   \
                                                 matrix(layout, form_b, b, ldb),                   \
                                                 matrix(layout, AS_IS, c, ldc))));                 \
    }                                                                                              \
    SB_API void cblas_##letter##gemv(int layout, int form, int m, int n, real alpha,               \
                                     const real *a, int lda, const real *x, int incx, real beta,   \
                                     real *y, int incy) {                                          \
        report(__func__,                                                                           \
               !is_layout(layout) ? 1                                                              \
               : !is_form(form)                                                                    \
                   ? 2                                                                             \
                   : shifted(blas_gemv((blas_scales){dtype, alpha, beta}, form != AS_IS, m, n,     \
                                       matrix(layout, AS_IS, a, lda), (blas_vector){x, incx},      \
                                       (blas_vector){y, incy})));                                  \
    }                                                                                              \
    SB_API void cblas_##letter##syrk(int layout, int half, int form, int n, int k, real alpha,     \
                                     const real *a, int lda, real beta, real *c, int ldc) {        \
        report(__func__, !is_layout(layout)               ? 1                                      \
                         : half != UPPER && half != LOWER ? 2                                      \
                         : !is_form(form)                                                          \
                             ? 3                                                                   \
                             : shifted(blas_syrk((blas_scales){dtype, alpha, beta}, half == UPPER, \
                                                 n, k, matrix(layout, form, a, lda),               \
                                                 matrix(layout, AS_IS, c, ldc))));                 \
    }                                                                                              \
    SB_API real cblas_##letter##dot(int n, const real *x, int incx, const real *y, int incy) {     \
        real result = 0;                                                                           \
        blas_dot(dtype, n, (blas_vector){x, incx}, (blas_vector){y, incy}, &result);               \
        return result;                                                                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

ROUTINES(s, float, SB_F32)
ROUTINES(d, double, SB_F64)
