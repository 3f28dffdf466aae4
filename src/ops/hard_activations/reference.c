#include "core/reference.h"
#include "ops/hard_activations/hard_activations.h"

#define OF(number) sb_number_of(x.work, number)

static sb_number result_of(sb_hard_activation kind, sb_number g, sb_number x) {
    const sb_number ramp =
        sb_number_minimum(sb_number_maximum(sb_number_add(x, OF(3)), OF(0)), OF(6));
    if (kind == SB_RELU6)
        return sb_number_minimum(sb_number_maximum(x, OF(0)), OF(6));
    if (kind == SB_HARDSIGMOID)
        return sb_number_divide(ramp, OF(6));
    if (kind == SB_HARDSWISH)
        return sb_number_divide(sb_number_multiply(x, ramp), OF(6));
    if (kind == SB_HARDSIGMOID_BACKWARD)
        return x.real > -3 && x.real < 3 ? sb_number_multiply(g, OF(1.0 / 6)) : OF(0);
    if (x.real <= -3)
        return OF(0);
    return x.real < 3 ? sb_number_multiply(g, sb_number_add(sb_number_divide(x, OF(3)), OF(0.5)))
                      : g;
}

sb_status sb_hard_activation_reference(const sb_problem *problem) {
    const sb_tensor *first = problem->operands[0], *x = problem->operands[problem->input_count - 1];
    const sb_work work = sb_working_type(problem->operands, problem->input_count + 1);
    for (int64_t flat = 0, index[SB_MAX_RANK]; flat < sb_tensor_count(x); flat++) {
        sb_unravel(flat, x->rank, x->shape, index);
        sb_element_write(sb_output(problem), index,
                         result_of((sb_hard_activation)problem->op->variant,
                                   sb_element_read(first, index, work),
                                   sb_element_read(x, index, work)));
    }
    return SB_OK;
}
