#include "core/kernel_table.h"
#include "ops/activation_backward/activation_backward.h"

#include <string.h>

SB_KERNEL_TABLE(sb_slope_kernel, sb_slope_kernels);

#define NAME(name) #name,

typedef struct slope_plan {
    sb_map map;
    sb_map_body *body;
} slope_plan;

sb_status sb_read_activation(const sb_problem *problem, sb_activation *activation) {
    static const char *const names[] = {SB_ACTIVATIONS(NAME)};
    const char *name = sb_attr_value(problem, "f")->text;
    for (*activation = SB_SLOPE_OF_tanh; *activation < SB_ACTIVATION_COUNT; ++*activation)
        if (!strcmp(name, names[*activation]))
            return SB_OK;
    return SB_INVALID("f=%s is none of tanh, sigmoid, silu, gelu and gelu_tanh", name);
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *x = problem->operands[1];
    SB_TRY(sb_read_activation(problem, &(sb_activation){0}));
    SB_TRY(sb_check_broadcasts("grad", problem->operands[0], x));
    return sb_tensor_init(outputs, NULL, x->dtype, x->rank, x->shape);
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *grad = problem->operands[0], *x = problem->operands[1],
                    *out = sb_output(problem);
    const sb_work work = sb_working_type(problem->operands, 3);
    sb_activation activation;
    slope_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    SB_TRY(sb_read_activation(problem, &activation));
    sb_axes axes = {0};
    for (int axis = 0; axis < x->rank; axis++)
        sb_axes_add(&axes, (sb_axis){x->shape[axis],
                                     {out->strides[axis], sb_broadcast_stride(grad, x->rank, axis),
                                      x->strides[axis]}});
    sb_map_plan(&made->map, &axes, (sb_dtype[]){out->dtype, grad->dtype, x->dtype}, 3, work,
                planner);
    made->body = sb_slope_kernels[planner->settings.isa][work]->bodies[activation];
    planner->flops = 4 * (double)sb_tensor_count(x);
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    const slope_plan *made = state;
    void *const *data = launch->data;
    sb_map_run(&made->map, (void *[]){data[2], data[0], data[1]}, launch->workspace,
               launch->threads, made->body, NULL);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    const sb_tensor *grad = problem->operands[0];
    const int own = axis + grad->rank - problem->operands[1]->rank;
    axes[0] = own >= 0 && grad->shape[own] != 1 ? 1U << own : 0;
    axes[1] = 1U << axis;
    return true;
}

static const sb_attr_info function = {
    "f", SB_ATTR_TEXT, true, 0,
    "silu, gelu or gelu_tanh; or tanh or sigmoid, for which x is the result"};
static const sb_attr_info *const attrs[] = {&function};
static const char *const cases[] = {"[5,37] [5,37] f=silu",
                                    "[37] [5,37] f=gelu",
                                    "[5,37] [5,37] f=gelu_tanh",
                                    "[] [70] f=tanh",
                                    "[3,1] [3,9] f=sigmoid",
                                    "[0] [0] f=silu",
                                    NULL};

const sb_op sb_op_activation_backward = {.info = {.name = "activation_backward",
                                                  .summary = "grad times the derivative of f at x",
                                                  .inputs = "grad, x",
                                                  .min_inputs = 2,
                                                  .max_inputs = 2,
                                                  .output_count = 1,
                                                  SB_ATTRS(attrs),
                                                  .dtypes = SB_FLOAT_DTYPES,
                                                  .level = SB_LEVEL_BATCH,
                                                  .cases = cases},
                                         .infer = infer,
                                         .kernels = {[SB_CPU] = {plan, run}},
                                         .reference = sb_activation_backward_reference,
                                         .row_axes = row_axes};
