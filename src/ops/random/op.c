#include "core/kernel_table.h"
#include "gpu/steps.h"
#include "kernels/order/order.h"
#include "ops/random/random.h"

#include <inttypes.h>
#include <math.h>

SB_KERNEL_TABLE(sb_random_kernel, sb_fill_kernels);
SB_KERNEL_TABLE(sb_random_kernel, sb_sample_kernels);

static sb_status check_whole(const char *name, double value) {
    if (value >= 0 && value < 0x1p53 && value == (double)(int64_t)value)
        return SB_OK;
    return SB_INVALID("%s must be a whole number from 0 to 2^53 - 1, not %.17g", name, value);
}

static sb_status check_fill_scalars(const double *scalars) {
    SB_TRY(check_whole("seed", scalars[SB_FILL_SEED]));
    return check_whole("offset", scalars[SB_FILL_OFFSET]);
}

static sb_status check_range(const double *scalars, double width) {
    if (!(scalars[SB_FILL_FIRST] <= scalars[SB_FILL_SECOND] && isfinite(width)))
        return SB_INVALID("low=%g and high=%g must be in order, and a finite distance apart",
                          scalars[SB_FILL_FIRST], scalars[SB_FILL_SECOND]);
    return check_fill_scalars(scalars);
}

static sb_status check_f32_range(const double *scalars) {
    return check_range(scalars, (float)scalars[SB_FILL_SECOND] - (float)scalars[SB_FILL_FIRST]);
}

static sb_status check_f64_range(const double *scalars) {
    return check_range(scalars, scalars[SB_FILL_SECOND] - scalars[SB_FILL_FIRST]);
}

static sb_status check_normal_scalars(const double *scalars) {
    const double mean = scalars[SB_FILL_FIRST], deviation = scalars[SB_FILL_SECOND];
    if (!(isfinite(mean) && isfinite(deviation) && deviation >= 0))
        return SB_INVALID("mean=%g and std=%g must be finite, and std not negative", mean,
                          deviation);
    return check_fill_scalars(scalars);
}

static sb_status check_sample_scalars(const double *scalars) {
    const double temperature = scalars[SB_SAMPLE_TEMPERATURE], top_p = scalars[SB_SAMPLE_TOP_P];
    if (!(temperature >= 0 && temperature <= 1e30))
        return SB_INVALID("temperature must be from 0 to 1e30, not %g", temperature);
    if (!(top_p >= 0 && top_p <= 1))
        return SB_INVALID("top_p must be from 0 to 1, not %g", top_p);
    SB_TRY(check_whole("top_k", scalars[SB_SAMPLE_TOP_K]));
    return check_whole("seed", scalars[SB_SAMPLE_SEED]);
}

static sb_status infer_fill(const sb_problem *problem, sb_tensor *outputs) {
    const sb_value *shape = sb_attr_value(problem, "shape");
    return sb_tensor_init(outputs, NULL, SB_F32, shape->count, shape->integers);
}

static sb_status plan_fill(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *out = sb_output(problem);
    if (!sb_is_float(out->dtype))
        return SB_INVALID("the output is %s, but must be a float", sb_dtype_name(out->dtype));
    sb_random_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    made->kind = (sb_drawing)problem->op->variant;
    sb_lines_init(&made->lines, out, UINT32_MAX, (const sb_tensor *[]){out, NULL, NULL, NULL});
    made->shares = sb_share_out(made->lines.length, made->kind == SB_NORMAL ? 6 : 3, 0, planner);
    made->body = sb_fill_kernels[planner->settings.isa][sb_working_type(&out, 1)]->body;
    planner->check_scalars = made->kind == SB_NORMAL ? check_normal_scalars
                             : out->dtype == SB_F64  ? check_f64_range
                                                     : check_f32_range;
    sb_plan_note(planner, "Philox4x32-10");
    return SB_OK;
}

static sb_status infer_sample(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *logits = problem->operands[0];
    if (!logits->rank || !logits->shape[logits->rank - 1] ||
        logits->shape[logits->rank - 1] > SB_MAX_TOKENS)
        return SB_INVALID("the logits are %s, but their last axis must have 1 to %d tokens",
                          sb_shape_of(logits).text, SB_MAX_TOKENS);
    if (problem->input_count == 2)
        return SB_INVALID("seeds need counters beside them");
    SB_TRY(sb_tensor_init(outputs, NULL, SB_I64, logits->rank - 1, logits->shape));
    for (int i = 1; i < problem->input_count; i++) {
        const char *name = i == 1 ? "seeds" : "counters";
        if (!sb_is_integer(problem->operands[i]->dtype))
            return SB_INVALID("%s must be integers, not %s", name,
                              sb_dtype_name(problem->operands[i]->dtype));
        SB_TRY(sb_check_broadcasts(name, problem->operands[i], outputs));
    }
    return SB_OK;
}

void sb_sample_lines(const sb_problem *problem, sb_lines *lines) {
    const sb_tensor *logits = problem->operands[0], *out = sb_output(problem);
    sb_tensor views[SB_AXIS_OPERANDS] = {sb_with_axis(out, out->rank), *logits};
    for (int i = 1; i < problem->input_count; i++)
        views[SB_SAMPLE_LOGITS + i] =
            sb_with_axis(problem->operands[i], problem->operands[i]->rank);
    sb_lines_init(lines, logits, 1U << out->rank,
                  (const sb_tensor *[]){views, views + 1, views + 2, views + 3});
}

static sb_status plan_sample(const sb_problem *problem, sb_planner *planner) {
    sb_random_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    const sb_tensor *logits = problem->operands[0];
    made->input_count = problem->input_count;
    sb_sample_lines(problem, &made->lines);
    const int64_t room = sb_round_up(made->lines.length, SB_CACHE_LINE);
    made->shares =
        sb_share_out(made->lines.count, 5 * (double)room,
                     room * (int64_t)(2 * sizeof(sb_item) + 2 * sizeof(int64_t)), planner);
    made->body = sb_sample_kernels[planner->settings.isa][sb_working_type(&logits, 1)]->body;
    planner->check_scalars = check_sample_scalars;
    planner->flops = 4 * (double)sb_tensor_count(logits);
    sb_plan_note(planner, "integer weights for %" PRId64 " tokens", made->lines.length);
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    const sb_random_plan *made = state;
    sb_random_job job = {made, launch->scalars, {launch->data[made->input_count]}};
    for (int i = 0; i < made->input_count; i++)
        job.data[SB_SAMPLE_LOGITS + i] = launch->data[i];
    sb_run_shares(&made->shares, launch, made->body, &job);
    return SB_OK;
}

/* Without counters, a row's number is its counter. */
static bool sample_row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    axes[0] = 1U << axis;
    sb_broadcast_row_axes(problem, 1, sb_output(problem)->rank, axis, axes);
    return problem->input_count > 1;
}

static const sb_attr_info shape = {"shape", SB_ATTR_INTS, true, 0, "the output's shape"},
                          low = {"low", SB_ATTR_SCALAR, false, 0, "the least value"},
                          high = {"high", SB_ATTR_SCALAR, false, 1, "the end of the range"},
                          mean = {"mean", SB_ATTR_SCALAR, false, 0, "the mean"},
                          deviation = {"std", SB_ATTR_SCALAR, false, 1, "the standard deviation"},
                          seed = {"seed", SB_ATTR_SCALAR, false, 0, "the generator's key"},
                          offset = {"offset", SB_ATTR_SCALAR, false, 0,
                                    "the number of the first element"},
                          temperature = {"temperature", SB_ATTR_SCALAR, false, 1,
                                         "divides the logits; 0 takes the largest"},
                          top_k = {"top_k", SB_ATTR_SCALAR, false, 0,
                                   "draw among this many tokens at most; 0 for all"},
                          top_p = {"top_p", SB_ATTR_SCALAR, false, 1,
                                   "draw among the fewest tokens that hold this share"};
static const sb_attr_info *const uniform_attrs[] = {&shape, &low, &high, &seed, &offset};
static const sb_attr_info *const normal_attrs[] = {&shape, &mean, &deviation, &seed, &offset};
static const sb_attr_info *const sample_attrs[] = {&temperature, &top_k, &top_p, &seed};

static const char *const uniform_cases[] = {
    "shape=",
    "shape=3,0",
    "shape=9,131 seed=5",
    "shape=7,19 low=-2 high=3 seed=9007199254740991 offset=17179869183 ->f64",
    "shape=301 offset=3 ->f16",
    "shape=301 high=7 ->bf16",
    NULL};
static const char *const normal_cases[] = {
    "shape=",
    "shape=3,0",
    "shape=9,131 seed=5",
    "shape=7,19 mean=-2 std=3 seed=9007199254740991 offset=17179869183 ->f64",
    "shape=301 offset=3 ->f16",
    "shape=301 std=7 ->bf16",
    NULL};
static const char *const sample_cases[] = {"[1]",
                                           "[6,9] temperature=0",
                                           "[40,7] seed=3",
                                           "[4,3,100] i64[4,1] i32[3] temperature=0.7 top_k=9",
                                           "[9,200] i64[9] i64[9] top_p=0.8",
                                           "[9,200] i64[] i64[9] temperature=3 top_k=60 top_p=0.5",
                                           NULL};

#define FILL(op_name, kind, text, attr_list, case_list)                                            \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = "none",                                                                 \
                 .output_count = 1,                                                                \
                 SB_ATTRS(attr_list),                                                              \
                 .dtypes = SB_FLOAT_DTYPES,                                                        \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (case_list)},                                                            \
        .variant = (kind), .infer = infer_fill,                                                    \
        .kernels = {[SB_CPU] = {plan_fill, run}, SB_ON_GPUS(sb_fill_gpu_plan)},                    \
        .reference = sb_fill_reference                                                             \
    }

const sb_op sb_op_uniform = FILL("uniform", SB_UNIFORM, "seeded numbers, uniform from low to high",
                                 uniform_attrs, uniform_cases);
const sb_op sb_op_normal =
    FILL("normal", SB_NORMAL, "seeded numbers, normally distributed", normal_attrs, normal_cases);

const sb_op sb_op_sample = {
    .info = {.name = "sample",
             .summary = "a token for each row of logits, drawn by softmax",
             .inputs = "logits, [seeds, counters]",
             .min_inputs = 1,
             .max_inputs = 3,
             .output_count = 1,
             SB_ATTRS(sample_attrs),
             .dtypes = SB_FLOAT_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = sample_cases},
    .variant = SB_SAMPLE,
    .own_dtypes = 1 << 1 | 1 << 2,
    .fixed_dtype = true,
    .infer = infer_sample,
    .kernels = {[SB_CPU] = {plan_sample, run}, SB_ON_GPUS(sb_sample_gpu_plan)},
    .reference = sb_sample_reference,
    .row_axes = sample_row_axes};
