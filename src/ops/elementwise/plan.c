/* Lays an elementwise formula on the shared loop over boxes. */
#include "core/kernel_table.h"
#include "ops/elementwise/elementwise.h"

SB_KERNEL_TABLE(sb_elementwise_kernel, sb_elementwise_kernels);
SB_KERNEL_TABLE(sb_complex_formula_kernel, sb_complex_formula_kernels);

typedef struct elementwise_plan {
    const sb_elementwise_kernel *kernel;
    sb_map_body *body;
    bool moves;
    int64_t plain_count; /* if one thread can join two plain arrays as they lie, else 0 */
    sb_formula formula;
    sb_map map;
} elementwise_plan;

sb_status sb_elementwise_infer(const sb_problem *problem, sb_tensor *outputs) {
    sb_formula formula;
    SB_TRY(sb_read_formula(problem, &formula));
    if (formula.selects && problem->operands[0]->dtype != SB_BOOL)
        return SB_INVALID("the condition is %s, not bool",
                          sb_dtype_name(problem->operands[0]->dtype));
    sb_dtype dtype = sb_common_dtype(problem->operands + formula.selects, formula.term_count);
    if (!sb_is_float(sb_part_dtype(dtype)) && sb_formula_needs_floats(&formula))
        dtype = SB_F64;
    const sb_unary_function first = formula.functions[0];
    if (formula.term_count == 1 && (first == SB_ABS || first == SB_REAL || first == SB_IMAG))
        dtype = sb_part_dtype(dtype);
    if (sb_formula_compares(&formula))
        dtype = SB_BOOL;
    return sb_labels_tensor(&formula.labels, &formula.labels.output, dtype, outputs);
}

bool sb_elementwise_row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    sb_formula formula;
    return sb_read_formula(problem, &formula) == SB_OK &&
           sb_labels_row_axes(&formula.labels, problem->operands, axis, axes);
}

sb_axes sb_formula_axes(const sb_problem *problem, const sb_formula *formula) {
    const sb_labels *labels = &formula->labels;
    const sb_tensor *out = sb_output(problem);
    sb_axes axes = {0};
    for (int axis = out->rank - 1; axis >= 0; axis--) {
        sb_axis along = {out->shape[axis], {out->strides[axis]}};
        for (int input = 0; input < problem->input_count; input++)
            along.strides[input + 1] = sb_label_stride(
                &labels->inputs[input], problem->operands[input], labels->output.labels[axis]);
        sb_axes_add(&axes, along);
    }
    return axes;
}

static bool joins_plain_arrays(const elementwise_plan *plan) {
    const sb_formula *formula = &plan->formula;
    bool plain = formula->term_count == 2 && !formula->selects && plan->map.grid.workers == 1 &&
                 formula->functions[0] == SB_IDENTITY && formula->functions[1] == SB_IDENTITY &&
                 !plan->map.bypass_cache;
    for (int operand = 0; operand < plan->map.operand_count; operand++)
        plain &= sb_axes_dense(&plan->map.axes, operand) &&
                 plan->map.operands[operand].dtype == plan->map.work_dtype;
    return plain;
}

sb_status sb_elementwise_plan(const sb_problem *problem, sb_planner *planner) {
    elementwise_plan *plan = sb_plan_state(planner, sizeof *plan);
    if (!plan)
        return SB_ERROR_MEMORY;
    SB_TRY(sb_read_formula(problem, &plan->formula));
    if (sb_has_complex(problem))
        SB_TRY(sb_check_complex_formula(&plan->formula));
    const sb_tensor *out = sb_output(problem);
    if (sb_formula_compares(&plan->formula) && sb_is_complex(out->dtype))
        return SB_INVALID("the output of a comparison cannot be complex");
    const sb_work work = sb_formula_work(problem, &plan->formula);

    const sb_axes axes = sb_formula_axes(problem, &plan->formula);
    uint32_t in_place = (1U << problem->input_count) - 1;
    for (const sb_axis *along = axes.axis; along < axes.axis + axes.rank; along++)
        for (int input = 0; input < problem->input_count; input++)
            if (along->length > 1 && along->strides[input + 1] != along->strides[0])
                in_place &= ~(1U << input);
    sb_dtype dtypes[SB_AXIS_OPERANDS] = {out->dtype};
    for (int input = 0; input < problem->input_count; input++)
        dtypes[input + 1] = problem->operands[input]->dtype;
    sb_map_plan(&plan->map, &axes, dtypes, problem->input_count + 1, work, planner);

    /* Ordinary stores overlap with slow arithmetic, while streaming follows it, box by box. */
    if (plan->formula.functions[0] >= SB_ELEMENTARY && !plan->map.look_ahead)
        plan->map.bypass_cache = false;
    plan->kernel = sb_elementwise_kernels[planner->settings.isa][work];
    plan->body = sb_has_complex(problem)
                     ? sb_complex_formula_kernels[planner->settings.isa][work]->evaluate
                 : plan->formula.selects ? plan->kernel->select
                                         : plan->kernel->combine;
    plan->moves = sb_formula_moves(problem, &plan->formula);
    plan->plain_count = joins_plain_arrays(plan) ? sb_tensor_count(out) : 0;
    planner->in_place[0] = in_place;
    planner->whole_scalars = work == SB_WORK_I64;
    planner->flops = plan->moves ? 0
                                 : (double)sb_tensor_count(out) *
                                       (double)sb_max(plan->formula.term_count - 1, 1);
    return SB_OK;
}

static void copy_box(const void *context, const sb_box *box) {
    (void)context;
    sb_box_copy(box, 1);
}

sb_status sb_elementwise_run(const void *state, const sb_launch *launch) {
    const elementwise_plan *plan = state;
    const bool unscaled = launch->scalars[0] == 1 && launch->scalars[1] == 1;
    if (plan->plain_count && unscaled) {
        plan->kernel->join(plan->formula.joins[0], launch->data[2], launch->data[0],
                           launch->data[1], plan->plain_count);
        return SB_OK;
    }
    const int inputs = plan->map.operand_count - 1;
    void *data[SB_AXIS_OPERANDS] = {launch->data[inputs]};
    for (int input = 0; input < inputs; input++)
        data[input + 1] = launch->data[input];
    const sb_elementwise_job job = {&plan->formula, launch->scalars, plan->moves && unscaled};
    sb_map_body *body = job.moves && !plan->formula.selects ? copy_box : plan->body;
    sb_map_run(&plan->map, data, launch->workspace, launch->threads, body, &job);
    return SB_OK;
}
