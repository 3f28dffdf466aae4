#include "blas/products.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DIAGONAL_BLOCK = 128 };

static void require(sb_status status) {
    if (status == SB_OK)
        return;
    fprintf(stderr, "libsamebits_blas: %s\n", sb_last_error());
    abort();
}

static bool fits(blas_matrix matrix, int rows, int columns) {
    return matrix.pitch >= sb_max(matrix.by_rows ? columns : rows, 1);
}

static sb_tensor view(sb_dtype dtype, blas_matrix matrix, int64_t rows, int64_t columns) {
    return (sb_tensor){
        .data = (void *)matrix.data,
        .dtype = dtype,
        .rank = 2,
        .shape = {rows, columns},
        .strides = {matrix.by_rows ? matrix.pitch : 1, matrix.by_rows ? 1 : matrix.pitch}};
}

static char *element(const sb_tensor *x, int64_t row, int64_t column) {
    return (char *)x->data +
           (row * x->strides[0] + column * x->strides[1]) * (int64_t)sb_dtype_size(x->dtype);
}

/* With a negative step, BLAS starts from the far end. */
static sb_tensor column_of(sb_dtype dtype, blas_vector vector, int length) {
    sb_tensor x = view(dtype, (blas_matrix){vector.data, vector.step, true}, length, 1);
    if (vector.step < 0 && length)
        x.data = element(&x, 1 - length, 0);
    return x;
}

static sb_tensor transposed(sb_tensor x) {
    const sb_tensor given = x;
    for (int axis = 0; axis < 2; axis++) {
        x.shape[axis] = given.shape[!axis];
        x.strides[axis] = given.strides[!axis];
    }
    return x;
}

static sb_tensor part(sb_tensor x, int64_t row, int64_t rows, int64_t column, int64_t columns) {
    x.data = columns ? element(&x, row, column) : NULL;
    x.shape[0] = rows;
    x.shape[1] = columns;
    return x;
}

static sb_status call(const char *name, const sb_tensor *const *operands, int operand_count,
                      const sb_attr *attrs, int attr_count) {
    sb_options options = SB_OPTIONS_INIT;
    options.device = SB_CPU;
    return sb_call(name, operands, operand_count, attrs, attr_count, &options, NULL);
}

static sb_status contract(blas_scales scales, const sb_tensor *a, const sb_tensor *b,
                          const sb_tensor *c, const sb_tensor *out) {
    const sb_attr attrs[] = {sb_attr_text("spec", "mk,kn->mn"),
                             sb_attr_scalar("alpha", scales.alpha),
                             sb_attr_scalar("beta", scales.beta)};
    return call("contract", (const sb_tensor *[]){a, b, c, out}, 4, attrs, SB_COUNT(attrs));
}

/* c = alpha * a * b + beta * c. A factor of 0 keeps its operands from being read. */
static void multiply(blas_scales scales, sb_tensor a, sb_tensor b, sb_tensor c) {
    if (scales.alpha == 0 || !a.shape[1]) {
        if (scales.beta == 1)
            return;
        scales.alpha = 0;
        a.shape[1] = b.shape[0] = 0;
    }
    const sb_status status = contract(scales, &a, &b, &c, &c);
    if (status != SB_ERROR_INVALID) {
        require(status);
        return;
    }
    /* LAPACK passes parts of one matrix, which the library cannot always tell from an overlap. */
    sb_tensor aside;
    require(sb_tensor_init(&aside, NULL, c.dtype, 2, c.shape));
    require(sb_device_alloc(SB_CPU, sb_tensor_bytes(&aside), &aside.data));
    require(contract(scales, &a, &b, &c, &aside));
    require(call("cast", (const sb_tensor *[]){&aside, &c}, 2, NULL, 0));
    sb_device_free(SB_CPU, aside.data);
}

/* `positions` has 0 for an argument that is good. */
static int first_bad(const int *positions, int count) {
    for (int i = 0; i < count; i++)
        if (positions[i])
            return positions[i];
    return 0;
}

int blas_gemm(blas_scales scales, int m, int n, int k, blas_matrix a, blas_matrix b,
              blas_matrix c) {
    const int positions[] = {3 * (m < 0),        4 * (n < 0),         5 * (k < 0),
                             8 * !fits(a, m, k), 10 * !fits(b, k, n), 13 * !fits(c, m, n)};
    const int bad = first_bad(positions, SB_COUNT(positions));
    if (!bad && m && n)
        multiply(scales, view(scales.dtype, a, m, k), view(scales.dtype, b, k, n),
                 view(scales.dtype, c, m, n));
    return bad;
}

int blas_gemv(blas_scales scales, bool transposes, int m, int n, blas_matrix a, blas_vector x,
              blas_vector y) {
    const int positions[] = {2 * (m < 0), 3 * (n < 0), 6 * !fits(a, m, n), 8 * !x.step,
                             11 * !y.step};
    const int bad = first_bad(positions, SB_COUNT(positions));
    if (bad || !m || !n)
        return bad;
    const sb_tensor matrix = view(scales.dtype, a, m, n);
    multiply(scales, transposes ? transposed(matrix) : matrix,
             column_of(scales.dtype, x, transposes ? m : n),
             column_of(scales.dtype, y, transposes ? n : m));
    return 0;
}

void blas_dot(sb_dtype dtype, int n, blas_vector x, blas_vector y, void *result) {
    n = (int)sb_max(n, 0);
    multiply((blas_scales){dtype, 1, 0}, transposed(column_of(dtype, x, n)), column_of(dtype, y, n),
             column_of(dtype, (blas_vector){result, 1}, 1));
}

/* One of the two strides is 1 in both, and the same one. */
static void copy_upper(const sb_tensor *to, const sb_tensor *from) {
    const size_t each = sb_dtype_size(to->dtype);
    for (int64_t i = 0; i < to->shape[0]; i++) {
        if (to->strides[1] == 1)
            memcpy(element(to, i, i), element(from, i, i), (size_t)(to->shape[0] - i) * each);
        else
            memcpy(element(to, 0, i), element(from, 0, i), (size_t)(i + 1) * each);
    }
}

/* Blocks above the diagonal are plain products. One on it is computed aside, in `room`. */
static void update_upper(blas_scales scales, sb_tensor a, sb_tensor c, void *room) {
    const int64_t n = c.shape[0], k = a.shape[1], half = sb_round_up(n / 2, DIAGONAL_BLOCK);
    if (n <= DIAGONAL_BLOCK) {
        const sb_tensor aside = view(c.dtype, (blas_matrix){room, (int)n, c.strides[1] == 1}, n, n);
        copy_upper(&aside, &c);
        multiply(scales, a, transposed(a), aside);
        copy_upper(&c, &aside);
        return;
    }
    const sb_tensor top = part(a, 0, half, 0, k), bottom = part(a, half, n - half, 0, k);
    multiply(scales, top, transposed(bottom), part(c, 0, half, half, n - half));
    update_upper(scales, top, part(c, 0, half, 0, half), room);
    update_upper(scales, bottom, part(c, half, n - half, half, n - half), room);
}

int blas_syrk(blas_scales scales, bool upper, int n, int k, blas_matrix a, blas_matrix c) {
    const int positions[] = {3 * (n < 0), 4 * (k < 0), 7 * !fits(a, n, k), 10 * !fits(c, n, n)};
    const int bad = first_bad(positions, SB_COUNT(positions));
    if (bad || !n)
        return bad;
    const size_t side = (size_t)sb_min(n, DIAGONAL_BLOCK);
    void *room = calloc(side * side, sizeof(double));
    require(room ? SB_OK : sb_fail(SB_ERROR_MEMORY, "syrk is out of memory"));
    const sb_tensor whole = view(scales.dtype, c, n, n);
    update_upper(scales, view(scales.dtype, a, n, k), upper ? whole : transposed(whole), room);
    free(room);
    return 0;
}
