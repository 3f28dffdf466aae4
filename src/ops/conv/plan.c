/* A convolution is a contraction with the output channels as rows, the positions as columns and
 * the groups as the batch. Under `ieee`, groups too thin for that go directly, across planes. */
#include "core/arithmetic.h"
#include "core/kernel_table.h"
#include "ops/conv/conv.h"

SB_KERNEL_TABLE(sb_unfold_kernel, sb_unfold_kernels);
SB_KERNEL_TABLE(sb_depthwise_kernel, sb_depthwise_kernels);

typedef struct conv_plan {
    bool has_bias;
    const sb_depthwise_kernel *direct; /* NULL for a contraction */
    union {
        sb_depthwise depthwise;
        struct {
            sb_gemm gemm;
            sb_unfolding unfolding;
        };
    };
} conv_plan;

static int64_t bias_stride(const sb_conv_call *call) {
    return call->bias ? call->bias->strides[0] : 0;
}

static bool plan_depthwise(conv_plan *made, const sb_conv_call *call, const sb_problem *problem,
                           sb_work work, sb_planner *planner) {
    enum { ROWS_WORTH_A_TILE = 4 };
    const sb_tensor *x = call->x, *weight = call->weight, *out = sb_output(problem);
    const sb_depthwise_kernel *kernel = sb_depthwise_kernels[planner->settings.isa][work];
    sb_depthwise plan = {.planes = {.window = call->window, .pads = true, .lanes = kernel->lanes},
                         .weight_dtype = weight->dtype,
                         .bias_dtype = call->bias ? call->bias->dtype : SB_F32};
    if (call->inputs != 1 || call->groups == 1 || call->outputs >= ROWS_WORTH_A_TILE ||
        !sb_planes_fit(&plan.planes))
        return false;

    sb_axes *axes = &plan.planes.axes;
    const int64_t each = call->outputs;
    sb_axes_add(axes, (sb_axis){each, {0, out->strides[1], weight->strides[0], bias_stride(call)}});
    sb_axes_add(axes, (sb_axis){call->groups,
                                {x->strides[1], each * out->strides[1], each * weight->strides[0],
                                 each * bias_stride(call)}});
    sb_axes_add(axes, (sb_axis){x->shape[0], {x->strides[0], out->strides[0]}});
    for (int i = 0; i < SB_WINDOW_AXES; i++)
        plan.weight_strides[i] = sb_spatial_stride(weight, i);

    const int64_t taps = sb_window_taps(&call->window);
    int64_t bytes = 0;
    plan.scratch.weights = sb_reserve(&bytes, taps * kernel->lanes * sb_work_bytes(work));
    plan.scratch.weight_places = sb_reserve(&bytes, taps * (int64_t)sizeof(sb_place));
    plan.scratch.taps = sb_reserve(&bytes, taps * (int64_t)sizeof(sb_place));
    plan.scratch.corners = sb_reserve(&bytes, SB_BOX_POSITIONS * (int64_t)sizeof(sb_place));
    sb_plan_note(planner, "depthwise, ");
    sb_planes_plan(&plan.planes, problem, bytes, planner);
    planner->flops *= 2;
    made->depthwise = plan;
    made->direct = kernel;
    return true;
}

static sb_unfolding describe_unfolding(const sb_conv_call *call) {
    const sb_tensor *x = call->x;
    sb_unfolding unfolding = {.window = call->window,
                              .dtype = x->dtype,
                              .channels = call->inputs,
                              .image_stride = x->strides[0],
                              .dense = true};
    int64_t plane = 1;
    for (int i = SB_WINDOW_AXES - 1; i >= 0; i--) {
        const int64_t length = call->window.axis[i].length;
        unfolding.strides[i] = length > 1 ? sb_spatial_stride(x, i) : plane;
        unfolding.dense &= unfolding.strides[i] == plane;
        plane *= length;
    }
    unfolding.channel_stride = call->inputs > 1 ? x->strides[1] : plane;
    unfolding.dense &= unfolding.channel_stride == plane;
    return unfolding;
}

/* Without padding, strides alone describe the unfolded input. The contraction's own packing then
 * does best where a window is one element or has long rows, and it may also swap the inputs. */
static bool needs_unfolding(const sb_unfolding *unfolding) {
    enum { LONG_ROW = 3 };
    const sb_window *window = &unfolding->window;
    const sb_window_axis *last = &window->axis[SB_WINDOW_AXES - 1];
    if (unfolding->channels == 0)
        return false;
    if (window->axis[0].padding || window->axis[1].padding || last->padding)
        return true;
    if (sb_window_taps(window) == 1)
        return unfolding->dense && last->stride == 2;
    if (last->outputs == 1)
        return false;
    return !unfolding->dense || last->stride <= 2 || last->kernel < LONG_ROW;
}

static sb_status plan_contraction(conv_plan *made, const sb_conv_call *call, const sb_tensor *out,
                                  sb_work work, sb_arithmetic arithmetic, sb_planner *planner) {
    const sb_tensor *x = call->x, *weight = call->weight;
    made->unfolding = describe_unfolding(call);
    const bool unfolds = needs_unfolding(&made->unfolding), strided = !unfolds && call->inputs;
    sb_gemm_problem gemm = {.work = work,
                            .arithmetic = arithmetic,
                            .dtypes = {weight->dtype, x->dtype, out->dtype,
                                       call->bias ? call->bias->dtype : out->dtype}};
    if (unfolds) {
        const sb_unfold_kernel *kernel =
            sb_unfold_kernels[planner->settings.isa][sb_gemm_dot_work(&gemm)];
        gemm.packer = (sb_gemm_packer){kernel->pack, &made->unfolding};
        sb_plan_note(planner, "unfolding");
    }
    for (int i = SB_WINDOW_AXES - 1; i >= 0; i--) {
        const sb_window_axis *axis = &call->window.axis[i];
        const int64_t along = strided ? sb_spatial_stride(x, i) : 0;
        if (axis->outputs > 1)
            sb_axes_add(
                &gemm.columns,
                (sb_axis){axis->outputs, {0, along * axis->stride, sb_spatial_stride(out, i)}});
        if (axis->kernel > 1)
            sb_axes_add(
                &gemm.depth,
                (sb_axis){axis->kernel, {sb_spatial_stride(weight, i), along * axis->dilation}});
    }
    sb_axes_add(&gemm.columns,
                (sb_axis){x->shape[0], {0, strided ? x->strides[0] : 0, out->strides[0]}});
    sb_axes_add(&gemm.depth,
                (sb_axis){call->inputs, {weight->strides[1], strided ? x->strides[1] : 0}});
    const int64_t each = call->outputs;
    sb_axes_add(&gemm.rows,
                (sb_axis){each, {weight->strides[0], 0, out->strides[1], bias_stride(call)}});
    sb_axes_add(&gemm.batch, (sb_axis){call->groups,
                                       {each * weight->strides[0], call->inputs * x->strides[1],
                                        each * out->strides[1], each * bias_stride(call)}});
    return sb_gemm_plan(&made->gemm, &gemm, planner);
}

sb_status sb_conv_plan(const sb_problem *problem, sb_planner *planner) {
    conv_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    if (sb_tensor_count(sb_output(problem)) == 0)
        return SB_OK;
    sb_conv_call call;
    SB_TRY(sb_read_conv(problem, &call));
    made->has_bias = call.bias;
    const sb_work work = sb_working_type(problem->operands, problem->input_count + 1);
    const sb_arithmetic arithmetic =
        sb_arithmetic_for(&planner->settings, call.x->dtype, call.weight->dtype);
    if (arithmetic == SB_ARITHMETIC_IEEE && plan_depthwise(made, &call, problem, work, planner))
        return SB_OK;
    return plan_contraction(made, &call, sb_output(problem), work, arithmetic, planner);
}

sb_status sb_conv_run(const void *state, const sb_launch *launch) {
    const conv_plan *made = state;
    void *x = launch->data[0], *weight = launch->data[1], *out = launch->data[2 + made->has_bias];
    void *bias = made->has_bias ? launch->data[2] : NULL;
    if (made->direct)
        made->direct->run(&made->depthwise, (void *[]){x, out, weight, bias}, launch);
    else
        sb_gemm_run(&made->gemm, (void *[]){weight, x, out, bias}, 1, made->has_bias,
                    launch->workspace, launch->threads);
    return SB_OK;
}
