#include "ops/conv/conv.h"

#include <inttypes.h>

static sb_status read_channels(sb_conv_call *call) {
    const sb_tensor *x = call->x, *weight = call->weight, *bias = call->bias;
    if (weight->rank != x->rank)
        return SB_INVALID(
            "weight must be [O, C / groups, kernel axes] with the rank of x %s, not %s",
            sb_shape_of(x).text, sb_shape_of(weight).text);
    if (call->groups < 1)
        return SB_INVALID("groups is %" PRId64 ", but must be at least 1", call->groups);
    if (x->shape[1] % call->groups || weight->shape[0] % call->groups)
        return SB_INVALID("groups is %" PRId64 ", which must divide the %" PRId64
                          " input and %" PRId64 " output channels",
                          call->groups, x->shape[1], weight->shape[0]);
    call->inputs = x->shape[1] / call->groups;
    call->outputs = weight->shape[0] / call->groups;
    if (weight->shape[1] != call->inputs)
        return SB_INVALID("weight of shape %s takes %" PRId64
                          " channels in a group, but x of shape %s has %" PRId64,
                          sb_shape_of(weight).text, weight->shape[1], sb_shape_of(x).text,
                          call->inputs);
    if (bias && (bias->rank != 1 || bias->shape[0] != weight->shape[0]))
        return SB_INVALID("the bias must have shape [%" PRId64 "], not %s", weight->shape[0],
                          sb_shape_of(bias).text);
    return SB_OK;
}

sb_status sb_read_conv(const sb_problem *problem, sb_conv_call *call) {
    *call = (sb_conv_call){.x = problem->operands[0],
                           .weight = problem->operands[1],
                           .bias = problem->input_count > 2 ? problem->operands[2] : NULL,
                           .groups = sb_attr_integer(problem, "groups")};
    SB_TRY(sb_window_init(&call->window, call->x));
    SB_TRY(read_channels(call));
    int64_t stride[] = {1, 1, 1}, padding[] = {0, 0, 0}, dilation[] = {1, 1, 1};
    SB_TRY(sb_window_attr(problem, "stride", 1, stride));
    SB_TRY(sb_window_attr(problem, "padding", 0, padding));
    SB_TRY(sb_window_attr(problem, "dilation", 1, dilation));
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        sb_window_axis *axis = &call->window.axis[i];
        *axis = (sb_window_axis){.length = axis->length,
                                 .kernel = sb_spatial_length(call->weight, i),
                                 .stride = stride[i],
                                 .padding = padding[i],
                                 .dilation = dilation[i]};
        if (axis->kernel == 0)
            return SB_INVALID("weight of shape %s has an empty kernel",
                              sb_shape_of(call->weight).text);
    }
    return sb_window_count_outputs(&call->window, call->x, false);
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    sb_conv_call call;
    SB_TRY(sb_read_conv(problem, &call));
    return sb_window_output(&call.window, call.weight->shape[0], call.x,
                            sb_common_dtype(problem->operands, problem->input_count), outputs);
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    axes[0] = axis == 0;
    for (int i = 1; i < problem->input_count; i++)
        axes[i] = axis == 1;
    return axis == 0 || (axis == 1 && sb_attr_integer(problem, "groups") == 1);
}

static const sb_attr_info
    stride_attr = {"stride", SB_ATTR_INTS, false, 0,
                   "the step between windows, for each spatial axis or for all (default: 1)"},
    padding_attr = {"padding", SB_ATTR_INTS, false, 0, "the zeros on both sides (default: 0)"},
    dilation_attr = {"dilation", SB_ATTR_INTS, false, 0, "the step between taps (default: 1)"},
    groups_attr = {"groups", SB_ATTR_INT, false, 1,
                   "cuts the input and output channels into groups that do not mix"};
static const sb_attr_info *const attrs[] = {&stride_attr, &padding_attr, &dilation_attr,
                                            &groups_attr};

static const char *const cases[] = {
    "[0,2,5] [3,2,2]",
    "[2,0,5] [3,0,2] [3] padding=1",
    "[2,5,37] [7,5,3] [7] stride=2 padding=1",
    "[2,9,5,7] [7,9,3,3] padding=1",
    "[2,9,6,7] [9,1,3,3] [9] padding=1 groups=9",
    "f32[2,70,3,7] [7,70,1,1] [7]",
    "f32[1,2,16,32] [7,2,8,16] [7] stride=8,16",
    "f32[1,6,9,11] [8,3,2,3] [8] stride=1,3 padding=2,0 dilation=3,2 groups=2",
    "bf16[1,3,4,5,6] [5,3,2,3,2] stride=1,2,1 padding=1,1,0",
    "f32[1,3,10,11] [6,1,9,9] stride=2 padding=4 groups=3",
    "wide bf16[1,9,5,7] wide bf16[7,9,3,3] f32[7] padding=1 ->f32",
    "wide f16[1,4,6,7] wide f16[4,1,5,5] padding=2 groups=4 ->f32",
    NULL};

const sb_op sb_op_conv = {
    .info = {.name = "conv",
             .summary = "x[N, C, ...] correlated with weight[O, C / groups, ...], plus bias",
             .inputs = "x, weight, [bias]",
             .min_inputs = 2,
             .max_inputs = 3,
             .output_count = 1,
             SB_ATTRS(attrs),
             .dtypes = SB_FLOAT_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = cases},
    .infer = infer,
    .kernels = {[SB_CPU] = {sb_conv_plan, sb_conv_run}},
    .reference = sb_conv_reference,
    .row_axes = row_axes};
