#include "core/kernel_table.h"
#include "ops/pool/pool.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_pool_kernel, sb_pool_kernels);

static sb_status read_required(const sb_problem *problem, const char *name, int64_t *values) {
    if (sb_attr_value(problem, name)->count == 0)
        return SB_INVALID("%s is empty", name);
    return sb_window_attr(problem, name, 1, values);
}

static sb_status read_adaptive(const sb_problem *problem, sb_window *window) {
    int64_t size[] = {1, 1, 1};
    SB_TRY(read_required(problem, "size", size));
    window->adaptive = true;
    for (int i = 0; i < SB_WINDOW_AXES; i++)
        window->axis[i].outputs = size[i];
    return SB_OK;
}

/* Only a window that starts in the padding, with a dilation longer than x, can step over x. */
static sb_status check_windows_meet_x(const sb_window *window, const sb_tensor *x, int along) {
    const sb_window_axis *axis = &window->axis[along];
    for (int64_t output = 0; axis->dilation > axis->length && output < axis->outputs; output++) {
        const int64_t start = sb_window_at(window, along, output).start;
        if (start >= 0)
            break;
        if (start + sb_round_up(-start, axis->dilation) >= axis->length)
            return SB_INVALID("with dilation %" PRId64 ", window %" PRId64
                              " along axis %d of shape %s holds only padding",
                              axis->dilation, output, sb_window_tensor_axis(x, along),
                              sb_shape_of(x).text);
    }
    return SB_OK;
}

static sb_status read_sliding(const sb_problem *problem, bool dilates, sb_window *window) {
    const sb_tensor *x = problem->operands[0];
    int64_t kernel[] = {1, 1, 1}, padding[] = {0, 0, 0}, dilation[] = {1, 1, 1};
    SB_TRY(read_required(problem, "kernel", kernel));
    int64_t stride[] = {kernel[0], kernel[1], kernel[2]};
    SB_TRY(sb_window_attr(problem, "stride", 1, stride));
    SB_TRY(sb_window_attr(problem, "padding", 0, padding));
    if (dilates)
        SB_TRY(sb_window_attr(problem, "dilation", 1, dilation));
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        if (padding[i] > kernel[i] / 2)
            return SB_INVALID("padding %" PRId64 " is more than half of kernel %" PRId64,
                              padding[i], kernel[i]);
        window->axis[i] = (sb_window_axis){.length = window->axis[i].length,
                                           .kernel = kernel[i],
                                           .stride = stride[i],
                                           .padding = padding[i],
                                           .dilation = dilation[i]};
    }
    SB_TRY(sb_window_count_outputs(window, x, sb_attr_integer(problem, "ceil_mode") != 0));
    for (int i = 0; i < SB_WINDOW_AXES; i++)
        SB_TRY(check_windows_meet_x(window, x, i));
    return SB_OK;
}

sb_status sb_read_pool(const sb_problem *problem, sb_pool_call *call, sb_window *window) {
    *call = (sb_pool_call){.kind = (sb_pooling)problem->op->variant};
    SB_TRY(sb_window_init(window, problem->operands[0]));
    if (call->kind == SB_ADAPTIVE_AVG_POOL)
        return read_adaptive(problem, window);
    if (call->kind == SB_AVG_POOL) {
        call->count_padding = sb_attr_integer(problem, "count_padding") != 0;
        call->divisor = sb_attr_integer(problem, "divisor");
        if (call->divisor < -INT32_MAX || call->divisor > INT32_MAX)
            return SB_INVALID("divisor is %" PRId64 ", whose size is over 2^31 - 1", call->divisor);
    }
    return read_sliding(problem, call->kind != SB_AVG_POOL, window);
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *x = problem->operands[0];
    sb_pool_call call;
    sb_window window;
    SB_TRY(sb_read_pool(problem, &call, &window));
    return sb_window_output(&window, x->shape[1], x,
                            call.kind == SB_MAX_POOL_INDICES ? SB_I64 : x->dtype, outputs);
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *x = problem->operands[0], *out = sb_output(problem);
    sb_pool_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    if (sb_tensor_count(out) == 0)
        return SB_OK;
    sb_planes *planes = &made->planes;
    SB_TRY(sb_read_pool(problem, &made->call, &planes->window));
    made->kernel = sb_pool_kernels[planner->settings.isa][sb_pool_work(problem)];
    planes->lanes = made->kernel->lanes;
    for (int axis = 1; axis >= 0; axis--)
        sb_axes_add(&planes->axes,
                    (sb_axis){x->shape[axis], {x->strides[axis], out->strides[axis]}});
    sb_planes_plan(planes, problem, sizeof(sb_pool_scratch), planner);
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    ((const sb_pool_plan *)state)->kernel->run(state, launch);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    (void)problem;
    axes[0] = 1U << axis;
    return axis < 2;
}

static const sb_attr_info
    kernel_attr = {"kernel", SB_ATTR_INTS, true, 0,
                   "the window's taps along each spatial axis, or one count for all"},
    stride_attr = {"stride", SB_ATTR_INTS, false, 0, "the step between windows (default: kernel)"},
    padding_attr = {"padding", SB_ATTR_INTS, false, 0,
                    "on both sides, at most half of kernel (default: 0)"},
    dilation_attr = {"dilation", SB_ATTR_INTS, false, 0, "the step between taps (default: 1)"},
    ceil_mode_attr = {"ceil_mode", SB_ATTR_INT, false, 0,
                      "keep a last window that overhangs the padding"},
    count_padding_attr = {"count_padding", SB_ATTR_INT, false, 1,
                          "count the padding among a window's elements"},
    divisor_attr = {"divisor", SB_ATTR_INT, false, 0,
                    "divide by this instead of the count, unless it is 0"},
    size_attr = {"size", SB_ATTR_INTS, true, 0,
                 "the outputs along each spatial axis, or one count for all"};

static const sb_attr_info *const max_attrs[] = {&kernel_attr, &stride_attr, &padding_attr,
                                                &dilation_attr, &ceil_mode_attr};
static const sb_attr_info *const avg_attrs[] = {
    &kernel_attr, &stride_attr, &padding_attr, &ceil_mode_attr, &count_padding_attr, &divisor_attr};
static const sb_attr_info *const adaptive_attrs[] = {&size_attr};

static const char *const max_cases[] = {
    "[0,2,4] kernel=2",
    "[2,3,37] kernel=3",
    "[2,9,7,10] kernel=3 stride=2 padding=1",
    "f32[1,17,9,11] kernel=2,3 stride=1,3 padding=1,0 dilation=3,2 ceil_mode=1",
    "bf16[1,2,4,5,6] kernel=2,3,2 stride=1,2,2 padding=0,1,1 ceil_mode=1",
    "f32[1,2,47,48] kernel=46,47 stride=1",
    NULL};
static const char *const avg_cases[] = {
    "[0,2,4] kernel=2",
    "[2,3,37] kernel=3",
    "[2,9,7,10] kernel=3 stride=2 padding=1 ceil_mode=1",
    "f32[1,17,9,11] kernel=4,5 stride=1,3 padding=2 count_padding=0",
    "bf16[1,2,4,5,6] kernel=2,3,2 stride=1,2,2 padding=0,1,1 divisor=7",
    "f32[1,2,47,48] kernel=46,47 stride=1",
    NULL};
static const char *const adaptive_cases[] = {"[0,2,4] size=2",
                                             "[2,3,37] size=5",
                                             "[2,9,7,7] size=1",
                                             "f32[1,17,5,11] size=7,4",
                                             "bf16[1,2,4,5,6] size=3,1,4",
                                             "f32[1,2,47,95] size=1,2",
                                             NULL};

#define POOL(op_name, pooling, text, its_attrs, its_cases)                                         \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = "x",                                                                    \
                 .min_inputs = 1,                                                                  \
                 .max_inputs = 1,                                                                  \
                 .output_count = 1,                                                                \
                 SB_ATTRS(its_attrs),                                                              \
                 .dtypes = (pooling) < SB_AVG_POOL ? SB_NUMBER_DTYPES : SB_FLOAT_DTYPES,           \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (its_cases)},                                                            \
        .variant = (pooling), .fixed_dtype = (pooling) < SB_AVG_POOL, .infer = infer,              \
        .kernels = {[SB_CPU] = {plan, run}}, .reference = sb_pool_reference, .row_axes = row_axes  \
    }

const sb_op sb_op_max_pool = POOL(
    "max_pool", SB_MAX_POOL, "the first largest element of each window of x[N, C, ...]; NaN wins",
    max_attrs, max_cases);
const sb_op sb_op_max_pool_indices = POOL(
    "max_pool_indices", SB_MAX_POOL_INDICES,
    "the index among the spatial axes of each element that max_pool takes", max_attrs, max_cases);
const sb_op sb_op_avg_pool = POOL(
    "avg_pool", SB_AVG_POOL, "the average of each window of x[N, C, ...]", avg_attrs, avg_cases);
const sb_op sb_op_adaptive_avg_pool = POOL(
    "adaptive_avg_pool", SB_ADAPTIVE_AVG_POOL,
    "the means of windows that cut x[N, C, ...] to a given size", adaptive_attrs, adaptive_cases);
