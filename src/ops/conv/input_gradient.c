/* The gradient of x is a few convolutions of grad, so that a stride costs no products with zeros.
 *
 * Along an axis, the elements of x that lie a stride apart form a phase, and all of them meet the
 * same taps. If the first of those is t, element q of the phase is q*stride - padding + t*dilation.
 * Its gradient is a convolution of grad with a stride of 1, whose kernel is the phase's taps from
 * the last to the first. Elements in a phase that no tap meets have a gradient of +0. */
#include "core/arithmetic.h"
#include "kernels/copy/copy.h"
#include "ops/conv/forward.h"

#include <inttypes.h>

/* Phases whose first taps are neighbours, and which differ only in their weights and places. One
 * convolution serves them all. Where windows do not overlap, that is usually the whole axis. */
typedef struct phases {
    int64_t first_tap, count;
    int64_t taps;              /* of each phase */
    int64_t first_q, elements; /* those of a phase that lie in x */
} phases;

typedef struct phase_plan {
    int64_t weight_offset, out_offset; /* in bytes */
    sb_forward_plan forward;
} phase_plan;

typedef struct input_gradient_plan {
    bool clears; /* the output is filled with zeros first */
    sb_copy clearing;
    int64_t count;
    phase_plan phases[];
} input_gradient_plan;

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    while (b) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* From one tap of a phase to the next. */
static int64_t tap_step(const sb_window_axis *axis) {
    return axis->stride / greatest_common_divisor(axis->stride, axis->dilation);
}

/* The phases that some tap meets. */
static int64_t count_phases(const sb_window_axis *axis) {
    return sb_min(axis->kernel, tap_step(axis));
}

/* The least q whose q*stride is at least `place`, which may be negative. */
static int64_t first_multiple(int64_t place, int64_t stride) {
    return place > 0 ? sb_divide_up(place, stride) : place / stride;
}

static phases one_phase(const sb_window_axis *axis, int64_t tap) {
    const int64_t shift = axis->padding - tap * axis->dilation;
    const int64_t first = first_multiple(shift, axis->stride);
    return (phases){.first_tap = tap,
                    .count = 1,
                    .taps = sb_divide_up(axis->kernel - tap, tap_step(axis)),
                    .first_q = first,
                    .elements = first_multiple(axis->length + shift, axis->stride) - first};
}

/* Moves on to the next phases that have any elements, starting from all zeros. */
static bool next_phases(const sb_window_axis *axis, phases *at) {
    const int64_t end = count_phases(axis);
    do {
        if (at->first_tap + at->count == end)
            return false;
        *at = one_phase(axis, at->first_tap + at->count);
    } while (at->elements == 0);
    for (; at->first_tap + at->count < end; at->count++) {
        const phases next = one_phase(axis, at->first_tap + at->count);
        if (next.taps != at->taps || next.first_q != at->first_q || next.elements != at->elements)
            break;
    }
    return true;
}

static int64_t count_convolutions(const sb_window *window) {
    int64_t product = 1;
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        int64_t count = 0;
        for (phases at = {0}; next_phases(&window->axis[i], &at);)
            count++;
        product *= count;
    }
    return product;
}

/* Keeps `length` elements of a spatial axis, `step` apart. */
static void thin_out(sb_tensor *view, int axis, int64_t length, int64_t step) {
    const int own = sb_window_tensor_axis(view, axis);
    if (own < 2)
        return;
    view->shape[own] = length;
    view->strides[own] *= length > 1 ? step : 0;
}

static sb_status plan_phases(phase_plan *made, const sb_problem *problem, const sb_conv_call *call,
                             const phases at[SB_WINDOW_AXES], sb_planner *planner) {
    const sb_tensor *grad = problem->operands[0];
    sb_tensor weight = *call->weight, out = *call->x;
    weight.strides[0] = call->weight->strides[1];
    weight.strides[1] = call->weight->strides[0];
    sb_forward_problem forward = {
        .call = {.x = grad,
                 .weight = &weight,
                 .groups = call->groups,
                 .inputs = call->outputs,
                 .outputs = call->inputs},
        .out = &out,
        .weight_group_stride = call->outputs * call->weight->strides[0],
        .work = sb_working_type(problem->operands, 3),
        .arithmetic = sb_arithmetic_for(&planner->settings, grad->dtype, weight.dtype)};
    for (int i = SB_WINDOW_AXES - 1; i >= 0; i--) {
        const sb_window_axis *axis = &call->window.axis[i];
        const int64_t step = tap_step(axis), dilation = step * axis->dilation / axis->stride;
        forward.call.window.axis[i] =
            (sb_window_axis){.length = axis->outputs,
                             .outputs = at[i].elements,
                             .kernel = at[i].taps,
                             .stride = 1,
                             .padding = (at[i].taps - 1) * dilation - at[i].first_q,
                             .dilation = dilation};
        const int64_t weight_stride = sb_spatial_stride(call->weight, i);
        const int64_t out_stride = sb_spatial_stride(call->x, i);
        const int64_t last_tap = at[i].first_tap + (at[i].taps - 1) * step;
        const int64_t first_element =
            at[i].first_q * axis->stride - axis->padding + at[i].first_tap * axis->dilation;
        made->weight_offset += last_tap * weight_stride * sb_element_bytes(weight.dtype);
        made->out_offset += first_element * out_stride * sb_element_bytes(out.dtype);
        thin_out(&weight, i, at[i].taps, -step);
        thin_out(&out, i, at[i].elements, axis->stride);
        if (at[i].count > 1)
            sb_axes_add(
                &forward.repeats,
                (sb_axis){
                    at[i].count,
                    {[SB_GEMM_A] = weight_stride, [SB_GEMM_OUT] = axis->dilation * out_stride}});
    }
    /* The convolutions run one after another, in one workspace. The first describes them all. */
    sb_planner own = {.settings = planner->settings};
    SB_TRY(sb_plan_forward(&made->forward, &forward, &own));
    if (planner->flops == 0)
        sb_plan_note(planner, "%s", own.kernel);
    planner->workspace = sb_max(planner->workspace, own.workspace);
    planner->tasks = sb_max(planner->tasks, own.tasks);
    planner->flops += own.flops;
    return SB_OK;
}

sb_status sb_conv_input_gradient_plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *out = sb_output(problem);
    sb_conv_call call;
    SB_TRY(sb_read_conv_gradient(problem, out, &call));
    const int64_t count =
        sb_tensor_count(out) && call.outputs ? count_convolutions(&call.window) : 0;
    input_gradient_plan *made =
        sb_plan_state(planner, sizeof *made + (size_t)count * sizeof(phase_plan));
    if (!made)
        return SB_ERROR_MEMORY;

    const sb_window_axis *axes = call.window.axis;
    made->clears = count == 0;
    for (int i = 0; i < SB_WINDOW_AXES; i++)
        made->clears |= count_phases(&axes[i]) < axes[i].stride;
    sb_copy_init(&made->clearing, out, &(sb_tensor){0}, NULL, 0);
    if (count != 1)
        sb_plan_note(planner, "%" PRId64 " convolutions", count);
    if (count == 0)
        return SB_OK;

    phases at[SB_WINDOW_AXES];
    for (at[0] = (phases){0}; next_phases(&axes[0], &at[0]);)
        for (at[1] = (phases){0}; next_phases(&axes[1], &at[1]);)
            for (at[2] = (phases){0}; next_phases(&axes[2], &at[2]);)
                SB_TRY(plan_phases(&made->phases[made->count++], problem, &call, at, planner));
    return SB_OK;
}

sb_status sb_conv_input_gradient_run(const void *state, const sb_launch *launch) {
    const input_gradient_plan *made = state;
    char *grad = launch->data[0], *weight = launch->data[1], *out = launch->data[2];
    if (made->clears)
        sb_copy_all(&made->clearing, out, &(double){0}, NULL, launch);
    for (const phase_plan *phase = made->phases; phase < made->phases + made->count; phase++)
        sb_run_forward(&phase->forward, grad, weight + phase->weight_offset, NULL,
                       out + phase->out_offset, launch);
    return SB_OK;
}
