#include "core/kernel_table.h"
#include "ops/hard_activations/hard_activations.h"

SB_KERNEL_TABLE(sb_hard_kernel, sb_hard_kernels);

typedef struct hard_plan {
    sb_map map;
    sb_map_body *body;
    int input_count;
} hard_plan;

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *first = problem->operands[0], *x = problem->operands[problem->input_count - 1];
    if (!sb_same_shape(first, x))
        return SB_INVALID("grad is %s, but x is %s", sb_shape_of(first).text, sb_shape_of(x).text);
    return sb_tensor_init(outputs, NULL, x->dtype, x->rank, x->shape);
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    const int inputs = problem->input_count;
    const sb_tensor *first = problem->operands[0], *x = problem->operands[inputs - 1],
                    *out = sb_output(problem);
    const sb_work work = sb_working_type(problem->operands, inputs + 1);
    hard_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    sb_axes axes = {0};
    for (int axis = 0; axis < x->rank; axis++)
        sb_axes_add(&axes, (sb_axis){x->shape[axis],
                                     {out->strides[axis], first->strides[axis], x->strides[axis]}});
    sb_map_plan(&made->map, &axes, (sb_dtype[]){out->dtype, first->dtype, x->dtype}, inputs + 1,
                work, planner);
    made->body = sb_hard_kernels[planner->settings.isa][work]->bodies[problem->op->variant];
    made->input_count = inputs;
    planner->flops = 4 * (double)sb_tensor_count(x);
    planner->in_place[0] = sb_same_layout(first, out);
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    const hard_plan *made = state;
    void *const *data = launch->data;
    sb_map_run(&made->map,
               (void *[]){data[made->input_count], data[0], data[made->input_count - 1]},
               launch->workspace, launch->threads, made->body, NULL);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    for (int i = 0; i < problem->input_count; i++)
        axes[i] = 1U << axis;
    return true;
}

static const char *const forward_cases[] = {"[]", "[0,3]", "[5,37]", NULL};
static const char *const backward_cases[] = {"[] []", "[0] [0]", "[5,37] [5,37]", NULL};

#define HARD(op_name, kind, text, input_names, count, case_list)                                   \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = (input_names),                                                          \
                 .min_inputs = (count),                                                            \
                 .max_inputs = (count),                                                            \
                 .output_count = 1,                                                                \
                 .dtypes = SB_FLOAT_DTYPES,                                                        \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (case_list)},                                                            \
        .variant = (kind), .infer = infer, .kernels = {[SB_CPU] = {plan, run}},                    \
        .reference = sb_hard_activation_reference, .row_axes = row_axes                            \
    }

const sb_op sb_op_relu6 = HARD("relu6", SB_RELU6, "x, held between 0 and 6", "x", 1, forward_cases);
const sb_op sb_op_hardsigmoid =
    HARD("hardsigmoid", SB_HARDSIGMOID, "(x + 3) / 6, held between 0 and 1", "x", 1, forward_cases);
const sb_op sb_op_hardswish =
    HARD("hardswish", SB_HARDSWISH, "x times its hardsigmoid", "x", 1, forward_cases);
const sb_op sb_op_hardsigmoid_backward =
    HARD("hardsigmoid_backward", SB_HARDSIGMOID_BACKWARD,
         "grad times the derivative of hardsigmoid at x", "grad, x", 2, backward_cases);
const sb_op sb_op_hardswish_backward =
    HARD("hardswish_backward", SB_HARDSWISH_BACKWARD, "grad times the derivative of hardswish at x",
         "grad, x", 2, backward_cases);
