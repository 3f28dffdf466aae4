#include "core/reference_rows.h"
#include "kernels/elementary/elementary.h"
#include "ops/normalize/normalize.h"

static void softmax(const sb_row *row) {
    const sb_tensor *out = sb_output(row->problem);
    const sb_normalization kind = (sb_normalization)row->problem->op->variant;
    int64_t n = row->length;
    if (kind == SB_CAUSAL_SOFTMAX)
        n = sb_max(n - out->shape[out->rank - 2] + row->corner[out->rank - 2] + 1, 0);
    for (int64_t i = n; i < row->length; i++)
        sb_row_write(row, out, i, sb_number_of(row->work, 0));
    if (n == 0)
        return;
    sb_number *d = row->x, *e = row->spare;
    const sb_number largest = sb_numbers_maximum(row->x, n);
    for (int64_t i = 0; i < n; i++) {
        d[i] = sb_number_subtract(row->x[i], largest);
        e[i] = sb_number_function(SB_EXP, d[i]);
    }
    const sb_number total = sb_numbers_sum(row->work, e, n);
    const sb_number logarithm = sb_number_function(SB_LOG, total);
    const sb_number reciprocal = sb_number_divide(sb_number_of(row->work, 1), total);
    for (int64_t i = 0; i < n; i++)
        sb_row_write(row, out, i,
                     kind == SB_LOG_SOFTMAX ? sb_number_subtract(d[i], logarithm)
                                            : sb_number_multiply(e[i], reciprocal));
}

static void norm(const sb_row *row) {
    const sb_problem *problem = row->problem;
    sb_row_standardize(row, problem->op->variant == SB_LAYER_NORM, problem->scalars[0]);
    for (int64_t i = 0; i < row->length; i++) {
        sb_number y = row->x[i];
        if (problem->input_count > 1)
            y = sb_number_multiply(y, sb_row_read(row, problem->operands[1], i));
        if (problem->input_count > 2)
            y = sb_number_add(y, sb_row_read(row, problem->operands[2], i));
        sb_row_write(row, sb_output(problem), i, y);
    }
}

sb_status sb_normalize_reference(const sb_problem *problem) {
    uint32_t along;
    SB_TRY(sb_normalized_axes(problem, &along));
    return sb_for_each_row(problem, problem->operands[0], along,
                           sb_working_type(problem->operands, problem->input_count + 1),
                           problem->op->variant >= SB_LAYER_NORM ? norm : softmax, NULL);
}
