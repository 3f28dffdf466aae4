#include "base/host.h"
#include "core/reference_rows.h"
#include "ops/scatter_add/scatter_add.h"

typedef struct scattering {
    int axis;
    sb_number *targets, *order;
} scattering;

static void add_row(const sb_row *row) {
    const scattering *of = row->context;
    const sb_tensor *out = sb_output(row->problem);
    for (int64_t i = 0; i < row->length; i++)
        of->targets[i] = (sb_number){
            .work = SB_WORK_I64, .integer = sb_row_read_integer(row, row->problem->operands[1], i)};
    sb_numbers_order(of->order, of->targets, row->length, false);
    for (int64_t at = 0; at < row->length;) {
        const int64_t target = of->targets[of->order[at].integer].integer;
        int64_t count = 0;
        for (; at < row->length && of->targets[of->order[at].integer].integer == target; at++)
            row->spare[count++] = row->x[of->order[at].integer];
        sb_index index = sb_row_index(row, out, 0);
        index.at[of->axis] = target;
        sb_element_write(out, index.at,
                         sb_number_add(sb_element_read(out, index.at, row->work),
                                       sb_numbers_sum(row->work, row->spare, count)));
    }
}

sb_status sb_scatter_add_reference(const sb_problem *problem) {
    const sb_tensor *x = problem->operands[0], *source = problem->operands[2];
    scattering of;
    SB_TRY(sb_attr_axis(problem, &of.axis));
    if (!(of.targets = sb_allocate_numbers(2 * source->shape[of.axis])))
        return SB_ERROR_MEMORY;
    of.order = of.targets + source->shape[of.axis];
    sb_tensor_copy(sb_output(problem), x);
    const sb_status status = sb_for_each_row(problem, source, 1U << of.axis,
                                             sb_working_type(problem->operands, 3), add_row, &of);
    sb_free(of.targets);
    return status;
}
