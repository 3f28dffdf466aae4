#include "core/reference.h"
#include "ops/resample/resample.h"

static int64_t integer_at(const sb_tensor *list, int64_t i) {
    return sb_element_read(list, &i, SB_WORK_I64).integer;
}

sb_status sb_resample_reference(const sb_problem *problem) {
    const sb_tensor *const *inputs = problem->operands, *out = sb_output(problem);
    const sb_work work = sb_resample_work(problem);
    int axis;
    SB_TRY(sb_attr_axis(problem, &axis));
    for (int64_t flat = 0, index[SB_MAX_RANK]; flat < sb_tensor_count(out); flat++) {
        sb_unravel(flat, out->rank, out->shape, index);
        const int64_t output = index[axis], first = integer_at(inputs[SB_RESAMPLE_STARTS], output),
                      end = integer_at(inputs[SB_RESAMPLE_STARTS], output + 1);
        sb_number sum = sb_number_of(work, 0);
        for (int64_t tap = first; tap < end; tap++) {
            index[axis] = integer_at(inputs[SB_RESAMPLE_INDICES], tap);
            sb_number term = sb_element_read(inputs[SB_RESAMPLE_X], index, work);
            if (problem->input_count > SB_RESAMPLE_WEIGHTS)
                term = sb_number_multiply(term,
                                          sb_element_read(inputs[SB_RESAMPLE_WEIGHTS], &tap, work));
            sum = tap == first ? term : sb_number_add(sum, term);
        }
        index[axis] = output;
        sb_element_write(out, index, sum);
    }
    return SB_OK;
}
