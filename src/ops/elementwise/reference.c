#include "core/reference.h"
#include "ops/elementwise/elementwise.h"

#include <math.h>
#include <string.h>

static double floor_of(double x) {
    if (x == 0 || !(x > -0x1p52 && x < 0x1p52))
        return x;
    const double toward_zero = (double)(int64_t)x;
    return toward_zero > x ? toward_zero - 1 : toward_zero;
}

static sb_number unary(sb_unary_function function, sb_number x) {
    const sb_number zero = sb_number_of(x.work, 0);
    const sb_number negated = sb_number_multiply(sb_number_of(x.work, -1), x);
    const bool whole = x.work == SB_WORK_I64;
    switch (function) {
    case SB_NEG: return negated;
    case SB_ABS: return (whole ? x.integer < 0 : signbit(x.real)) ? negated : x;
    case SB_RELU: return sb_number_maximum(x, zero);
    case SB_FLOOR: return whole ? x : sb_number_of(x.work, floor_of(x.real));
    case SB_CEIL: return whole ? x : sb_number_of(x.work, -floor_of(-x.real));
    case SB_SQRT: return sb_number_of(x.work, sqrt(x.real));
    case SB_RCP: return sb_number_divide(sb_number_of(x.work, 1), x);
    case SB_RSQRT: return unary(SB_RCP, unary(SB_SQRT, x));
    case SB_IDENTITY: return x;
    default: return sb_number_function((sb_function)(function - SB_ELEMENTARY), x);
    }
}

static sb_number binary(sb_binary_function function, sb_number a, sb_number b) {
    const bool equal = sb_number_equal(a, b);
    switch (function) {
    case SB_SUB: return sb_number_subtract(a, b);
    case SB_MUL: return sb_number_multiply(a, b);
    case SB_DIV: return sb_number_divide(a, b);
    case SB_POW: return sb_number_pow(a, b);
    case SB_MAXIMUM: return sb_number_maximum(a, b);
    case SB_MINIMUM: return sb_number_minimum(a, b);
    case SB_EQUAL: return sb_number_of(a.work, equal);
    case SB_NOT_EQUAL: return sb_number_of(a.work, !equal);
    case SB_LESS: return sb_number_of(a.work, sb_number_less(a, b));
    case SB_LESS_EQUAL: return sb_number_of(a.work, sb_number_less(a, b) || equal);
    case SB_GREATER: return sb_number_of(a.work, sb_number_less(b, a));
    case SB_GREATER_EQUAL: return sb_number_of(a.work, sb_number_less(b, a) || equal);
    default: return sb_number_add(a, b);
    }
}

sb_status sb_elementwise_reference(const sb_problem *problem) {
    sb_formula formula;
    SB_TRY(sb_read_formula(problem, &formula));
    const sb_tensor *const *inputs = problem->operands, *out = sb_output(problem);
    const sb_work work = sb_formula_work(problem, &formula);
    const bool moves =
        sb_formula_moves(problem, &formula) && problem->scalars[0] == 1 && problem->scalars[1] == 1;

    for (int64_t flat = 0; flat < sb_tensor_count(out); flat++) {
        int64_t position[SB_LABEL_COUNT], at[SB_MAX_RANK], from[SB_MAX_TERMS][SB_MAX_RANK];
        sb_label_positions(&formula.labels, &formula.labels.output, flat, position);
        sb_term_index(&formula.labels.output, position, at);
        for (int input = 0; input < problem->input_count; input++)
            sb_term_index(&formula.labels.inputs[input], position, from[input]);

        int first = 0, end = formula.term_count; /* the terms that count */
        if (formula.selects) {
            first = sb_element_read(inputs[0], from[0], SB_WORK_I64).integer ? 0 : 1;
            end = first + 1;
        }
        if (moves) {
            const int input = formula.selects + first;
            memmove(sb_element_at(out, at), sb_element_at(inputs[input], from[input]),
                    sb_dtype_size(out->dtype));
            continue;
        }
        if (sb_has_complex(problem)) {
            sb_complex terms[SB_MAX_TERMS];
            for (int term = first, input = formula.selects + first; term < end; term++, input++)
                terms[term] = sb_complex_read(inputs[input], from[input], work);
            sb_complex_write(out, at,
                             sb_complex_formula(&formula, terms, problem->scalars, first, end));
            continue;
        }
        sb_number result = {0};
        for (int term = first; term < end; term++) {
            const int input = formula.selects + term;
            const sb_number x = sb_element_read(inputs[input], from[input], work);
            const sb_number value = sb_number_multiply(sb_number_of(work, problem->scalars[term]),
                                                       unary(formula.functions[term], x));
            result = term == first ? value : binary(formula.joins[term - 1], result, value);
        }
        sb_element_write(out, at, result);
    }
    return SB_OK;
}
