#include "core/reference_rows.h"
#include "ops/batch_norm/batch_norm.h"

#include <math.h>

#define OF(number) sb_number_of(row->work, (double)(number))
#define MINUS sb_number_subtract
#define TIMES sb_number_multiply
#define OVER sb_number_divide

/* NULL if it is absent. */
static const sb_tensor *operand(const sb_row *row, sb_batch_norm_role role) {
    const int position = ((const sb_batch_norm_call *)row->context)->positions[role];
    return position < 0 ? NULL : row->problem->operands[position];
}

static sb_number of_channel(const sb_row *row, sb_batch_norm_role role) {
    return sb_element_read(operand(row, role), &row->number, row->work);
}

static void write_channel(const sb_row *row, sb_batch_norm_role role, sb_number value) {
    sb_element_write(operand(row, role), &row->number, value);
}

static sb_number times_weight(const sb_row *row, sb_number factor) {
    return operand(row, SB_BN_WEIGHT) ? TIMES(factor, of_channel(row, SB_BN_WEIGHT)) : factor;
}

static void forward(const sb_row *row) {
    bool is_finite = row->length > 0;
    for (int64_t i = 0; i < row->length; i++)
        is_finite &= isfinite(row->x[i].real) != 0;
    const double eps = row->problem->scalars[0];
    const sb_row_moments found =
        sb_row_find_moments(row, true, eps, is_finite && OF(eps).real >= 0);
    const sb_number s = found.scale, n = OF(row->length), fewer = OF(sb_max(row->length - 1, 0));
    sb_number variance = OVER(TIMES(OVER(OVER(OVER(found.squares, n), s), s), n), fewer);
    if (!isfinite(variance.real))
        variance = OVER(OVER(OVER(found.squares, fewer), s), s);
    write_channel(row, SB_BN_MEAN, sb_number_add(OVER(found.mean, s), found.origin));
    write_channel(row, SB_BN_FACTOR, TIMES(found.factor, s));
    write_channel(row, SB_BN_VARIANCE, variance);
    for (int64_t i = 0; i < row->length; i++) {
        sb_number y = TIMES(MINUS(row->x[i], found.mean), times_weight(row, found.factor));
        if (operand(row, SB_BN_BIAS))
            y = sb_number_add(y, of_channel(row, SB_BN_BIAS));
        sb_row_write(row, operand(row, SB_BN_OUT), i, y);
    }
}

static void backward(const sb_row *row) {
    const sb_tensor *grad = operand(row, SB_BN_GRAD);
    const sb_number r = of_channel(row, SB_BN_FACTOR), share = OF(1 / (double)row->length);
    sb_number *d = row->x, *terms = row->spare;
    for (int64_t i = 0; i < row->length; i++) {
        d[i] = MINUS(row->x[i], of_channel(row, SB_BN_MEAN));
        terms[i] = sb_row_read(row, grad, i);
    }
    const sb_number sum = sb_numbers_sum(row->work, terms, row->length);
    for (int64_t i = 0; i < row->length; i++)
        terms[i] = TIMES(terms[i], d[i]);
    const sb_number products = sb_numbers_sum(row->work, terms, row->length);
    write_channel(row, SB_BN_WEIGHT_GRAD, TIMES(products, r));
    write_channel(row, SB_BN_BIAS_GRAD, sum);
    for (int64_t i = 0; i < row->length; i++) {
        sb_number g = sb_row_read(row, grad, i);
        if (((const sb_batch_norm_call *)row->context)->kind != SB_BATCH_NORM_FROZEN)
            g = MINUS(MINUS(g, TIMES(d[i], TIMES(TIMES(products, share), TIMES(r, r)))),
                      TIMES(sum, share));
        sb_row_write(row, operand(row, SB_BN_OUT), i, TIMES(g, times_weight(row, r)));
    }
}

sb_status sb_batch_norm_reference(const sb_problem *problem) {
    sb_batch_norm_call call = sb_read_batch_norm(problem);
    const sb_tensor *x = problem->operands[call.positions[SB_BN_X]];
    return sb_for_each_row(problem, x, sb_batch_norm_axes(x), call.work,
                           call.kind == SB_BATCH_NORM_FORWARD ? forward : backward, &call);
}
