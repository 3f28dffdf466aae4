#include "core/reference_rows.h"
#include "ops/reduce/reduce.h"

static sb_number term(const void *context, int64_t i) { return ((const sb_number *)context)[i]; }

static sb_number square(const void *context, int64_t i) {
    return sb_number_multiply(term(context, i), term(context, i));
}

static sb_number reduce(sb_reduction reduction, sb_work work, const sb_number *x, int64_t count) {
    switch (reduction) {
    case SB_SUM: return sb_numbers_sum(work, x, count);
    case SB_MEAN:
        return sb_number_divide(sb_numbers_sum(work, x, count), sb_number_of(work, (double)count));
    case SB_PROD:
        return count ? sb_number_tree(sb_number_multiply, term, x, 0, count)
                     : sb_number_of(work, 1);
    case SB_SUM_OF_SQUARES: return sb_number_sum(work, square, x, count);
    case SB_MAX: return sb_numbers_maximum(x, count);
    case SB_MIN: return sb_number_tree(sb_number_minimum, term, x, 0, count);
    default:
        return (sb_number){.work = SB_WORK_I64,
                           .integer = sb_numbers_first_extreme(x, count, reduction == SB_ARGMAX)};
    }
}

static void reduce_row(const sb_row *row) {
    const sb_tensor *out = sb_output(row->problem);
    int64_t index[SB_MAX_RANK];
    sb_unravel(row->number, out->rank, out->shape, index);
    sb_element_write(
        out, index,
        reduce((sb_reduction)row->problem->op->variant, row->work, row->x, row->length));
}

static sb_status reduce_reals(const sb_problem *problem) {
    uint32_t reduced;
    SB_TRY(sb_reduced_axes(problem, &reduced));
    return sb_for_each_row(problem, problem->operands[0], reduced, sb_reduce_work(problem),
                           reduce_row, NULL);
}

sb_status sb_reduce_reference(const sb_problem *problem) {
    if (!sb_has_complex(problem))
        return reduce_reals(problem);
    for (int part = 0; part < 2; part++) {
        const sb_tensor x = sb_complex_part(problem->operands[0], part),
                        out = sb_complex_part(sb_output(problem), part);
        sb_problem of_part = *problem;
        of_part.operands = (const sb_tensor *[]){&x, &out};
        SB_TRY(reduce_reals(&of_part));
    }
    return SB_OK;
}
