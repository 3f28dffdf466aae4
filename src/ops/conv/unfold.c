#include "ops/conv/unfold.h"

#include "core/kernel_table.h"

SB_KERNEL_TABLE(sb_unfold_kernel, sb_unfold_kernels);

/* In a dense image, taps in the padding get offsets too, and those must not overflow. */
static bool offsets_fit(const sb_conv_call *call) {
    double reach = (double)call->inputs + 1;
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        const sb_window_axis *axis = &call->window.axis[i];
        reach *= (double)(axis->length + sb_abs(axis->padding) + sb_window_span(axis)) +
                 (double)axis->outputs * (double)axis->stride;
    }
    return reach < 0x1p58;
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
    unfolding.dense &= unfolding.channel_stride == plane && offsets_fit(call);
    return unfolding;
}

/* Whether the windows start anywhere but at the first element, or pass the last. */
static bool is_padded(const sb_window *window) {
    bool padded = false;
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        const sb_window_axis *axis = &window->axis[i];
        padded |= axis->padding || sb_window_at(window, i, axis->outputs - 1).end > axis->length;
    }
    return padded;
}

/* Without padding, strides alone describe the unfolded input. The contraction's own packing then
 * does best where a window is one element or has long rows, and it may also swap the inputs. */
static bool needs_unfolding(const sb_unfolding *unfolding) {
    enum { LONG_ROW = 3 };
    const sb_window *window = &unfolding->window;
    const sb_window_axis *last = &window->axis[SB_WINDOW_AXES - 1];
    if (is_padded(window))
        return true;
    if (sb_window_taps(window) == 1)
        return unfolding->dense && last->stride == 2;
    if (last->outputs == 1)
        return false;
    return !unfolding->dense || last->stride <= 2 || last->kernel < LONG_ROW;
}

sb_tensor sb_plan_unfolding(sb_unfolding *unfolding, const sb_conv_call *call,
                            sb_gemm_problem *gemm, int operand, sb_planner *planner) {
    sb_tensor x = *call->x;
    if (sb_tensor_count(&x)) {
        *unfolding = describe_unfolding(call);
        if (!needs_unfolding(unfolding))
            return x;
        const sb_unfold_kernel *kernel =
            sb_unfold_kernels[planner->settings.isa][sb_gemm_dot_work(gemm)];
        gemm->packer = (sb_gemm_packer){kernel->pack, unfolding, operand};
        sb_plan_note(planner, "unfolding");
    }
    for (int axis = 0; axis < x.rank; axis++)
        x.strides[axis] = 0;
    return x;
}
