#include "runtime/offload.h"

#include "base/float_state.h"
#include "runtime/drivers.h"

static size_t span_bytes(const sb_plan *plan, int operand) {
    return (size_t)(plan->operands[operand].span.high - plan->operands[operand].span.low);
}

static char *lowest(const sb_plan *plan, void *const *data, int operand) {
    return (char *)data[operand] + plan->operands[operand].span.low;
}

/* A stray address would end the device's whole context, so none gets as far as a kernel. */
static sb_status check_memory(const sb_plan *plan, void *const *data, const void *workspace) {
    const sb_device device = (sb_device)plan->made.settings.device;
    const sb_driver *driver;
    SB_TRY(sb_find_driver(device, &driver));
    for (int i = 0; i < plan->operand_count; i++)
        if (span_bytes(plan, i))
            SB_TRY(sb_blame_operand(
                i, plan->input_count,
                sb_check_device_memory(device, lowest(plan, data, i), span_bytes(plan, i))));
    if (workspace && sb_check_device_memory(device, workspace, sb_plan_workspace(plan)) != SB_OK)
        return SB_INVALID("the workspace: %s", sb_last_error());
    return SB_OK;
}

sb_status sb_mirror_open(sb_mirror *mirror, const sb_plan *plan, void *const *data,
                         uint32_t operands) {
    int64_t used = 0, offsets[SB_MAX_OPERANDS];
    mirror->held = NULL;
    for (int i = 0; i < plan->operand_count; i++) {
        mirror->data[i] = data[i];
        offsets[i] = sb_reserve(&used, operands >> i & 1 ? (int64_t)span_bytes(plan, i) : 0);
    }
    if (!plan->driver || !used)
        return SB_OK;
    SB_TRY(check_memory(plan, data, NULL));
    SB_TRY(sb_workspace_borrow(SB_CPU, (size_t)used, &mirror->held));
    for (int i = 0; i < plan->operand_count; i++)
        if (operands >> i & 1)
            mirror->data[i] =
                (char *)mirror->held->memory + offsets[i] - plan->operands[i].span.low;
    return SB_OK;
}

sb_status sb_mirror_fetch(const sb_mirror *mirror, const sb_plan *plan, void *const *data,
                          uint32_t operands) {
    for (int i = 0; mirror->held && i < plan->operand_count; i++)
        if (operands >> i & 1 && span_bytes(plan, i))
            SB_TRY(plan->driver->copy(SB_TO_HOST, lowest(plan, mirror->data, i),
                                      lowest(plan, data, i), span_bytes(plan, i)));
    return SB_OK;
}

void sb_mirror_close(sb_mirror *mirror) {
    if (mirror->held)
        sb_workspace_return(mirror->held);
}

static sb_status check_indices(const sb_plan *plan, void *const *data) {
    uint32_t operands = 0;
    for (int i = 0; i < plan->input_count; i++)
        operands |= (uint32_t)(plan->operands[i].rule.kind != SB_NOT_INDICES) << i;
    sb_mirror mirror;
    SB_TRY(sb_blame(plan->op, sb_mirror_open(&mirror, plan, data, operands)));
    sb_status status = sb_blame(plan->op, sb_mirror_fetch(&mirror, plan, data, operands));
    if (status == SB_OK)
        status = sb_plan_check_indices(plan, mirror.data);
    sb_mirror_close(&mirror);
    return status;
}

/* After a failure, it waits too, since some of the kernels may have been queued. */
static sb_status run(const sb_plan *plan, const sb_launch *launch, const sb_driver **unfinished,
                     double *seconds) {
    const sb_driver *driver = plan->driver;
    if (seconds)
        SB_TRY(driver->start_timer());
    const sb_status status = plan->made.run(plan->made.state, launch);
    if (status == SB_OK && unfinished) {
        *unfinished = driver;
        return SB_OK;
    }
    const sb_status finished = seconds ? driver->stop_timer(seconds) : driver->finish();
    return finished != SB_OK ? finished : status;
}

sb_status sb_offload(const sb_plan *plan, const sb_launch *launch, const sb_driver **unfinished,
                     double *seconds) {
    SB_TRY(sb_blame(plan->op, check_memory(plan, launch->data, launch->workspace)));
    if (plan->op->index_rule)
        SB_TRY(check_indices(plan, launch->data));
    if (!plan->has_output)
        return SB_OK;
    sb_launch aligned = *launch;
    sb_workspace *borrowed = NULL;
    if (launch->workspace) {
        aligned.workspace += -(uintptr_t)launch->workspace % SB_CACHE_LINE;
    } else if (plan->made.workspace) {
        SB_TRY(sb_blame(plan->op, sb_workspace_borrow((sb_device)plan->made.settings.device,
                                                      (size_t)plan->made.workspace, &borrowed)));
        aligned.workspace = borrowed->memory;
    }
    const sb_float_state state = sb_float_state_enter();
    const sb_status status = run(plan, &aligned, borrowed ? NULL : unfinished, seconds);
    sb_float_state_leave(state);
    if (borrowed)
        sb_workspace_return(borrowed);
    return sb_blame(plan->op, status);
}
