#include "runtime/problem.h"

#include "runtime/table.h"

sb_status sb_blame(const sb_op *op, sb_status status) {
    return status == SB_OK ? SB_OK : SB_FAIL(status, "%s: %s", op->info.name, sb_last_error());
}

sb_status sb_blame_operand(int operand, int input_count, sb_status status) {
    if (status == SB_OK)
        return SB_OK;
    return SB_FAIL(status, "%s %d: %s", operand < input_count ? "input" : "output",
                   operand < input_count ? operand : operand - input_count, sb_last_error());
}

static sb_status read_operands(sb_problem *problem, const sb_tensor *const *operands, int inputs,
                               int outputs) {
    const sb_op_info *info = &problem->op->info;
    if (inputs < info->min_inputs || inputs > info->max_inputs) {
        if (info->min_inputs == info->max_inputs)
            return SB_INVALID("it takes %d input%s (%s), not %d", info->min_inputs,
                              info->min_inputs == 1 ? "" : "s", info->inputs, inputs);
        return SB_INVALID("it takes %d to %d inputs (%s), not %d", info->min_inputs,
                          info->max_inputs, info->inputs, inputs);
    }
    if (!operands && inputs + outputs)
        return SB_INVALID("the list of operands is NULL");
    for (int i = 0; i < inputs + outputs; i++)
        if (!operands[i] || (unsigned)operands[i]->rank > SB_MAX_RANK)
            return sb_blame_operand(i, inputs, sb_tensor_check(operands[i]));
    problem->operands = operands;
    problem->input_count = inputs;
    problem->settings = NULL;
    return SB_OK;
}

static sb_status read_call(sb_problem *problem, const sb_tensor *const *operands, int inputs,
                           int outputs, const sb_attr *attrs, int attr_count) {
    SB_TRY(sb_blame(problem->op, read_operands(problem, operands, inputs, outputs)));
    return sb_blame(problem->op, sb_read_attrs(problem, attrs, attr_count));
}

sb_status sb_problem_read(sb_problem *problem, const char *name, const sb_tensor *const *operands,
                          int operand_count, const sb_attr *attrs, int attr_count) {
    SB_TRY(sb_find_op(name, &problem->op));
    const int outputs = problem->op->info.output_count;
    return read_call(problem, operands, (int)sb_max(operand_count, outputs) - outputs, outputs,
                     attrs, attr_count);
}

static sb_status check_dtype(const sb_op *op, sb_dtype dtype, bool may_be_any_real) {
    if (op->info.dtypes >> dtype & 1 || (may_be_any_real && !sb_is_complex(dtype)))
        return SB_OK;
    return SB_FAIL(SB_ERROR_UNSUPPORTED, "dtype %s is not supported", sb_dtype_name(dtype));
}

static sb_status check_input(const sb_op *op, const sb_tensor *input, int position) {
    SB_TRY(sb_tensor_check(input));
    SB_TRY(check_dtype(op, input->dtype, op->own_dtypes >> position & 1));
    if (input->format == SB_PACKED && !(op->packed_inputs >> position & 1))
        return SB_INVALID("packed weights can only be a factor of linear, einsum or contract, or "
                          "the table of embedding");
    return SB_OK;
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    for (int i = 0; i < problem->input_count; i++)
        SB_TRY(sb_blame_operand(i, problem->input_count,
                                check_input(problem->op, problem->operands[i], i)));
    SB_TRY(problem->op->infer(problem, outputs));
    for (int i = 0; i < problem->input_count; i++) {
        const sb_index_rule rule = sb_index_rule_of(problem, i);
        if (rule.kind != SB_NOT_INDICES && !sb_is_integer(problem->operands[i]->dtype))
            return SB_INVALID("%s must be integers, not %s", rule.name,
                              sb_dtype_name(problem->operands[i]->dtype));
    }
    for (int i = 0; problem->input_count && i < problem->op->info.output_count; i++)
        outputs[i].device = problem->operands[0]->device;
    return SB_OK;
}

static sb_status check_output(const sb_op *op, const sb_tensor *output, const sb_tensor *expected) {
    SB_TRY(sb_tensor_check(output));
    if (!sb_same_shape(output, expected))
        return SB_INVALID("its shape is %s, but the inputs give %s", sb_shape_of(output).text,
                          sb_shape_of(expected).text);
    if (output->format != expected->format)
        return SB_INVALID("it must be %s", expected->format == SB_PACKED ? "packed" : "strided");
    if (op->fixed_dtype && output->dtype != expected->dtype)
        return SB_INVALID("its dtype is %s, but must be %s", sb_dtype_name(output->dtype),
                          sb_dtype_name(expected->dtype));
    if (output->dtype != expected->dtype)
        SB_TRY(check_dtype(op, output->dtype, true));
    if (sb_is_complex(expected->dtype) && !sb_is_complex(output->dtype))
        return SB_INVALID("its dtype is %s, but the result is complex; 'real' takes the real part",
                          sb_dtype_name(output->dtype));
    if (!sb_elements_are_distinct(output))
        return SB_INVALID("its strides let elements overlap");
    return SB_OK;
}

static sb_status check(const sb_problem *problem) {
    sb_tensor expected[SB_MAX_OUTPUTS];
    SB_TRY(infer(problem, expected));
    for (int i = problem->input_count; i < sb_operand_count(problem); i++)
        SB_TRY(sb_blame_operand(
            i, problem->input_count,
            check_output(problem->op, problem->operands[i], &expected[i - problem->input_count])));
    return SB_OK;
}

sb_status sb_problem_check(const sb_problem *problem) {
    return sb_blame(problem->op, check(problem));
}

sb_status sb_infer(const char *name, const sb_tensor *const *inputs, int input_count,
                   const sb_attr *attrs, int attr_count, sb_tensor *outputs) {
    sb_problem problem;
    SB_TRY(sb_find_op(name, &problem.op));
    if (!outputs)
        return SB_INVALID("sb_infer was given NULL for its result");
    SB_TRY(read_call(&problem, inputs, input_count, 0, attrs, attr_count));
    return sb_blame(problem.op, infer(&problem, outputs));
}

sb_status sb_infer_slicing(const char *name, const sb_tensor *const *operands, int operand_count,
                           const sb_attr *attrs, int attr_count, int axis, uint32_t *input_axes) {
    sb_problem problem;
    SB_TRY(sb_problem_read(&problem, name, operands, operand_count, attrs, attr_count));
    SB_TRY(sb_problem_check(&problem));
    if (!input_axes)
        return SB_INVALID("sb_infer_slicing was given NULL for its result");
    if (axis < 0 || axis >= sb_output(&problem)->rank)
        return SB_INVALID("%s: the output %s has no axis %d", name,
                          sb_shape_of(sb_output(&problem)).text, axis);
    for (int i = 0; i < problem.input_count; i++)
        input_axes[i] = 0;
    if (problem.op->row_axes && problem.op->row_axes(&problem, axis, input_axes))
        return SB_OK;
    return SB_FAIL(SB_ERROR_UNSUPPORTED, "%s cannot be sliced along axis %d", name, axis);
}

sb_status sb_infer_steps(const char *name, const sb_tensor *const *inputs, int input_count,
                         const sb_attr *attrs, int attr_count, sb_contraction_step *steps,
                         int *step_count) {
    sb_problem problem;
    sb_tensor outputs[SB_MAX_OUTPUTS];
    SB_TRY(sb_find_op(name, &problem.op));
    if (!steps || !step_count)
        return SB_INVALID("sb_infer_steps was given NULL for its result");
    if (!problem.op->list_steps)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "%s is not a contraction", name);
    SB_TRY(read_call(&problem, inputs, input_count, 0, attrs, attr_count));
    SB_TRY(sb_blame(problem.op, infer(&problem, outputs)));
    return problem.op->list_steps(&problem, steps, step_count);
}

sb_status sb_infer_indices(const char *name, const sb_tensor *const *inputs, int input_count,
                           const sb_attr *attrs, int attr_count, int input, sb_index_kind *kind,
                           int64_t *limit) {
    sb_problem problem;
    sb_tensor outputs[SB_MAX_OUTPUTS];
    SB_TRY(sb_find_op(name, &problem.op));
    if (!kind || !limit || input < 0 || input >= input_count)
        return SB_INVALID("sb_infer_indices needs the number of an input, and room for its result");
    SB_TRY(read_call(&problem, inputs, input_count, 0, attrs, attr_count));
    SB_TRY(sb_blame(problem.op, infer(&problem, outputs)));
    const sb_index_rule rule = sb_index_rule_of(&problem, input);
    *kind = rule.kind;
    *limit = rule.limit;
    return SB_OK;
}
