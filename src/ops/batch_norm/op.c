#include "core/kernel_table.h"
#include "kernels/tree.h"
#include "ops/batch_norm/batch_norm.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_batch_norm_kernel, sb_batch_norm_kernels);

static const struct {
    sb_batch_norm_role inputs[5], outputs[SB_MAX_OUTPUTS];
} roles[] = {
    [SB_BATCH_NORM_FORWARD] = {{SB_BN_X, SB_BN_WEIGHT, SB_BN_BIAS},
                               {SB_BN_OUT, SB_BN_MEAN, SB_BN_FACTOR, SB_BN_VARIANCE}},
    [SB_BATCH_NORM_BACKWARD] = {{SB_BN_GRAD, SB_BN_X, SB_BN_MEAN, SB_BN_FACTOR, SB_BN_WEIGHT},
                                {SB_BN_OUT, SB_BN_WEIGHT_GRAD, SB_BN_BIAS_GRAD}}};

sb_batch_norm_call sb_read_batch_norm(const sb_problem *problem) {
    const int variant = problem->op->variant, inputs = problem->input_count,
              outputs = problem->op->info.output_count;
    sb_batch_norm_call call = {.kind = (sb_batch_norm_kind)variant,
                               .work = sb_working_type(problem->operands, inputs + outputs)};
    if (variant == SB_BATCH_NORM_BACKWARD && sb_attr_integer(problem, "frozen"))
        call.kind = SB_BATCH_NORM_FROZEN;
    for (int role = 0; role < SB_BN_ROLES; role++)
        call.positions[role] = -1;
    for (int i = 0; i < inputs; i++)
        call.positions[roles[variant].inputs[i]] = i;
    for (int i = 0; i < outputs; i++)
        call.positions[roles[variant].outputs[i]] = inputs + i;
    return call;
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    static const char *const names[SB_BN_ROLES] = {[SB_BN_WEIGHT] = "weight",
                                                   [SB_BN_BIAS] = "bias",
                                                   [SB_BN_MEAN] = "mean",
                                                   [SB_BN_FACTOR] = "factor"};
    const int variant = problem->op->variant, x_position = variant == SB_BATCH_NORM_BACKWARD;
    const sb_tensor *const *inputs = problem->operands, *x = inputs[x_position];
    if (x->rank < 2)
        return SB_INVALID("x is %s, not [N, C, ...]", sb_shape_of(x).text);
    if (!sb_same_shape(inputs[0], x))
        return SB_INVALID("grad is %s, but x is %s", sb_shape_of(inputs[0]).text,
                          sb_shape_of(x).text);
    for (int i = x_position + 1; i < problem->input_count; i++)
        if (inputs[i]->rank != 1 || inputs[i]->shape[0] != x->shape[1])
            return SB_INVALID("%s is %s, but x has %" PRId64 " channels",
                              names[roles[variant].inputs[i]], sb_shape_of(inputs[i]).text,
                              x->shape[1]);
    const sb_dtype wide = sb_work_dtype(sb_working_type(inputs, problem->input_count));
    for (int i = 1; i < problem->op->info.output_count; i++)
        SB_TRY(sb_tensor_init(&outputs[i], NULL, wide, 1, &x->shape[1]));
    return sb_tensor_init(outputs, NULL, x->dtype, x->rank, x->shape);
}

/* Whether that axis has stride 1 in every operand of the lines. */
static bool is_adjacent(const sb_batch_norm_plan *made, const sb_axis *axis) {
    for (int role = SB_BN_OUT; role <= SB_BN_GRAD; role++)
        if (made->call.positions[role] >= 0 && axis->strides[role] != 1)
            return false;
    return true;
}

static void plan_channels_last(sb_batch_norm_plan *made, sb_planner *planner) {
    enum { ITEMS_PER_WORKER = 8, SHORTEST_PIECE = 64, SUMS = 2 };
    const sb_lines *lines = &made->lines;
    const int64_t bytes = sb_work_bytes(made->call.work), channels_workspace = planner->workspace,
                  blocks = sb_divide_up(lines->count, SB_BN_COLUMNS),
                  parts = sb_divide_up(ITEMS_PER_WORKER * planner->settings.threads, blocks);
    made->piece = sb_subtree_size(lines->length, parts, SHORTEST_PIECE);
    made->pieces = sb_divide_up(lines->length, made->piece);
    made->pitch = sb_round_up(lines->count, SB_CACHE_LINE);
    made->by_block =
        sb_share_out(made->pieces * blocks,
                     0.1 * (double)(made->piece * sb_min(lines->count, SB_BN_COLUMNS) * bytes),
                     SUMS * sb_tree_levels(lines->length) * SB_BN_COLUMNS * bytes, planner);
    /* A channel that needs rescaling is computed again by itself. */
    if (made->call.kind == SB_BATCH_NORM_FORWARD)
        planner->workspace = sb_max(planner->workspace, channels_workspace);
    made->sums_at = sb_reserve(&planner->workspace, SUMS * made->pieces * made->pitch * bytes);
    made->coefficients_at =
        sb_reserve(&planner->workspace, SB_BN_COEFFICIENTS * made->pitch * bytes);
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    enum { FEWEST_COLUMNS = 2, BUFFERS = 3 /* x, the gradient, and the levels of a tree */ };
    sb_batch_norm_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    made->call = sb_read_batch_norm(problem);
    const sb_tensor *whole[SB_AXIS_OPERANDS] = {0};
    for (int role = 0; role < SB_BN_ROLES; role++) {
        if (made->call.positions[role] < 0)
            continue;
        const sb_tensor *operand = problem->operands[made->call.positions[role]];
        if (role <= SB_BN_GRAD)
            whole[role] = operand;
        made->per_channel[role].dtype = operand->dtype;
        made->per_channel[role].stride = operand->strides[0];
    }
    const sb_tensor *x = sb_output(problem);
    const sb_lines *lines = &made->lines;
    const int64_t bytes = sb_work_bytes(made->call.work);
    sb_lines_init(&made->lines, x, sb_batch_norm_axes(x), whole);
    made->has_runs =
        lines->length && lines->along.rank <= 2 && is_adjacent(made, lines->along.axis);
    made->channels_last = lines->length && lines->count >= FEWEST_COLUMNS &&
                          lines->along.rank <= 1 && is_adjacent(made, lines->across.axis);
    made->buffer_length = sb_round_up(lines->length, SB_CACHE_LINE) + SB_CACHE_LINE / 2;
    made->by_channel = sb_share_out(lines->count, 200 + 0.3 * (double)(lines->length * bytes),
                                    BUFFERS * made->buffer_length * bytes, planner);
    if (made->channels_last)
        plan_channels_last(made, planner);
    made->kernel = sb_batch_norm_kernels[planner->settings.isa][made->call.work];
    planner->flops = 8 * (double)sb_tensor_count(x);
    sb_plan_note(planner, "%s", made->channels_last ? "lanes across channels" : "by channel");
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    const sb_batch_norm_plan *made = state;
    sb_batch_norm_job job = {.plan = made, .eps = launch->scalars[0]};
    for (int role = 0; role < SB_BN_ROLES; role++)
        if (made->call.positions[role] >= 0)
            job.data[role] = launch->data[made->call.positions[role]];
    if (made->channels_last)
        made->kernel->run_channels_last(&job, launch);
    else
        sb_run_shares(&made->by_channel, launch, made->kernel->run_channels, &job);
    return SB_OK;
}

static const sb_attr_info eps_attr = {"eps", SB_ATTR_SCALAR, false, 1e-5, "added under the root"},
                          frozen_attr = {"frozen", SB_ATTR_INT, false, 0,
                                         "the mean and the factor do not depend on x"};
static const sb_attr_info *const forward_attrs[] = {&eps_attr}, *const backward_attrs[] = {
                                                                    &frozen_attr};
static const char *const forward_cases[] = {"[0,3]",
                                            "[2,0,4]",
                                            "[1,3]",
                                            "[3,4,7,7] [4] [4]",
                                            "[2,3,5] f32[3] eps=0.5",
                                            "[2,9,3] eps=-0.5",
                                            "[203,19] [19] [19]",
                                            "f32[9,2083] f32[2083]",
                                            "bf16[2,2,600] f32[2] f32[2]",
                                            NULL};
static const char *const backward_cases[] = {
    "[0,3] [0,3] [3] [3]",
    "[3,4,7,7] [3,4,7,7] [4] [4] [4]",
    "[2,3,5] [2,3,5] f32[3] f32[3] frozen=1",
    "[203,19] [203,19] [19] [19] [19]",
    "bf16[9,2083] bf16[9,2083] f32[2083] f32[2083] frozen=1",
    NULL};

const sb_op sb_op_batch_norm = {
    .info = {.name = "batch_norm",
             .summary = "each channel of x[N, C, ...] with mean 0 and variance 1, times weight, "
                        "plus bias; and its mean, its factor and its unbiased variance",
             .inputs = "x, [weight], [bias]",
             .min_inputs = 1,
             .max_inputs = 3,
             .output_count = 4,
             SB_ATTRS(forward_attrs),
             .dtypes = SB_FLOAT_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = forward_cases},
    .variant = SB_BATCH_NORM_FORWARD,
    .infer = infer,
    .kernels = {[SB_CPU] = {plan, run}},
    .reference = sb_batch_norm_reference};

const sb_op sb_op_batch_norm_backward = {
    .info = {.name = "batch_norm_backward",
             .summary = "the gradients of x, the weight and the bias",
             .inputs = "grad, x, mean, factor, [weight]",
             .min_inputs = 4,
             .max_inputs = 5,
             .output_count = 3,
             SB_ATTRS(backward_attrs),
             .dtypes = SB_FLOAT_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = backward_cases},
    .variant = SB_BATCH_NORM_BACKWARD,
    .infer = infer,
    .kernels = {[SB_CPU] = {plan, run}},
    .reference = sb_batch_norm_reference};
