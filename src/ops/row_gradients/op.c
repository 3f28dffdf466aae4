#include "core/kernel_table.h"
#include "ops/row_gradients/row_gradients.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_row_gradient_kernel, sb_row_gradient_kernels);

static bool is_of_loss(const sb_problem *problem) {
    return problem->op->variant == SB_OF_CROSS_ENTROPY;
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *const *inputs = problem->operands, *x = inputs[SB_VALUES];
    if (!x->rank)
        return SB_INVALID("the second input has no axis for a row to run along");
    const sb_tensor rows = sb_without_axis(x, x->rank - 1),
                    *result = is_of_loss(problem) ? &rows : x;
    SB_TRY(sb_check_broadcasts("grad", inputs[SB_GRADIENT], result));
    if (is_of_loss(problem) && !sb_same_shape(inputs[SB_THIRD], &rows))
        return SB_INVALID("the targets are %s, but logits of %s need %s",
                          sb_shape_of(inputs[SB_THIRD]).text, sb_shape_of(x).text,
                          sb_shape_of(&rows).text);
    if (problem->input_count > SB_THIRD)
        SB_TRY(sb_check_broadcasts("weight", inputs[SB_THIRD], result));
    for (int i = 0; i < problem->op->info.output_count; i++)
        SB_TRY(sb_tensor_init(&outputs[i], NULL,
                              i ? sb_work_dtype(sb_working_type(inputs, problem->input_count))
                                : x->dtype,
                              x->rank, x->shape));
    return SB_OK;
}

static sb_index_rule index_rule(const sb_problem *problem, int input) {
    const sb_tensor *x = problem->operands[SB_VALUES];
    if (!is_of_loss(problem) || input != SB_THIRD)
        return (sb_index_rule){0};
    return (sb_index_rule){SB_INDICES, x->shape[x->rank - 1], "targets", .has_blank = true,
                           .blank = sb_attr_integer(problem, "ignore_index")};
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    sb_row_gradient_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    const int output_count = problem->op->info.output_count;
    const sb_work work = sb_working_type(problem->operands, problem->input_count + output_count);
    const sb_tensor *x = problem->operands[SB_VALUES], *inputs[SB_AXIS_OPERANDS] = {0},
                    *outputs[SB_AXIS_OPERANDS] = {0};
    sb_tensor views[SB_THIRD + 1];
    for (int i = 0; i < problem->input_count; i++) {
        const sb_tensor *input = problem->operands[i];
        views[i] =
            is_of_loss(problem) && i != SB_VALUES ? sb_with_axis(input, input->rank) : *input;
        inputs[i] = &views[i];
    }
    for (int i = 0; i < output_count; i++)
        outputs[i] = problem->operands[problem->input_count + i];
    sb_lines_init(&made->inputs, x, 1U << (x->rank - 1), inputs);
    sb_lines_init(&made->outputs, x, 1U << (x->rank - 1), outputs);
    const int64_t length = made->inputs.length, bytes = sb_work_bytes(work);
    made->kind = (sb_row_gradient)problem->op->variant;
    made->input_count = problem->input_count;
    made->ignored = is_of_loss(problem) ? sb_attr_integer(problem, "ignore_index") : 0;
    made->buffer_length = sb_round_up(length, SB_CACHE_LINE) + SB_CACHE_LINE / 2;
    made->shares = sb_share_out(made->inputs.count, 100 + 0.3 * (double)(length * bytes),
                                SB_GRADIENT_BUFFERS * made->buffer_length * bytes, planner);
    made->kernel = sb_row_gradient_kernels[planner->settings.isa][work];
    planner->check_scalars = output_count > 1 ? sb_check_eps : NULL;
    planner->flops = (output_count > 1 ? 14 : 5) * (double)sb_tensor_count(x);
    sb_plan_note(planner, "%" PRId64 " rows of %" PRId64, made->inputs.count, length);
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    const sb_row_gradient_plan *made = state;
    void *const *outputs = launch->data + made->input_count;
    sb_row_gradient_job job = {made,
                               {0},
                               {outputs[0], made->kind >= SB_OF_RMS_NORM ? outputs[1] : NULL},
                               launch->scalars[0]};
    for (int i = 0; i < made->input_count; i++)
        job.inputs[i] = launch->data[i];
    sb_run_shares(&made->shares, launch, made->kernel->run_rows, &job);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    const int rank = problem->operands[SB_VALUES]->rank;
    if (axis == rank - 1)
        return false;
    sb_broadcast_row_axes(problem, 0, rank - is_of_loss(problem), axis, axes);
    axes[SB_VALUES] = 1U << axis;
    return true;
}

static const sb_attr_info eps = {"eps", SB_ATTR_SCALAR, false, 1e-5, "added under the root"},
                          ignored = {"ignore_index", SB_ATTR_INT, false, -100,
                                     "a target that does not count"};
static const sb_attr_info *const norm_attrs[] = {&eps}, *const loss_attrs[] = {&ignored};

static const char *const softmax_cases[] = {"[9,37] [9,37]", "[3,0] [3,0]", "[531] [2,531]",
                                            "[4,3,1] [4,3,1]", NULL};
static const char *const loss_cases[] = {"[70] [70,11] i64[70]", "[] [2,531] i32[2]",
                                         "[0] [0,5] i64[0]",
                                         "f32[7] [6,7,5] u8[6,7] ignore_index=2", NULL};
static const char *const norm_cases[] = {"[9,37] [9,37]", "[3,0] [3,0]",
                                         "[2,531] [2,531] [531] eps=0.5", "[19] [4,3,19] f32[3,1]",
                                         NULL};

#define GRADIENT(op_name, kind, text, input_names, least, most, outputs, case_list, ...)           \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = (input_names),                                                          \
                 .min_inputs = (least),                                                            \
                 .max_inputs = (most),                                                             \
                 .output_count = (outputs),                                                        \
                 .dtypes = SB_FLOAT_DTYPES,                                                        \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (case_list),                                                             \
                 __VA_ARGS__},                                                                     \
        .variant = (kind), .own_dtypes = ((kind) == SB_OF_CROSS_ENTROPY) << SB_THIRD,              \
        .infer = infer, .index_rule = index_rule, .kernels = {[SB_CPU] = {plan, run}},             \
        .reference = sb_row_gradient_reference, .row_axes = row_axes                               \
    }

const sb_op sb_op_softmax_backward =
    GRADIENT("softmax_backward", SB_OF_SOFTMAX, "the gradient of x, from y = softmax(x)", "grad, y",
             2, 2, 1, softmax_cases, .attr_count = 0);
const sb_op sb_op_log_softmax_backward = GRADIENT(
    "log_softmax_backward", SB_OF_LOG_SOFTMAX, "the gradient of x, from y = log_softmax(x)",
    "grad, y", 2, 2, 1, softmax_cases, .attr_count = 0);
const sb_op sb_op_cross_entropy_backward =
    GRADIENT("cross_entropy_backward", SB_OF_CROSS_ENTROPY,
             "the gradient of the logits, from that of each row's loss", "grad, logits, targets", 3,
             3, 1, loss_cases, SB_ATTRS(loss_attrs));
const sb_op sb_op_rms_norm_backward = GRADIENT(
    "rms_norm_backward", SB_OF_RMS_NORM, "the gradient of x, and the terms of the weight's",
    "grad, x, [weight]", 2, 3, 2, norm_cases, SB_ATTRS(norm_attrs));
const sb_op sb_op_layer_norm_backward = GRADIENT(
    "layer_norm_backward", SB_OF_LAYER_NORM, "the gradient of x, and the terms of the weight's",
    "grad, x, [weight]", 2, 3, 2, norm_cases, SB_ATTRS(norm_attrs));
