#include "base/host.h"
#include "core/reference_rows.h"
#include "kernels/elementary/elementary.h"
#include "ops/cross_entropy/cross_entropy.h"

typedef struct terms {
    sb_loss loss;
    sb_number *losses, *weights;
} terms;

static void one_loss(const sb_row *row) {
    const terms *of = row->context;
    const sb_tensor targets = sb_with_axis(row->problem->operands[1], of->loss.axis);
    const int64_t target = sb_element_read(&targets, row->corner, SB_WORK_I64).integer;
    sb_number loss = sb_number_of(row->work, 0), weight = loss;
    if (target != of->loss.ignored) {
        const sb_number largest = sb_numbers_maximum(row->x, row->length);
        for (int64_t i = 0; i < row->length; i++)
            row->spare[i] = sb_number_function(SB_EXP, sb_number_subtract(row->x[i], largest));
        const sb_number total = sb_numbers_sum(row->work, row->spare, row->length);
        weight = of->loss.weight ? sb_element_read(of->loss.weight, &target, row->work)
                                 : sb_number_of(row->work, 1);
        loss = sb_number_multiply(sb_number_subtract(sb_number_function(SB_LOG, total),
                                                     sb_number_subtract(row->x[target], largest)),
                                  weight);
    }
    of->losses[row->number] = loss;
    of->weights[row->number] = weight;
}

static void write_result(const terms *of, int64_t count, sb_work work, const sb_tensor *out) {
    int64_t index[SB_MAX_RANK] = {0};
    const sb_number total = sb_numbers_sum(work, of->losses, count);
    if (of->loss.reduction == SB_LOSS_SUM)
        sb_element_write(out, index, total);
    if (of->loss.reduction == SB_LOSS_MEAN)
        sb_element_write(out, index,
                         sb_number_divide(total, sb_numbers_sum(work, of->weights, count)));
    for (int64_t row = 0; of->loss.reduction == SB_LOSS_NONE && row < count; row++) {
        sb_unravel(row, out->rank, out->shape, index);
        sb_element_write(out, index, of->losses[row]);
    }
}

sb_status sb_cross_entropy_reference(const sb_problem *problem) {
    const sb_work work = sb_working_type(problem->operands, problem->input_count + 1);
    const int64_t count = sb_tensor_count(problem->operands[1]);
    terms of;
    SB_TRY(sb_read_loss(problem, &of.loss));
    if (!(of.losses = sb_allocate_numbers(2 * count)))
        return SB_ERROR_MEMORY;
    of.weights = of.losses + count;
    const sb_status status =
        sb_for_each_row(problem, problem->operands[0], 1U << of.loss.axis, work, one_loss, &of);
    if (status == SB_OK)
        write_result(&of, count, work, sb_output(problem));
    sb_free(of.losses);
    return status;
}
