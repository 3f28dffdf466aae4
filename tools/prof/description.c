#include "prof/description.h"

#include <string.h>

typedef struct cursor {
    const char *next, *end;
} cursor;

static bool take(cursor *from, void *to, size_t bytes) {
    if ((size_t)(from->end - from->next) < bytes)
        return false;
    memcpy(to, from->next, bytes);
    from->next += bytes;
    return true;
}

static bool take_text(cursor *from, const char **text) {
    const char *zero = memchr(from->next, '\0', (size_t)(from->end - from->next));
    *text = from->next;
    from->next = zero ? zero + 1 : from->end;
    return zero;
}

static bool take_operand(cursor *from, sb_tensor *tensor) {
    sb_operand_record operand;
    int64_t shape[SB_MAX_RANK];
    if (!take(from, &operand, sizeof operand) || operand.rank > SB_MAX_RANK ||
        operand.format > SB_PACKED || !take(from, shape, operand.rank * sizeof *shape) ||
        sb_tensor_init(tensor, NULL, (sb_dtype)operand.dtype, operand.rank, shape) != SB_OK)
        return false;
    tensor->format = (sb_format)operand.format;
    return take(from, tensor->strides, operand.rank * sizeof *shape);
}

static bool take_all(cursor *from, prof_description *described) {
    const sb_plan_record *plan = described->plan;
    if (plan->slot >= SB_PLAN_SLOTS || plan->operands > PROF_MAX_OPERANDS ||
        plan->inputs > plan->operands || plan->scalars > PROF_MAX_SCALARS ||
        !sb_isa_name((sb_isa)plan->isa) || !sb_device_name((sb_device)plan->device) ||
        !sb_arithmetic_name((sb_arithmetic)plan->arithmetic))
        return false;
    for (int i = 0; i < plan->operands; i++)
        if (!take_operand(from, &described->operands[i]))
            return false;
    bool whole = take_text(from, &described->op) && take_text(from, &described->kernel) &&
                 take_text(from, &described->attrs);
    for (int i = 0; i < plan->scalars; i++)
        whole = whole && take_text(from, &described->scalar_names[i]);
    return whole;
}

sb_status prof_describe(const prof_record *record, const char *path, prof_description *described) {
    described->plan = (const sb_plan_record *)record->bytes;
    cursor from = {record->bytes + sizeof(sb_plan_record), record->bytes + record->size};
    return take_all(&from, described) ? SB_OK
                                      : PROF_DAMAGED(path, "it describes an impossible plan");
}
