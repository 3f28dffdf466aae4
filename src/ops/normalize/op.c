#include "gpu/steps.h"
#include "kernels/rows/rows.h"
#include "ops/normalize/normalize.h"

typedef struct normalize_plan {
    int input_count;
    sb_rows rows;
} normalize_plan;

sb_status sb_normalized_axes(const sb_problem *problem, uint32_t *along) {
    const sb_tensor *x = problem->operands[0];
    *along = 1U << x->rank >> 1;
    if (problem->op->variant == SB_CAUSAL_SOFTMAX)
        return x->rank >= 2 ? SB_OK
                            : SB_INVALID("x is %s, not [..., queries, keys]", sb_shape_of(x).text);
    SB_TRY(sb_attr_axes(problem, *along, along));
    return *along || !x->rank ? SB_OK : SB_INVALID("axis is an empty list");
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *x = problem->operands[0];
    uint32_t along;
    SB_TRY(sb_normalized_axes(problem, &along));
    for (int i = 1; i < problem->input_count; i++) {
        const char *name = i == 1 ? "weight" : "bias";
        const sb_tensor *factor = problem->operands[i];
        SB_TRY(sb_check_broadcasts(name, factor, x));
        if (factor->rank == 1 && x->rank > 1 && factor->shape[0] > 1 &&
            !(along >> (x->rank - 1) & 1))
            return SB_INVALID("%s, %s, would run along the last axis, which is not normalized; "
                              "give it the rank of x",
                              name, sb_shape_of(factor).text);
    }
    return sb_tensor_init(outputs, NULL, x->dtype, x->rank, x->shape);
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    static const sb_rows_kind kinds[] = {SB_ROWS_SOFTMAX, SB_ROWS_LOG_SOFTMAX, SB_ROWS_SOFTMAX,
                                         SB_ROWS_LAYER_NORM, SB_ROWS_RMS_NORM};
    normalize_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    const sb_tensor *x = problem->operands[0], *operands[SB_AXIS_OPERANDS] = {sb_output(problem)};
    for (int i = 0; i < problem->input_count; i++)
        operands[SB_ROWS_X + i] = problem->operands[i];
    uint32_t along;
    SB_TRY(sb_normalized_axes(problem, &along));
    made->input_count = problem->input_count;
    if (problem->op->variant == SB_LAYER_NORM || problem->op->variant == SB_RMS_NORM)
        planner->check_scalars = sb_check_eps;
    made->rows.queries = problem->op->variant == SB_CAUSAL_SOFTMAX ? x->shape[x->rank - 2] : 0;
    sb_rows_plan(&made->rows, kinds[problem->op->variant], operands, along,
                 sb_working_type(problem->operands, problem->input_count + 1), planner);
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    const normalize_plan *made = state;
    void *data[SB_AXIS_OPERANDS] = {launch->data[made->input_count]};
    for (int i = 0; i < made->input_count; i++)
        data[SB_ROWS_X + i] = launch->data[i];
    made->rows.kernel->run(&made->rows, data, launch->scalars[0], launch);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    const int rank = problem->operands[0]->rank;
    uint32_t along;
    sb_broadcast_row_axes(problem, 0, rank, axis, axes);
    return sb_normalized_axes(problem, &along) == SB_OK && !(along >> axis & 1) &&
           !(problem->op->variant == SB_CAUSAL_SOFTMAX && axis == rank - 2);
}

static const sb_attr_info axis_attr = {"axis", SB_ATTR_INTS, false, 0,
                                       "the axes along which a row runs (default: the last)"},
                          eps_attr = {"eps", SB_ATTR_SCALAR, false, 1e-5, "added under the root"};
static const sb_attr_info *const softmax_attrs[] = {&axis_attr}, *const norm_attrs[] = {&axis_attr,
                                                                                        &eps_attr};

static const char *const softmax_cases[] = {
    "[]", "[3,0]", "[9,37]", "[2,531]", "[21,5] axis=0", "[4,3,19] axis=0,2", "f32[40,300]", NULL};
static const char *const causal_cases[] = {"[1,1]", "[2,7,7]", "[5,150]", "[9,4]", NULL};
static const char *const layer_cases[] = {"[3,0]",
                                          "[9,37]",
                                          "[2,531] [531] [531]",
                                          "[21,5] f32[21,1] axis=0 eps=0.5",
                                          "[4,3,19] [3,19] [19] axis=1,2",
                                          "f32[40,300] f32[300] f32[300]",
                                          NULL};
static const char *const rms_cases[] = {"[3,0]",
                                        "[9,37]",
                                        "[2,531] [531]",
                                        "[21,5] f32[21,1] axis=0 eps=0.5",
                                        "[4,3,19] [3,19] axis=1,2",
                                        "f32[40,300] bf16[300]",
                                        NULL};

#define NORMALIZATION(op_name, kind, text, input_names, most_inputs, case_list, ...)               \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = (input_names),                                                          \
                 .min_inputs = 1,                                                                  \
                 .max_inputs = (most_inputs),                                                      \
                 .output_count = 1,                                                                \
                 .dtypes = SB_FLOAT_DTYPES,                                                        \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (case_list),                                                             \
                 __VA_ARGS__},                                                                     \
        .variant = (kind), .infer = infer,                                                         \
        .kernels = {[SB_CPU] = {plan, run}, SB_ON_GPUS(sb_normalize_gpu_plan)},                    \
        .reference = sb_normalize_reference, .row_axes = row_axes                                  \
    }

const sb_op sb_op_softmax = NORMALIZATION("softmax", SB_SOFTMAX, "exp(x), scaled to sum to 1", "x",
                                          1, softmax_cases, SB_ATTRS(softmax_attrs));
const sb_op sb_op_log_softmax =
    NORMALIZATION("log_softmax", SB_LOG_SOFTMAX, "the logarithm of softmax", "x", 1, softmax_cases,
                  SB_ATTRS(softmax_attrs));
const sb_op sb_op_causal_softmax =
    NORMALIZATION("causal_softmax", SB_CAUSAL_SOFTMAX,
                  "softmax of x[..., queries, keys] over the keys up to each query", "x", 1,
                  causal_cases, .attr_count = 0);
const sb_op sb_op_layer_norm = NORMALIZATION(
    "layer_norm", SB_LAYER_NORM, "each row with mean 0 and variance 1, times weight, plus bias",
    "x, [weight], [bias]", 3, layer_cases, SB_ATTRS(norm_attrs));
const sb_op sb_op_rms_norm =
    NORMALIZATION("rms_norm", SB_RMS_NORM, "each row over its root mean square, times weight",
                  "x, [weight]", 2, rms_cases, SB_ATTRS(norm_attrs));
