#include "core/reference.h"
#include "ops/adam_step/adam_step.h"

#include <math.h>

#define OF(coefficient) sb_number_of(work, coefficients[SB_ADAM_##coefficient])
#define PLUS sb_number_add
#define TIMES sb_number_multiply
#define ROUNDED(x) rounded(param->dtype, x)

static sb_number rounded(sb_dtype dtype, sb_number x) {
    double storage;
    const int64_t index[] = {0};
    const sb_tensor element = {
        .data = &storage, .dtype = dtype, .rank = 1, .shape = {1}, .strides = {1}};
    sb_element_write(&element, index, x);
    return sb_element_read(&element, index, x.work);
}

sb_status sb_adam_step_reference(const sb_problem *problem) {
    const sb_tensor *const *operands = problem->operands, *param = operands[SB_ADAM_PARAM];
    const sb_work work = sb_working_type(operands, 1);
    double coefficients[SB_ADAM_COEFFICIENT_COUNT];
    for (int64_t i = 0; i < SB_ADAM_COEFFICIENT_COUNT; i++)
        coefficients[i] = sb_element_read(operands[SB_ADAM_COEFFICIENTS], &i, SB_WORK_F64).real;
    const double rate = coefficients[SB_ADAM_MEAN_RATE];

    for (int64_t flat = 0, index[SB_MAX_RANK]; flat < sb_tensor_count(param); flat++) {
        sb_unravel(flat, param->rank, param->shape, index);
        sb_number p = sb_element_read(param, index, work),
                  g = sb_element_read(operands[SB_ADAM_GRAD], index, work),
                  m = sb_element_read(operands[SB_ADAM_MEAN], index, work),
                  v = sb_element_read(operands[SB_ADAM_SQUARE], index, work);
        if (sb_attr_integer(problem, "maximize"))
            g = TIMES(sb_number_of(work, -1), g);
        if (coefficients[SB_ADAM_DECAY] != 0)
            g = ROUNDED(PLUS(g, TIMES(OF(DECAY), p)));
        const sb_number gap = sb_number_subtract(g, m);
        m = ROUNDED(fabs(rate) < 0.5 ? PLUS(TIMES(gap, OF(MEAN_RATE)), m)
                                     : PLUS(TIMES(gap, sb_number_of(work, rate - 1)), g));
        v = ROUNDED(PLUS(TIMES(TIMES(OF(SQUARE_RATE), g), g), ROUNDED(TIMES(v, OF(SQUARE_KEEP)))));
        const sb_number root = ROUNDED(sb_number_of(work, sqrt(v.real))),
                        divisor =
                            ROUNDED(PLUS(ROUNDED(sb_number_divide(root, OF(CORRECTION))), OF(EPS)));
        p = PLUS(sb_number_divide(TIMES(OF(STEP_SIZE), m), divisor), ROUNDED(TIMES(p, OF(SHRINK))));
        sb_element_write(operands[SB_ADAM_NEW_PARAM], index, p);
        sb_element_write(operands[SB_ADAM_NEW_MEAN], index, m);
        sb_element_write(operands[SB_ADAM_NEW_SQUARE], index, v);
    }
    return SB_OK;
}
