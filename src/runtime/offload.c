#include "runtime/offload.h"

#include "base/float_state.h"
#include "runtime/drivers.h"

static sb_status take_queue(sb_device device, sb_queue **queue) {
    const sb_driver *driver;
    SB_TRY(sb_find_driver(device, &driver));
    return sb_queue_take(driver, device, queue);
}

sb_status sb_hold_queue(const sb_dispatch *dispatch, sb_device device, sb_queue **queue) {
    sb_queue *held = sb_held_queue(dispatch);
    *queue = held && held->device == device ? held : NULL;
    if (*queue || !dispatch->held || (held && held->is_callers))
        return SB_OK;
    *dispatch->held = NULL;
    SB_TRY(sb_queue_finish(held, SB_OK));
    SB_TRY(take_queue(device, queue));
    *dispatch->held = *queue;
    return SB_OK;
}

sb_status sb_check_plan_memory(const sb_plan *plan, void *const *data, const void *workspace) {
    const sb_device device = sb_plan_device(plan);
    const sb_driver *driver;
    SB_TRY(sb_find_driver(device, &driver));
    for (int i = 0; i < plan->operand_count; i++) {
        const sb_span span = plan->operands[i].span;
        if (span.high > span.low)
            SB_TRY(sb_blame_operand(i, plan->input_count,
                                    sb_check_device_memory(device, (char *)data[i] + span.low,
                                                           (size_t)(span.high - span.low))));
    }
    if (workspace && sb_check_device_memory(device, workspace, sb_plan_workspace(plan)) != SB_OK)
        return SB_INVALID("the workspace: %s", sb_last_error());
    return SB_OK;
}

/* The plan's first steps check its indices, so it runs even if every output is empty. */
static sb_status queue_kernels(const sb_plan *plan, sb_launch launch, sb_queue *queue,
                               uint32_t node) {
    void *borrowed = NULL;
    if (launch.workspace) {
        launch.workspace += -(uintptr_t)launch.workspace % SB_CACHE_LINE;
    } else if (plan->made.workspace) {
        SB_TRY(sb_queue_borrow(queue, (size_t)plan->made.workspace, &borrowed));
        launch.workspace = borrowed;
    }
    launch.queue = queue;
    queue->node = node;
    queue->is_busy = true;
    queue->may_be_stopped |= plan->has_indices && !queue->is_captured;
    const sb_float_state state = sb_float_state_enter();
    const sb_status status = plan->made.run(plan->made.state, &launch);
    sb_float_state_leave(state);
    if (borrowed)
        sb_queue_return(queue, borrowed);
    return status;
}

/* A bad index has its operator's name in its message, and the device's own failures do not. */
static sb_status finish(const sb_plan *plan, sb_queue *queue, sb_status status) {
    const sb_status waited = sb_queue_finish(queue, SB_OK);
    return waited == SB_ERROR_INVALID ? waited
                                      : sb_blame(plan->op, waited != SB_OK ? waited : status);
}

sb_status sb_offload(const sb_plan *plan, const sb_launch *launch, const sb_dispatch *dispatch) {
    sb_queue *queue;
    SB_TRY(sb_blame(plan->op, sb_check_plan_memory(plan, launch->data, launch->workspace)));
    SB_TRY(sb_hold_queue(dispatch, sb_plan_device(plan), &queue));
    if (queue)
        return sb_blame(plan->op, queue_kernels(plan, *launch, queue, dispatch->node));
    SB_TRY(sb_blame(plan->op, take_queue(sb_plan_device(plan), &queue)));
    return finish(plan, queue, queue_kernels(plan, *launch, queue, 0));
}

static sb_status time_kernels(const sb_plan *plan, const sb_launch *launch, sb_queue *queue,
                              double *seconds) {
    SB_TRY(queue->driver->start_timer(queue));
    const sb_status status = queue_kernels(plan, *launch, queue, 0);
    SB_TRY(queue->driver->stop_timer(queue, seconds));
    return status;
}

sb_status sb_offload_timed(const sb_plan *plan, const sb_launch *launch, double *seconds) {
    sb_queue *queue;
    sb_status status = sb_check_plan_memory(plan, launch->data, launch->workspace);
    if (status == SB_OK)
        status = take_queue(sb_plan_device(plan), &queue);
    if (status != SB_OK)
        return sb_blame(plan->op, status);
    return finish(plan, queue, time_kernels(plan, launch, queue, seconds));
}

static sb_status check_copy(sb_device device, sb_direction direction, void *to, const void *from,
                            size_t bytes) {
    const sb_driver *driver;
    SB_TRY(sb_find_driver(device, &driver));
    if (direction != SB_TO_HOST && sb_check_device_memory(device, to, bytes) != SB_OK)
        return SB_INVALID("the copy's target: %s", sb_last_error());
    if (direction != SB_TO_DEVICE && sb_check_device_memory(device, from, bytes) != SB_OK)
        return SB_INVALID("the copy's source: %s", sb_last_error());
    if (direction == SB_WITHIN_DEVICE &&
        (size_t)sb_abs((const char *)to - (const char *)from) < bytes)
        return SB_INVALID("the copy's source and target overlap");
    return SB_OK;
}

sb_status sb_offload_copy(sb_device device, sb_direction direction, void *to, const void *from,
                          size_t bytes, const sb_dispatch *dispatch) {
    sb_queue *queue;
    SB_TRY(check_copy(device, direction, to, from, bytes));
    SB_TRY(sb_hold_queue(dispatch, device, &queue));
    if (queue)
        return direction == SB_TO_HOST ? sb_queue_copy_now(queue, direction, to, from, bytes)
                                       : sb_queue_copy(queue, direction, to, from, bytes);
    SB_TRY(take_queue(device, &queue));
    return sb_queue_finish(queue, sb_queue_copy_now(queue, direction, to, from, bytes));
}
