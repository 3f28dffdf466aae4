#include "gpu/steps.h"
#include "kernels/lines/lines.h"
#include "ops/normalize/gpu_arguments.h"
#include "ops/normalize/normalize.h"

extern sb_gpu_program sb_program_normalize;

/* A causal row ends anywhere within a quad. */
static bool is_wide(sb_work work, const row_arguments *p) {
    for (int i = 0; i < SB_AXIS_OPERANDS; i++)
        if (p->dtypes[i] >= 0 && !sb_gpu_is_wide(work, p->dtypes[i], &p->rows, &p->along, i))
            return false;
    return !p->queries;
}

sb_status sb_normalize_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    const sb_normalization kind = (sb_normalization)problem->op->variant;
    const sb_tensor *x = problem->operands[0], *operands[SB_AXIS_OPERANDS] = {sb_output(problem)};
    sb_gpu_step step = {&sb_program_normalize,
                        sb_working_type(problem->operands, problem->input_count + 1),
                        .buffers = {sb_gpu_operand(problem->input_count)}};
    row_arguments arguments = {.dtypes = {operands[ROW_OUT]->dtype, -1, -1, -1},
                               .logarithm = kind == SB_LOG_SOFTMAX,
                               .centres = kind == SB_LAYER_NORM,
                               .queries = kind == SB_CAUSAL_SOFTMAX ? x->shape[x->rank - 2] : 0};
    for (int i = 0; i < problem->input_count; i++) {
        operands[ROW_X + i] = problem->operands[i];
        arguments.dtypes[ROW_X + i] = problem->operands[i]->dtype;
        step.buffers[ROW_X + i] = sb_gpu_operand(i);
    }
    uint32_t along;
    sb_lines lines;
    SB_TRY(sb_normalized_axes(problem, &along));
    sb_lines_init(&lines, x, along, operands);
    arguments.rows = sb_gpu_axes_of(&lines.across);
    arguments.along = sb_gpu_axes_of(&lines.along);
    arguments.group = sb_gpu_group_for(lines.length);
    arguments.tiles = sb_divide_up(lines.length, arguments.group * SB_GPU_HELD);
    const bool standardizes = kind >= SB_LAYER_NORM;
    step.kernel = standardizes ? "standardize" : "softmax";
    if (is_wide(step.work, &arguments))
        step.wide_kernel = arguments.tiles > 1
                               ? (standardizes ? "wide_long_standardize" : "wide_long_softmax")
                               : (standardizes ? "wide_standardize" : "wide_softmax");
    step.blocks = sb_divide_up(lines.count, SB_GPU_THREADS / arguments.group);
    return sb_gpu_add(planner, &step, &arguments, sizeof arguments);
}
