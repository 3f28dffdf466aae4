#include "core/kernel_table.h"
#include "ops/adam_step/adam_step.h"

#include <string.h>

SB_KERNEL_TABLE(sb_adam_kernel, sb_adam_kernels);

/* The elements that a task takes at a time. */
enum { BLOCK = 2048 };

typedef struct adam_plan {
    /* Each operand's axes, in the order of the parameter's memory. */
    sb_axes axes[SB_ADAM_OPERANDS];
    int64_t count, coefficient_stride;
    sb_adam_settings settings;
    sb_shares shares;
    const sb_adam_kernel *kernel;
} adam_plan;

typedef struct adam_job {
    const adam_plan *plan;
    void *const *data;
    sb_adam_settings settings;
} adam_job;

/* The input that each output is the new value of. */
static const int stepped[] = {SB_ADAM_PARAM, SB_ADAM_MEAN, SB_ADAM_SQUARE};

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *const *inputs = problem->operands, *param = inputs[SB_ADAM_PARAM],
                           *coefficients = inputs[SB_ADAM_COEFFICIENTS];
    for (int i = SB_ADAM_GRAD; i <= SB_ADAM_SQUARE; i++)
        if (inputs[i]->dtype != param->dtype || !sb_same_shape(inputs[i], param))
            return SB_INVALID("grad, mean and square must be %s of %s, as param is",
                              sb_dtype_name(param->dtype), sb_shape_of(param).text);
    if (coefficients->dtype != SB_F64 || coefficients->rank != 1 ||
        coefficients->shape[0] != SB_ADAM_COEFFICIENT_COUNT)
        return SB_INVALID("the coefficients must be f64 of [%d]", SB_ADAM_COEFFICIENT_COUNT);
    for (int i = 0; i < SB_COUNT(stepped); i++)
        SB_TRY(sb_tensor_init(&outputs[i], NULL, param->dtype, param->rank, param->shape));
    return SB_OK;
}

static sb_axes axes_in_order_of(const sb_tensor *model, const sb_tensor *x) {
    sb_axes axes = {0};
    for (int axis = x->rank - 1; axis >= 0; axis--)
        sb_axes_add(&axes, (sb_axis){x->shape[axis], {x->strides[axis], model->strides[axis]}});
    sb_axes_sort(&axes, 1);
    sb_axes_merge(&axes);
    return axes;
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *const *operands = problem->operands, *param = operands[SB_ADAM_PARAM];
    adam_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    bool all_dense = true;
    for (int i = 0; i < SB_ADAM_OPERANDS; i++) {
        if (i != SB_ADAM_COEFFICIENTS)
            made->axes[i] = axes_in_order_of(param, operands[i]);
        all_dense &= sb_axes_dense(&made->axes[i], 0);
    }
    made->count = sb_tensor_count(param);
    made->coefficient_stride = operands[SB_ADAM_COEFFICIENTS]->strides[0];
    made->settings.dtype = param->dtype;
    made->settings.maximizes = sb_attr_integer(problem, "maximize");
    made->kernel = sb_adam_kernels[planner->settings.isa][sb_working_type(operands, 1)];
    const int64_t scratch_bytes =
        BLOCK * ((int64_t)sizeof(sb_place) + SB_ADAM_OPERANDS * sb_element_bytes(param->dtype));
    made->shares = sb_share_out(sb_divide_up(made->count, BLOCK), 3.0 * BLOCK,
                                all_dense ? 0 : scratch_bytes, planner);
    for (int i = 0; i < SB_COUNT(stepped); i++)
        planner->in_place[i] =
            (uint32_t)sb_same_layout(operands[stepped[i]], operands[SB_ADAM_NEW_PARAM + i])
            << stepped[i];
    planner->flops = 14 * (double)made->count;
    return SB_OK;
}

/* Copies a block of an input into `array`, or a block of an output out of it. */
static void move_block(const adam_job *job, int operand, int64_t first, int64_t count, char *array,
                       sb_place *places) {
    const int64_t bytes = sb_element_bytes(job->settings.dtype);
    sb_axes_places(&job->plan->axes[operand], 0, first, count, places);
    for (int64_t i = 0; i < count; i += places[i].run) {
        char *stored = (char *)job->data[operand] + places[i].offset * bytes;
        const size_t run_bytes = (size_t)(places[i].run * bytes);
        if (operand < SB_ADAM_NEW_PARAM)
            memcpy(array + i * bytes, stored, run_bytes);
        else
            memcpy(stored, array + i * bytes, run_bytes);
    }
}

static void run_blocks(const void *context, int64_t block, int64_t end, char *scratch) {
    const adam_job *job = context;
    const adam_plan *made = job->plan;
    const int64_t bytes = sb_element_bytes(job->settings.dtype);
    sb_place *places = (sb_place *)scratch;
    for (; block < end; block++) {
        const int64_t first = block * BLOCK, count = sb_min(BLOCK, made->count - first);
        char *arrays[SB_ADAM_OPERANDS] = {0};
        for (int i = 0; i < SB_ADAM_OPERANDS; i++) {
            if (i == SB_ADAM_COEFFICIENTS)
                continue;
            const bool is_dense = sb_axes_dense(&made->axes[i], 0);
            arrays[i] = is_dense ? (char *)job->data[i] + first * bytes
                                 : (char *)(places + BLOCK) + i * bytes * BLOCK;
            if (!is_dense && i < SB_ADAM_NEW_PARAM)
                move_block(job, i, first, count, arrays[i], places);
        }
        made->kernel->step(&job->settings, arrays, count);
        for (int i = SB_ADAM_NEW_PARAM; i < SB_ADAM_OPERANDS; i++)
            if (!sb_axes_dense(&made->axes[i], 0))
                move_block(job, i, first, count, arrays[i], places);
    }
}

static sb_status run(const void *state, const sb_launch *launch) {
    const adam_plan *made = state;
    const double *coefficients = launch->data[SB_ADAM_COEFFICIENTS];
    adam_job job = {made, launch->data, made->settings};
    for (int i = 0; i < SB_ADAM_COEFFICIENT_COUNT; i++)
        job.settings.coefficients[i] = coefficients[i * made->coefficient_stride];
    sb_run_shares(&made->shares, launch, run_blocks, &job);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    (void)problem;
    for (int i = SB_ADAM_PARAM; i <= SB_ADAM_SQUARE; i++)
        axes[i] = 1U << axis;
    axes[SB_ADAM_COEFFICIENTS] = 0;
    return true;
}

static const sb_attr_info maximize = {"maximize", SB_ATTR_INT, false, 0,
                                      "1 to negate the gradient first"};
static const sb_attr_info *const attrs[] = {&maximize};
static const char *const cases[] = {"[5,37] [5,37] [5,37] [5,37] f64[8]",
                                    "[3,1500] [3,1500] [3,1500] [3,1500] f64[8] maximize=1",
                                    "[] [] [] [] f64[8]", "[0,3] [0,3] [0,3] [0,3] f64[8]", NULL};

const sb_op sb_op_adam_step = {
    .info = {.name = "adam_step",
             .summary = "param, mean and square after a step of Adam or AdamW",
             .inputs = "param, grad, mean, square, coefficients",
             .min_inputs = SB_ADAM_NEW_PARAM,
             .max_inputs = SB_ADAM_NEW_PARAM,
             .output_count = SB_COUNT(stepped),
             SB_ATTRS(attrs),
             .dtypes = SB_FLOAT_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = cases},
    .own_dtypes = 1U << SB_ADAM_COEFFICIENTS,
    .fixed_dtype = true,
    .infer = infer,
    .kernels = {[SB_CPU] = {plan, run}},
    .reference = sb_adam_step_reference,
    .row_axes = row_axes};
