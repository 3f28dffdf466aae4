#include "kernels/elementary/elementary.h"
#include "ops/activation_backward/activation_backward.h"

#define OF(number) sb_number_of(x.work, number)
#define PLUS sb_number_add
#define TIMES sb_number_multiply
#define ONE_LESS(y) sb_number_subtract(OF(1), y)

static sb_number slope(sb_activation activation, sb_number x) {
    const sb_number square = TIMES(x, x);
    if (activation == SB_SLOPE_OF_tanh)
        return ONE_LESS(square);
    if (activation == SB_SLOPE_OF_sigmoid)
        return TIMES(ONE_LESS(x), x);
    if (activation == SB_SLOPE_OF_silu) {
        const sb_number s = sb_number_function(SB_SIGMOID, x);
        return TIMES(s, PLUS(OF(1), TIMES(x, ONE_LESS(s))));
    }
    if (activation == SB_SLOPE_OF_gelu) {
        const sb_number erf = sb_number_function(SB_ERF, TIMES(x, OF(SB_ROOT_OF_HALF))),
                        density = TIMES(sb_number_function(SB_EXP, TIMES(OF(-0.5), square)),
                                        OF(SB_NORMAL_PEAK));
        return PLUS(TIMES(OF(0.5), PLUS(OF(1), erf)), TIMES(x, density));
    }
    const sb_number c = TIMES(OF(SB_GELU_CUBIC), square),
                    t = sb_number_function(SB_TANH, TIMES(OF(SB_GELU_SCALE), PLUS(x, TIMES(c, x)))),
                    inner = TIMES(OF(SB_GELU_SCALE), PLUS(OF(1), TIMES(OF(3), c)));
    return TIMES(OF(0.5), PLUS(PLUS(OF(1), t), TIMES(TIMES(x, ONE_LESS(TIMES(t, t))), inner)));
}

sb_status sb_activation_backward_reference(const sb_problem *problem) {
    const sb_tensor *x = problem->operands[1], grad = sb_with_rank(problem->operands[0], x->rank);
    const sb_work work = sb_working_type(problem->operands, 3);
    sb_activation activation;
    SB_TRY(sb_read_activation(problem, &activation));
    for (int64_t flat = 0, index[SB_MAX_RANK]; flat < sb_tensor_count(x); flat++) {
        sb_unravel(flat, x->rank, x->shape, index);
        sb_element_write(sb_output(problem), index,
                         TIMES(sb_element_read(&grad, index, work),
                               slope(activation, sb_element_read(x, index, work))));
    }
    return SB_OK;
}
