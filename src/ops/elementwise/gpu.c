#include "gpu/kernels/kernels.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/gpu_arguments.h"

extern sb_gpu_program sb_program_elementwise;

static bool is_unscaled(const sb_gpu_launch *launch) {
    return launch->values.scalars[0] == 1 && launch->values.scalars[1] == 1;
}

/* Returns the number of blocks. */
static int64_t lay_tiles(formula_arguments *formula, const sb_axes *axes) {
    if (!sb_axes_count(axes))
        return 0;
    const sb_axes along = {1, {sb_gpu_lines_of(&formula->lines, axes)}};
    formula->along = sb_gpu_axes_of(&along);
    formula->group = sb_gpu_group_for(formula->along.count);
    formula->tiles = sb_divide_up(formula->along.count, formula->group * SB_GPU_HELD);
    return sb_divide_up(formula->lines.count * formula->tiles, SB_GPU_THREADS / formula->group);
}

static bool is_wide(sb_work work, const formula_arguments *p) {
    for (int i = 0; i <= p->terms + p->selects; i++)
        if (!sb_gpu_is_wide(work, p->dtypes[i], &p->lines, &p->along, i))
            return false;
    return true;
}

/* Elements that are only moved keep their bits, so `where` chooses among them as integers. */
static sb_status add_move(sb_planner *planner, const sb_axes *axes, formula_arguments formula,
                          sb_gpu_step step) {
    const int bytes = sb_element_bytes((sb_dtype)formula.dtypes[0]);
    step.when = is_unscaled;
    if (!formula.selects) {
        sb_copy copy = {.axes = *axes, .bytes = bytes};
        sb_axes_sort(&copy.axes, SB_COPY_TO);
        sb_axes_merge(&copy.axes);
        return sb_gpu_move(planner, &copy, step);
    }
    step.work = SB_WORK_I64;
    formula.dtypes[0] = formula.dtypes[2] = formula.dtypes[3] = sb_integer_of_size(bytes);
    return sb_gpu_add(planner, &step, &formula, sizeof formula);
}

sb_status sb_elementwise_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    sb_formula formula;
    SB_TRY(sb_read_formula(problem, &formula));
    const sb_axes axes = sb_formula_axes(problem, &formula);
    formula_arguments arguments = {formula.term_count, formula.selects,
                                   .dtypes = {sb_output(problem)->dtype},
                                   .joins = {formula.joins[0], formula.joins[1]}};
    sb_gpu_step step = {&sb_program_elementwise, sb_formula_work(problem, &formula), "formula",
                        lay_tiles(&arguments, &axes),
                        .buffers = {sb_gpu_operand(problem->input_count)}};
    for (int input = 0; input < problem->input_count; input++) {
        arguments.dtypes[input + 1] = problem->operands[input]->dtype;
        step.buffers[input + 1] = sb_gpu_operand(input);
    }
    for (int term = 0; term < formula.term_count; term++)
        arguments.functions[term] = formula.functions[term];
    if (sb_formula_moves(problem, &formula)) {
        SB_TRY(add_move(planner, &axes, arguments, step));
        step.unless = is_unscaled;
    }
    step.wide_kernel = is_wide(step.work, &arguments) ? "wide_formula" : NULL;
    return sb_gpu_add(planner, &step, &arguments, sizeof arguments);
}
