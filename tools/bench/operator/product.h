/* A problem seen as BLAS sees it: out[m, n] = a[m, k] . b[k, n]. */
#ifndef SB_BENCH_OPERATOR_PRODUCT_H
#define SB_BENCH_OPERATOR_PRODUCT_H

#include "bench/test.h"

typedef struct bench_matrix {
    void *data;
    sb_dtype dtype;
    int rows, columns;
    bool transposed; /* stored column by column */
    int pitch;
} bench_matrix;

typedef struct bench_product {
    bench_matrix a, b, out; /* `out` is never transposed */
    bool constant_b;
} bench_product;

/* Declines all but matmul and linear on two matrices, in layouts that BLAS can describe. */
sb_bench_code bench_as_product(const sb_bench_problem *problem, bench_product *product);

#endif
