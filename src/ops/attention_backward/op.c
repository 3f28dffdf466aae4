#include "gpu/steps.h"
#include "ops/attention_backward/attention_backward.h"

#include <math.h>

int sb_backward_position(const sb_problem *problem, int tensor) {
    const bool has_sinks = problem->op->variant & SB_WITH_SINKS;
    if (tensor < SB_BIAS)
        return tensor;
    if (tensor == SB_BIAS)
        return problem->input_count > SB_BIAS + has_sinks ? problem->input_count - 1 : -1;
    if (tensor > SB_GRADIENT_OF_V && !has_sinks)
        return -1;
    return tensor == SB_SINK_SCORES ? SB_KEYS_VALUES + 1
                                    : problem->input_count + tensor - SB_GRADIENT_OF_Q;
}

sb_scores sb_read_scores(const sb_problem *problem) {
    const int64_t *q = problem->operands[SB_QUERIES]->shape, *k = problem->operands[SB_KEYS]->shape;
    return (sb_scores){k[1] ? q[1] / k[1] : 0,
                       q[2],
                       k[2],
                       sb_attr_integer(problem, "causal") != 0,
                       sb_attr_value(problem, "offset")->given ? sb_attr_integer(problem, "offset")
                                                               : k[2] - q[2],
                       sb_attr_integer(problem, "window")};
}

static sb_status check_shapes(const sb_tensor *const *inputs) {
    const sb_tensor *grad = inputs[SB_OF_RESULT], *q = inputs[SB_QUERIES], *k = inputs[SB_KEYS],
                    *v = inputs[SB_KEYS_VALUES];
    sb_tensor result = *q, values = *k;
    result.shape[3] = values.shape[3] = v->rank == 4 ? v->shape[3] : 0;
    if (q->rank == 4 && k->rank == 4 && sb_same_shape(grad, &result) && sb_same_shape(v, &values) &&
        q->shape[0] == k->shape[0] && q->shape[3] == k->shape[3] && q->shape[3] &&
        !(k->shape[1] ? q->shape[1] % k->shape[1] : q->shape[1]))
        return SB_OK;
    return SB_INVALID("grad is %.80s, q %.80s, k %.80s and v %.80s, but they must be attention's "
                      "result and inputs, as [batch, heads, tokens, width]",
                      sb_shape_of(grad).text, sb_shape_of(q).text, sb_shape_of(k).text,
                      sb_shape_of(v).text);
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *const *inputs = problem->operands;
    SB_TRY(check_shapes(inputs));
    const sb_scores scores = sb_read_scores(problem);
    if (sb_attr_value(problem, "offset")->given &&
        (!scores.causal || scores.offset < -SB_MAX_ELEMENTS || scores.offset > SB_MAX_ELEMENTS))
        return SB_INVALID("offset needs causal=1, and to be in range");
    if (scores.window && (!scores.causal || scores.window < 0 || scores.window > SB_MAX_ELEMENTS))
        return SB_INVALID("window needs causal=1, and to be in range");
    const sb_tensor *mask = sb_backward_tensor(problem, SB_BIAS),
                    *sinks = sb_backward_tensor(problem, SB_SINK_SCORES);
    if (mask) {
        sb_tensor shape = *inputs[SB_QUERIES];
        shape.shape[3] = scores.keys;
        if (sb_is_integer(mask->dtype))
            return SB_INVALID("the mask must be bool or a float, not %s",
                              sb_dtype_name(mask->dtype));
        SB_TRY(sb_check_broadcasts("the mask", mask, &shape));
    }
    for (int i = 0; i < 3; i++)
        SB_TRY(sb_tensor_init(&outputs[i], NULL, inputs[SB_QUERIES + i]->dtype, 4,
                              inputs[SB_QUERIES + i]->shape));
    if (!sinks)
        return SB_OK;
    const int64_t *q = inputs[SB_QUERIES]->shape;
    SB_TRY(sb_check_sinks(sinks, q[1]));
    return sb_tensor_init(&outputs[SB_SINK_TERMS - SB_GRADIENT_OF_Q], NULL,
                          sb_work_dtype(sb_working_type(inputs, problem->input_count)), 4,
                          (int64_t[]){q[0], q[1], q[2], 1});
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    sb_broadcast_row_axes(problem, 0, 4, axis, axes);
    return axis == 0;
}

static const sb_attr_info
    scale = {"scale", SB_ATTR_SCALAR, false, NAN,
             "multiplies the scores (default: 1 / sqrt(width))"},
    causal = {"causal", SB_ATTR_INT, false, 0, "a query sees no key after its own position"},
    offset = {"offset", SB_ATTR_INT, false, NAN,
              "the first query's position; if not given, the last query is at the last key"},
    window = {"window", SB_ATTR_INT, false, 0,
              "a query sees only this many keys, up to its own position; 0 for all"};
static const sb_attr_info *const attrs[] = {&scale, &causal, &offset, &window, &sb_softcap_attr};

static const char *const cases[] = {
    "[2,4,19,5] [2,4,19,8] [2,2,19,8] [2,2,19,5] causal=1",
    "[2,1,3,4] [2,1,3,4] [2,1,70,4] [2,1,70,4] bool[2,1,3,70] scale=0.7",
    "[1,3,25,2] [1,3,25,3] [1,1,6,3] [1,1,6,2] [3,1,6] causal=1 offset=-2",
    "[1,2,3,2] [1,2,3,2] [1,2,0,2] [1,2,0,2]",
    "[1,2,0,2] [1,2,0,2] [1,2,3,2] [1,2,3,2]",
    "[1,2,30,3] [1,2,30,4] [1,1,90,4] [1,1,90,3] bool[90] causal=1 window=21",
    "wide bf16[1,2,70,64] bf16[1,2,70,64] bf16[1,1,70,64] wide bf16[1,1,70,64] causal=1",
    "f16[1,1,20,128] f16[1,1,20,128] f16[1,1,70,128] f16[1,1,70,128] causal=1 window=33",
    "bf16[1,1,9,256] bf16[1,1,9,256] bf16[1,1,20,256] bf16[1,1,20,256] ->f32",
    "[1,2,5,3] [1,2,5,4] [1,1,11,4] [1,1,11,3] [11] causal=1 softcap=0.7",
    "bf16[1,1,5,64] bf16[1,1,5,64] bf16[1,1,20,64] bf16[1,1,20,64] causal=1 softcap=2 ->f32",
    NULL};

static const char *const sink_cases[] = {
    "[2,4,3,5] [2,4,3,8] [2,2,4,8] [2,2,4,5] [4] causal=1",
    "[1,3,6,2] [1,3,6,3] [1,1,5,3] [1,1,5,2] f32[3] [3,1,5] causal=1 offset=-2 softcap=0.7",
    "[1,2,3,2] [1,2,3,2] [1,2,0,2] [1,2,0,2] [2]",
    "[1,2,3,0] [1,2,3,2] [1,2,4,2] [1,2,4,0] [2]",
    "bf16[1,2,4,64] bf16[1,2,4,64] bf16[1,1,20,64] bf16[1,1,20,64] wide f32[2] bool[4,20] ->f32",
    "f16[1,3,5,8] f16[1,3,5,8] f16[1,1,9,8] f16[1,1,9,8] f64[3] scale=2",
    NULL};

/* `sinks` is 1 if the operator takes them, and else 0. They come before the mask. */
#define GRADIENTS(op_name, sinks, text, input_names, case_list)                                    \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = (input_names),                                                          \
                 .min_inputs = SB_BIAS + (sinks),                                                  \
                 .max_inputs = SB_BIAS + (sinks) + 1,                                              \
                 .output_count = 3 + (sinks),                                                      \
                 SB_ATTRS(attrs),                                                                  \
                 .dtypes = SB_FLOAT_DTYPES,                                                        \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (case_list)},                                                            \
        .variant = (sinks)*SB_WITH_SINKS, .own_dtypes = 1U << (SB_BIAS + (sinks)),                 \
        .masks = 1U << SB_BIAS | 1U << (SB_BIAS + (sinks)), .infer = infer,                        \
        .kernels = {[SB_CPU] = {sb_attention_backward_plan, sb_attention_backward_run},            \
                    SB_ON_GPUS(sb_attention_backward_gpu_plan)},                                   \
        .reference = sb_attention_backward_reference, .row_axes = row_axes                         \
    }

const sb_op sb_op_attention_backward =
    GRADIENTS("attention_backward", 0, "the gradients of attention's q, k and v",
              "grad, q, k, v, [mask]", cases);
const sb_op sb_op_attention_with_sinks_backward =
    GRADIENTS("attention_with_sinks_backward", 1,
              "the gradients of q, k and v, and each query's term of its sink's gradient",
              "grad, q, k, v, sinks, [mask]", sink_cases);
