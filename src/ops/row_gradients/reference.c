#include "core/reference_rows.h"
#include "kernels/elementary/elementary.h"
#include "ops/row_gradients/row_gradients.h"

static sb_number gradient_at(const sb_row *row, int64_t i) {
    return sb_row_read(row, row->problem->operands[SB_GRADIENT], i);
}

static sb_number sum_of_spare(const sb_row *row) {
    return sb_numbers_sum(row->work, row->spare, row->length);
}

static void of_softmax(const sb_row *row) {
    const bool is_log = row->problem->op->variant == SB_OF_LOG_SOFTMAX;
    for (int64_t i = 0; i < row->length; i++)
        row->spare[i] =
            is_log ? gradient_at(row, i) : sb_number_multiply(gradient_at(row, i), row->x[i]);
    const sb_number total = sum_of_spare(row);
    for (int64_t i = 0; i < row->length; i++) {
        const sb_number g = gradient_at(row, i), y = row->x[i];
        sb_row_write(
            row, sb_output(row->problem), i,
            is_log ? sb_number_subtract(g, sb_number_multiply(sb_number_function(SB_EXP, y), total))
                   : sb_number_multiply(y, sb_number_subtract(g, total)));
    }
}

static void of_cross_entropy(const sb_row *row) {
    const sb_tensor *const *inputs = row->problem->operands;
    const sb_tensor grad = sb_with_axis(inputs[SB_GRADIENT], inputs[SB_GRADIENT]->rank),
                    targets = sb_with_axis(inputs[SB_THIRD], inputs[SB_THIRD]->rank);
    const int64_t target = sb_row_read_integer(row, &targets, 0);
    const bool counts = target != sb_attr_integer(row->problem, "ignore_index");
    const sb_number largest = sb_numbers_maximum(row->x, row->length);
    for (int64_t i = 0; i < row->length; i++)
        row->spare[i] = sb_number_function(SB_EXP, sb_number_subtract(row->x[i], largest));
    const sb_number scale = sb_number_divide(sb_number_of(row->work, 1), sum_of_spare(row));
    for (int64_t i = 0; i < row->length; i++) {
        const sb_number error = sb_number_subtract(sb_number_multiply(row->spare[i], scale),
                                                   sb_number_of(row->work, i == target));
        sb_row_write(row, sb_output(row->problem), i,
                     counts ? sb_number_multiply(error, sb_row_read(row, &grad, 0))
                            : sb_number_of(row->work, 0));
    }
}

static sb_number weighted_at(const sb_row *row, int64_t i) {
    const sb_problem *problem = row->problem;
    return problem->input_count > SB_THIRD
               ? sb_number_multiply(gradient_at(row, i),
                                    sb_row_read(row, problem->operands[SB_THIRD], i))
               : gradient_at(row, i);
}

static void of_norm(const sb_row *row) {
    const sb_problem *problem = row->problem;
    const bool is_centred = problem->op->variant == SB_OF_LAYER_NORM;
    const sb_row_factors factors = sb_row_standardize(row, is_centred, problem->scalars[0]);
    const sb_number *n = row->x, zero = sb_number_of(row->work, 0);
    for (int64_t i = 0; i < row->length; i++)
        row->spare[i] = weighted_at(row, i);
    const sb_number shift = is_centred ? sb_row_mean(row, row->spare) : zero;
    for (int64_t i = 0; i < row->length; i++)
        row->spare[i] = sb_number_multiply(row->spare[i], n[i]);
    const sb_number slope = sb_row_mean(row, row->spare);
    for (int64_t i = 0; i < row->length; i++) {
        const sb_number inner = sb_number_subtract(sb_number_subtract(weighted_at(row, i), shift),
                                                   sb_number_multiply(n[i], slope));
        sb_row_write(row, sb_output(problem), i,
                     sb_number_multiply(sb_number_multiply(inner, factors.r), factors.s));
        sb_row_write(row, problem->operands[problem->input_count + 1], i,
                     sb_number_multiply(gradient_at(row, i), n[i]));
    }
}

sb_status sb_row_gradient_reference(const sb_problem *problem) {
    static void (*const formulas[])(const sb_row *) = {of_softmax, of_softmax, of_cross_entropy,
                                                       of_norm, of_norm};
    const sb_tensor *x = problem->operands[SB_VALUES];
    return sb_for_each_row(
        problem, x, 1U << (x->rank - 1),
        sb_working_type(problem->operands, problem->input_count + problem->op->info.output_count),
        formulas[problem->op->variant], NULL);
}
