#include "bench/operator/product.h"

#include <limits.h>
#include <string.h>

static bool as_matrix(const sb_tensor *tensor, int row_axis, bench_matrix *matrix) {
    if (tensor->rank != 2 || sb_tensor_count(tensor) == 0)
        return false;
    for (int inner = 1; inner >= 0; inner--) {
        const int64_t length = tensor->shape[inner], lines = tensor->shape[!inner];
        const int64_t pitch = lines == 1 ? length : tensor->strides[!inner];
        if ((length == 1 || tensor->strides[inner] == 1) && pitch >= length &&
            sb_max(pitch, lines) <= INT_MAX) {
            *matrix = (bench_matrix){tensor->data,
                                     tensor->dtype,
                                     (int)tensor->shape[row_axis],
                                     (int)tensor->shape[!row_axis],
                                     inner == row_axis,
                                     (int)pitch};
            return true;
        }
    }
    return false;
}

sb_bench_code bench_as_product(const sb_bench_problem *problem, bench_product *product) {
    const bool linear = !strcmp(problem->op, "linear");
    if ((!linear && strcmp(problem->op, "matmul") != 0) || problem->input_count != 2)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                          "it serves only matmul, and linear without a bias");
    product->constant_b = problem->packed >> 1 & 1;
    if (!as_matrix(&problem->operands[0], 0, &product->a) ||
        !as_matrix(&problem->operands[1], linear, &product->b) ||
        !as_matrix(&problem->operands[2], 0, &product->out) || product->out.transposed)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                          "it serves only single matrices with a unit stride");
    return SB_BENCH_OK;
}
