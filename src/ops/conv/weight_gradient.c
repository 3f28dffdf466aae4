/* The gradient of the weight is a contraction over (image, position), with (input channel, tap) as
 * rows, the output channels as columns and the groups as the batch, unless it is depthwise.
 *
 * That way round, the unfolded x is copied along its rows. Only grad is transposed, and it is
 * smaller by the number of taps. */
#include "core/arithmetic.h"
#include "core/kernel_table.h"
#include "kernels/tree.h"
#include "ops/conv/depthwise.h"
#include "ops/conv/unfold.h"

SB_KERNEL_TABLE(sb_depthwise_gradient_kernel, sb_depthwise_gradient_kernels);

typedef struct weight_gradient_plan {
    const sb_depthwise_gradient_kernel *direct; /* NULL for a contraction */
    union {
        sb_depthwise_gradient depthwise;
        struct {
            sb_gemm gemm;
            sb_unfolding unfolding;
        };
    };
} weight_gradient_plan;

static void plan_depthwise(weight_gradient_plan *made, const sb_conv_call *call,
                           const sb_tensor *grad, sb_work work, sb_planner *planner) {
    enum { ITEMS_PER_WORKER = 4, LEAST_PART = 512 };
    const sb_tensor *x = call->x, *out = call->weight;
    made->direct = sb_depthwise_gradient_kernels[planner->settings.isa][work];
    sb_depthwise_gradient *plan = &made->depthwise;
    const int lanes = made->direct->lanes;
    plan->depthwise = (sb_depthwise){.planes = {.lanes = lanes, .in_order = true},
                                     .channels_in_place = sb_channels_in_place(call, grad)};
    sb_planes *planes = &plan->depthwise.planes;
    const int64_t each = call->outputs;
    sb_axes_add(&planes->axes, (sb_axis){each, {0, grad->strides[1], out->strides[0]}});
    sb_axes_add(
        &planes->axes,
        (sb_axis){call->groups, {x->strides[1], each * grad->strides[1], each * out->strides[0]}});

    /* The dots are cut into parts only if there are too few blocks of channels for the workers. */
    const int64_t channels = out->shape[0],
                  block = sb_max(plan->depthwise.channels_in_place, lanes);
    const int64_t blocks = sb_divide_up(channels, block), depth = sb_tensor_count(grad) / channels;
    const int64_t taps = sb_window_taps(&call->window), bytes = sb_work_bytes(work);
    const double cycles = (10 + (double)taps / 2) * (double)depth * (double)block / lanes;
    const int workers = sb_useful_workers(planner->settings.threads, cycles * (double)blocks);
    const int64_t parts = workers > 1 ? sb_divide_up(ITEMS_PER_WORKER * workers, blocks) : 1;
    plan->part_depth = sb_subtree_size(depth, parts, LEAST_PART);
    plan->parts = sb_divide_up(depth, plan->part_depth);

    /* The running sums of a leaf lie below the stack of unfinished trees. */
    const int levels = 1 + sb_tree_levels(plan->part_depth / SB_LEAF);
    sb_depthwise_plan(&plan->depthwise, call, grad,
                      levels * sb_round_up(taps, SB_GRADIENT_TAPS) * bytes, planner);
    planes->shares = sb_share_out(blocks * plan->parts, cycles / (double)plan->parts,
                                  planes->shares.scratch_bytes, planner);
    plan->partials =
        sb_reserve(&planner->workspace, sb_round_up(channels, lanes) * plan->parts * taps * bytes);
}

static sb_status plan_contraction(weight_gradient_plan *made, const sb_conv_call *call,
                                  const sb_tensor *grad, sb_work work, sb_arithmetic arithmetic,
                                  sb_planner *planner) {
    const sb_tensor *out = call->weight;
    sb_gemm_problem gemm = {.work = work,
                            .arithmetic = arithmetic,
                            .dtypes = {call->x->dtype, grad->dtype, out->dtype, out->dtype}};
    const sb_tensor x = sb_plan_unfolding(&made->unfolding, call, &gemm, SB_GEMM_A, planner);
    for (int i = SB_WINDOW_AXES - 1; i >= 0; i--) {
        const sb_window_axis *axis = &call->window.axis[i];
        const int64_t along = sb_spatial_stride(&x, i);
        if (axis->outputs > 1)
            sb_axes_add(&gemm.depth, (sb_axis){axis->outputs,
                                               {along * axis->stride, sb_spatial_stride(grad, i)}});
        if (axis->kernel > 1)
            sb_axes_add(
                &gemm.rows,
                (sb_axis){axis->kernel, {along * axis->dilation, 0, sb_spatial_stride(out, i)}});
    }
    sb_axes_add(&gemm.depth, (sb_axis){x.shape[0], {x.strides[0], grad->strides[0]}});
    sb_axes_add(&gemm.rows, (sb_axis){call->inputs, {x.strides[1], 0, out->strides[1]}});
    const int64_t each = call->outputs;
    sb_axes_add(&gemm.columns, (sb_axis){each, {0, grad->strides[1], out->strides[0]}});
    sb_axes_add(&gemm.batch, (sb_axis){call->groups,
                                       {call->inputs * call->x->strides[1], each * grad->strides[1],
                                        each * out->strides[0]}});
    return sb_gemm_plan(&made->gemm, &gemm, planner);
}

sb_status sb_conv_weight_gradient_plan(const sb_problem *problem, sb_planner *planner) {
    weight_gradient_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    if (sb_tensor_count(sb_output(problem)) == 0)
        return SB_OK;
    sb_conv_call call;
    SB_TRY(sb_read_conv_gradient(problem, sb_output(problem), &call));
    const sb_tensor *grad = problem->operands[0];
    const sb_work work = sb_working_type(problem->operands, 3);
    const sb_arithmetic arithmetic =
        sb_arithmetic_for(&planner->settings, grad->dtype, call.x->dtype);
    if (arithmetic != SB_ARITHMETIC_IEEE || grad->shape[0] == 0 || !sb_suits_depthwise(&call))
        return plan_contraction(made, &call, grad, work, arithmetic, planner);
    plan_depthwise(made, &call, grad, work, planner);
    return SB_OK;
}

sb_status sb_conv_weight_gradient_run(const void *state, const sb_launch *launch) {
    const weight_gradient_plan *made = state;
    void *grad = launch->data[0], *x = launch->data[1], *out = launch->data[2];
    void *const data[SB_AXIS_OPERANDS] = {x, grad, out};
    if (made->direct)
        made->direct->run(&made->depthwise, data, launch);
    else
        sb_gemm_run(&made->gemm, data, 1, 0, launch->workspace, launch->threads);
    return SB_OK;
}
