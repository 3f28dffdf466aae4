/* A convolution is a contraction with the output channels as rows, the positions as columns and
 * the groups as the batch, unless it is depthwise. */
#include "ops/conv/forward.h"

#include "core/arithmetic.h"
#include "core/kernel_table.h"

SB_KERNEL_TABLE(sb_depthwise_kernel, sb_depthwise_kernels);

static int64_t bias_stride(const sb_conv_call *call) {
    return call->bias ? call->bias->strides[0] : 0;
}

static void plan_depthwise(sb_forward_plan *made, const sb_forward_problem *problem,
                           sb_planner *planner) {
    const sb_conv_call *call = &problem->call;
    const sb_tensor *x = call->x, *weight = call->weight, *out = problem->out;
    made->direct = sb_depthwise_kernels[planner->settings.isa][problem->work];
    sb_depthwise *plan = &made->depthwise;
    *plan = (sb_depthwise){.planes.lanes = made->direct->lanes,
                           .channels_in_place =
                               problem->repeats.rank ? 0 : sb_channels_in_place(call, out)};
    sb_axes *axes = &plan->planes.axes;
    const int64_t each = call->outputs;
    sb_axes_add(axes, (sb_axis){each, {0, out->strides[1], weight->strides[0], bias_stride(call)}});
    sb_axes_add(axes, (sb_axis){call->groups,
                                {x->strides[1], each * out->strides[1],
                                 problem->weight_group_stride, each * bias_stride(call)}});
    if (!plan->channels_in_place)
        sb_axes_add(axes, (sb_axis){x->shape[0], {x->strides[0], out->strides[0]}});
    for (int i = 0; i < problem->repeats.rank; i++) {
        const sb_axis *repeat = &problem->repeats.axis[i];
        sb_axes_add(axes, (sb_axis){repeat->length,
                                    {0, repeat->strides[SB_GEMM_OUT], repeat->strides[SB_GEMM_A]}});
    }
    const int64_t taps = sb_window_taps(&call->window), block = plan->channels_in_place;
    sb_depthwise_plan(plan, call, out, (taps + 1) * sb_work_bytes(problem->work), planner);
    planner->flops *= (double)sb_axes_count(&problem->repeats);
    if (block)
        plan->planes.shares = sb_share_out(sb_divide_up(call->groups, block) * plan->positions,
                                           (double)taps * ((double)block / 8 + 2),
                                           plan->planes.shares.scratch_bytes, planner);
}

static sb_status plan_contraction(sb_forward_plan *made, const sb_forward_problem *problem,
                                  sb_planner *planner) {
    const sb_conv_call *call = &problem->call;
    const sb_tensor *weight = call->weight, *out = problem->out;
    sb_gemm_problem gemm = {.work = problem->work,
                            .arithmetic = problem->arithmetic,
                            .dtypes = {weight->dtype, call->x->dtype, out->dtype,
                                       call->bias ? call->bias->dtype : out->dtype},
                            .rows = problem->repeats};
    const sb_tensor x = sb_plan_unfolding(&made->unfolding, call, &gemm, SB_GEMM_B, planner);
    for (int i = SB_WINDOW_AXES - 1; i >= 0; i--) {
        const sb_window_axis *axis = &call->window.axis[i];
        const int64_t along = sb_spatial_stride(&x, i);
        if (axis->outputs > 1)
            sb_axes_add(
                &gemm.columns,
                (sb_axis){axis->outputs, {0, along * axis->stride, sb_spatial_stride(out, i)}});
        if (axis->kernel > 1)
            sb_axes_add(
                &gemm.depth,
                (sb_axis){axis->kernel, {sb_spatial_stride(weight, i), along * axis->dilation}});
    }
    sb_axes_add(&gemm.columns, (sb_axis){x.shape[0], {0, x.strides[0], out->strides[0]}});
    sb_axes_add(&gemm.depth, (sb_axis){call->inputs, {weight->strides[1], x.strides[1]}});
    const int64_t each = call->outputs;
    sb_axes_add(&gemm.rows,
                (sb_axis){each, {weight->strides[0], 0, out->strides[1], bias_stride(call)}});
    sb_axes_add(&gemm.batch,
                (sb_axis){call->groups,
                          {problem->weight_group_stride, call->inputs * call->x->strides[1],
                           each * out->strides[1], each * bias_stride(call)}});
    return sb_gemm_plan(&made->gemm, &gemm, planner);
}

sb_status sb_plan_forward(sb_forward_plan *made, const sb_forward_problem *problem,
                          sb_planner *planner) {
    if (problem->arithmetic != SB_ARITHMETIC_IEEE || !sb_suits_depthwise(&problem->call))
        return plan_contraction(made, problem, planner);
    plan_depthwise(made, problem, planner);
    return SB_OK;
}

void sb_run_forward(const sb_forward_plan *made, void *x, void *weight, void *bias, void *out,
                    const sb_launch *launch) {
    if (made->direct)
        made->direct->run(&made->depthwise, (void *[]){x, out, weight, bias}, launch);
    else
        sb_gemm_run(&made->gemm, (void *[]){weight, x, out, bias}, 1, bias != NULL,
                    launch->workspace, launch->threads);
}

typedef struct conv_plan {
    bool has_bias;
    sb_forward_plan forward;
} conv_plan;

sb_status sb_conv_plan(const sb_problem *problem, sb_planner *planner) {
    conv_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    if (sb_tensor_count(sb_output(problem)) == 0)
        return SB_OK;
    sb_conv_call call;
    SB_TRY(sb_read_conv(problem, &call));
    made->has_bias = call.bias;
    const sb_forward_problem forward = {
        .call = call,
        .out = sb_output(problem),
        .weight_group_stride = call.outputs * call.weight->strides[0],
        .work = sb_working_type(problem->operands, problem->input_count + 1),
        .arithmetic = sb_arithmetic_for(&planner->settings, call.x->dtype, call.weight->dtype)};
    return sb_plan_forward(&made->forward, &forward, planner);
}

sb_status sb_conv_run(const void *state, const sb_launch *launch) {
    const conv_plan *made = state;
    void *const *data = launch->data;
    sb_run_forward(&made->forward, data[0], data[1], made->has_bias ? data[2] : NULL,
                   data[2 + made->has_bias], launch);
    return SB_OK;
}
