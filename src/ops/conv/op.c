#include "ops/conv/conv.h"

#include <inttypes.h>

static sb_status check_groups(int64_t groups) {
    return groups < 1 ? SB_INVALID("groups is %" PRId64 ", but must be at least 1", groups) : SB_OK;
}

static sb_status read_channels(sb_conv_call *call) {
    const sb_tensor *x = call->x, *weight = call->weight, *bias = call->bias;
    if (weight->rank != x->rank)
        return SB_INVALID(
            "weight must be [O, C / groups, kernel axes] with the rank of x %s, not %s",
            sb_shape_of(x).text, sb_shape_of(weight).text);
    SB_TRY(check_groups(call->groups));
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

/* The rest of a call whose tensors are set. */
static sb_status read_geometry(const sb_problem *problem, sb_conv_call *call) {
    call->groups = sb_attr_integer(problem, "groups");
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

sb_status sb_read_conv(const sb_problem *problem, sb_conv_call *call) {
    *call = (sb_conv_call){.x = problem->operands[0],
                           .weight = problem->operands[1],
                           .bias = problem->input_count > 2 ? problem->operands[2] : NULL};
    return read_geometry(problem, call);
}

sb_status sb_read_conv_gradient(const sb_problem *problem, const sb_tensor *result,
                                sb_conv_call *call) {
    const sb_tensor *grad = problem->operands[0], *other = problem->operands[1];
    *call = problem->op->variant == SB_CONV_OF_INPUT ? (sb_conv_call){.x = result, .weight = other}
                                                     : (sb_conv_call){.x = other, .weight = result};
    SB_TRY(read_geometry(problem, call));
    sb_tensor forward;
    SB_TRY(sb_window_output(&call->window, call->weight->shape[0], call->x, grad->dtype, &forward));
    if (!sb_same_shape(grad, &forward))
        return SB_INVALID("grad has shape %s, but x of shape %s and a weight of shape %s give %s",
                          sb_shape_of(grad).text, sb_shape_of(call->x).text,
                          sb_shape_of(call->weight).text, sb_shape_of(&forward).text);
    return SB_OK;
}

static sb_status infer_gradient(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *grad = problem->operands[0], *other = problem->operands[1];
    const bool of_input = problem->op->variant == SB_CONV_OF_INPUT;
    if (grad->rank < 3 || grad->rank > 2 + SB_WINDOW_AXES || other->rank != grad->rank)
        return SB_INVALID("grad and %s must each have two axes and then the same 1 to 3 spatial "
                          "axes, not %s and %s",
                          of_input ? "weight" : "x", sb_shape_of(grad).text,
                          sb_shape_of(other).text);
    const int64_t groups = sb_attr_integer(problem, "groups");
    SB_TRY(check_groups(groups));
    int64_t shape[2 + SB_WINDOW_AXES] = {grad->shape[1], other->shape[1] / groups};
    if (of_input) {
        shape[0] = grad->shape[0];
        if (__builtin_mul_overflow(other->shape[1], groups, &shape[1]))
            return SB_INVALID("x would have more than 2^56 elements");
    }
    int64_t lengths[SB_WINDOW_AXES] = {0};
    SB_TRY(sb_window_attr(problem, of_input ? "size" : "kernel", 1, lengths));
    for (int axis = 2; axis < grad->rank; axis++)
        shape[axis] = lengths[SB_WINDOW_AXES - grad->rank + axis];
    SB_TRY(sb_tensor_init(outputs, NULL, sb_common_dtype(problem->operands, 2), grad->rank, shape));
    return sb_read_conv_gradient(problem, outputs, &(sb_conv_call){0});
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

/* A sample of the result needs that sample of grad, and a channel that column of the weight. */
static bool input_gradient_rows(const sb_problem *problem, int axis, uint32_t *axes) {
    axes[0] = axis == 0 ? 1U << 0 : 0;
    axes[1] = axis == 1 ? 1U << 1 : 0;
    return axis == 0 || (axis == 1 && sb_attr_integer(problem, "groups") == 1);
}

/* The result's first axis runs along the channels of grad, and its second along those of x. */
static bool weight_gradient_rows(const sb_problem *problem, int axis, uint32_t *axes) {
    axes[0] = axis == 0 ? 1U << 1 : 0;
    axes[1] = axis == 1 ? 1U << 1 : 0;
    return axis <= 1 && sb_attr_integer(problem, "groups") == 1;
}

static const sb_attr_info
    size_attr = {"size", SB_ATTR_INTS, true, 0,
                 "the length of each spatial axis of x, or one for all"},
    kernel_attr = {"kernel", SB_ATTR_INTS, true, 0,
                   "the weight's taps along each spatial axis, or one count for all"},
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

static const sb_attr_info *const input_gradient_attrs[] = {&size_attr, &stride_attr, &padding_attr,
                                                           &dilation_attr, &groups_attr};

static const char *const input_gradient_cases[] = {
    "[0,3,4] [3,2,2] size=5",
    "[2,0,6] [0,3,2] size=5 padding=1",
    "[2,7,19] [7,5,3] size=37 stride=2 padding=1",
    "[2,9,5,7] [9,7,3,3] size=5,7 padding=1",
    "[2,9,3,4] [9,1,3,3] size=6,7 stride=2 padding=1 groups=9",
    "f32[2,70,2,4] [70,7,1,1] size=3,8 stride=2",
    "f32[1,7,2,2] [7,2,4,3] size=9,6 stride=4,3",
    "f32[1,8,10,3] [8,3,2,3] size=9,11 stride=1,3 padding=2,0 dilation=3,2 groups=2",
    "bf16[1,5,5,3,5] [5,3,2,3,2] size=4,5,6 stride=1,2,1 padding=1,1,0",
    "wide bf16[1,19,3,4] wide bf16[19,7,3,3] size=5,7 stride=2 padding=1 ->f32",
    "wide f16[1,4,6,7] wide f16[4,1,5,5] size=6,7 padding=2 groups=4 ->f32",
    NULL};

const sb_op sb_op_conv_backward_input = {
    .info = {.name = "conv_backward_input",
             .summary = "the gradient of conv for its x, whose spatial axes have this size",
             .inputs = "grad, weight",
             .min_inputs = 2,
             .max_inputs = 2,
             .output_count = 1,
             SB_ATTRS(input_gradient_attrs),
             .dtypes = SB_FLOAT_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = input_gradient_cases},
    .variant = SB_CONV_OF_INPUT,
    .infer = infer_gradient,
    .kernels = {[SB_CPU] = {sb_conv_input_gradient_plan, sb_conv_input_gradient_run}},
    .reference = sb_conv_input_gradient_reference,
    .row_axes = input_gradient_rows};

static const sb_attr_info *const weight_gradient_attrs[] = {
    &kernel_attr, &stride_attr, &padding_attr, &dilation_attr, &groups_attr};

static const char *const weight_gradient_cases[] = {
    "[0,3,6] [0,2,5] kernel=2 padding=1",
    "[2,3,4] [2,0,5] kernel=2",
    "[4,7,19] [4,5,37] kernel=3 stride=2 padding=1",
    "[2,7,5,7] [2,3,5,7] kernel=3 padding=1",
    "[4,9,6,7] [4,9,6,7] kernel=3 padding=1 groups=9",
    "f32[4,7,3,7] [4,20,3,7] kernel=1",
    "f32[1,7,2,2] [1,2,9,6] kernel=4,3 stride=4,3",
    "f32[3,8,10,3] [3,6,9,11] kernel=2,3 stride=1,3 padding=2,0 dilation=3,2 groups=2",
    "bf16[1,5,5,3,5] [1,3,4,5,6] kernel=2,3,2 stride=1,2,1 padding=1,1,0",
    "wide bf16[3,7,3,4] wide bf16[3,5,5,7] kernel=3 stride=2 padding=1 ->f32",
    "wide f16[2,4,6,7] wide f16[2,4,6,7] kernel=5 padding=2 groups=4 ->f32",
    NULL};

const sb_op sb_op_conv_backward_weight = {
    .info = {.name = "conv_backward_weight",
             .summary = "the gradient of conv for its weight, whose spatial axes are this kernel",
             .inputs = "grad, x",
             .min_inputs = 2,
             .max_inputs = 2,
             .output_count = 1,
             SB_ATTRS(weight_gradient_attrs),
             .dtypes = SB_FLOAT_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = weight_gradient_cases},
    .variant = SB_CONV_OF_WEIGHT,
    .infer = infer_gradient,
    .kernels = {[SB_CPU] = {sb_conv_weight_gradient_plan, sb_conv_weight_gradient_run}},
    .reference = sb_conv_weight_gradient_reference,
    .row_axes = weight_gradient_rows};
