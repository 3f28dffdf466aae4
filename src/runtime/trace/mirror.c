#include "runtime/trace/mirror.h"

#include "runtime/offload.h"

static size_t span_bytes(const sb_plan *plan, int operand) {
    return (size_t)(plan->operands[operand].span.high - plan->operands[operand].span.low);
}

static char *lowest(const sb_plan *plan, void *const *data, int operand) {
    return (char *)data[operand] + plan->operands[operand].span.low;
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
    SB_TRY(sb_check_plan_memory(plan, data, NULL));
    SB_TRY(sb_workspace_borrow((size_t)used, &mirror->held));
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
            SB_TRY(sb_offload_copy(sb_plan_device(plan), SB_TO_HOST, lowest(plan, mirror->data, i),
                                   lowest(plan, data, i), span_bytes(plan, i), &(sb_dispatch){0}));
    return SB_OK;
}

void sb_mirror_close(sb_mirror *mirror) {
    if (mirror->held)
        sb_workspace_return(mirror->held);
}
