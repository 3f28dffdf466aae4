/* The Fortran interface, with 32-bit integers. The hidden lengths of the options are not read. */
#include "blas/products.h"

#include <stdio.h>
#include <string.h>

/* The program's or its BLAS's. Defining one here would displace theirs. */
extern void xerbla_(const char *name, const int *position, size_t length) __attribute__((weak));

static void report(const char *name, int position) {
    if (position && xerbla_)
        xerbla_(name, &position, strlen(name));
    else if (position)
        fprintf(stderr, "libsamebits_blas: %s: argument %d is invalid\n", name, position);
}

static bool among(const char *option, const char *letters) {
    return *option && strchr(letters, *option);
}

static bool is_form(const char *option) { return among(option, "NnTtCc"); }
static bool transposes(const char *option) { return !among(option, "Nn"); }

/* NOLINTBEGIN(bugprone-macro-parentheses): `real` is a type */
#define ROUTINES(letter, LETTER, real, dtype)                                                      \
    SB_API void letter##gemm_(const char *form_a, const char *form_b, const int *m, const int *n,  \
                              const int *k, const real *alpha, const real *a, const int *lda,      \
                              const real *b, const int *ldb, const real *beta, real *c,            \
                              const int *ldc) {                                                    \
        report(LETTER "GEMM ", !is_form(form_a) ? 1                                                \
                               : !is_form(form_b)                                                  \
                                   ? 2                                                             \
                                   : blas_gemm((blas_scales){dtype, *alpha, *beta}, *m, *n, *k,    \
                                               (blas_matrix){a, *lda, transposes(form_a)},         \
                                               (blas_matrix){b, *ldb, transposes(form_b)},         \
                                               (blas_matrix){c, *ldc, false}));                    \
    }                                                                                              \
    SB_API void letter##gemv_(const char *form, const int *m, const int *n, const real *alpha,     \
                              const real *a, const int *lda, const real *x, const int *incx,       \
                              const real *beta, real *y, const int *incy) {                        \
        report(LETTER "GEMV ",                                                                     \
               !is_form(form) ? 1                                                                  \
                              : blas_gemv((blas_scales){dtype, *alpha, *beta}, transposes(form),   \
                                          *m, *n, (blas_matrix){a, *lda, false},                   \
                                          (blas_vector){x, *incx}, (blas_vector){y, *incy}));      \
    }                                                                                              \
    SB_API void letter##syrk_(const char *half, const char *form, const int *n, const int *k,      \
                              const real *alpha, const real *a, const int *lda, const real *beta,  \
                              real *c, const int *ldc) {                                           \
        report(LETTER "SYRK ",                                                                     \
               !among(half, "UuLl") ? 1                                                            \
               : !is_form(form)                                                                    \
                   ? 2                                                                             \
                   : blas_syrk((blas_scales){dtype, *alpha, *beta}, among(half, "Uu"), *n, *k,     \
                               (blas_matrix){a, *lda, transposes(form)},                           \
                               (blas_matrix){c, *ldc, false}));                                    \
    }                                                                                              \
    SB_API real letter##dot_(const int *n, const real *x, const int *incx, const real *y,          \
                             const int *incy) {                                                    \
        real result = 0;                                                                           \
        blas_dot(dtype, *n, (blas_vector){x, *incx}, (blas_vector){y, *incy}, &result);            \
        return result;                                                                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

ROUTINES(s, "S", float, SB_F32)
ROUTINES(d, "D", double, SB_F64)
