#include "runtime/check.h"

#include "base/float_state.h"

#include <string.h>

static bool may_share(const sb_plan *plan, void *const *data, int output, int other) {
    const sb_plan_operand *a = &plan->operands[output], *b = &plan->operands[other];
    if (data[output] == data[other] &&
        plan->made.in_place[output - plan->input_count] >> other & 1 &&
        sb_element_bytes(a->tensor.dtype) == sb_element_bytes(b->tensor.dtype))
        return true;
    return sb_tensors_interleave(&a->tensor, &b->tensor,
                                 (int64_t)((uintptr_t)data[other] - (uintptr_t)data[output]));
}

static sb_status check_addresses(const sb_plan *plan, void *const *data) {
    uintptr_t low[SB_MAX_OPERANDS], high[SB_MAX_OPERANDS];
    for (int i = 0; i < plan->operand_count; i++) {
        const sb_plan_operand *operand = &plan->operands[i];
        const uintptr_t address = (uintptr_t)data[i];
        low[i] = high[i] = 0;
        if (operand->span.high == 0)
            continue;
        if (!address || address & operand->misalignment)
            return sb_blame_operand(i, plan->input_count,
                                    address
                                        ? SB_INVALID("address %p is not aligned for %s", data[i],
                                                     sb_dtype_name(operand->tensor.dtype))
                                        : SB_INVALID("its address is NULL"));
        low[i] = address + (uintptr_t)operand->span.low;
        high[i] = address + (uintptr_t)operand->span.high;
        for (int other = 0; i >= plan->input_count && other < i; other++)
            if (low[i] < high[other] && low[other] < high[i] && !may_share(plan, data, i, other))
                return sb_blame_operand(other, plan->input_count,
                                        SB_INVALID("it overlaps output %d, which only an exact "
                                                   "in-place call may do",
                                                   i - plan->input_count));
    }
    return SB_OK;
}

/* By its bits, since comparing floats would read and raise the caller's flags. */
static bool is_whole(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    return bits << 1 == 0 || (exponent >= 0 && exponent < 53 && (bits << 12) << exponent == 0);
}

sb_status sb_plan_check_run(const sb_plan *plan, void *const *data, const double *scalars) {
    for (int i = 0; plan->made.whole_scalars && i < plan->scalar_count; i++)
        if (!is_whole(scalars[i]))
            return sb_blame(plan->op,
                            SB_INVALID("every operand is an integer, so a scale must be a "
                                       "whole number below 2^53, not %g",
                                       scalars[i]));
    if (plan->made.check_scalars) {
        const sb_float_state state = sb_float_state_enter();
        const sb_status checked = plan->made.check_scalars(scalars);
        sb_float_state_leave(state);
        SB_TRY(sb_blame(plan->op, checked));
    }
    const sb_status status = check_addresses(plan, data);
    return status == SB_OK ? SB_OK : sb_blame(plan->op, status);
}

sb_status sb_plan_check_indices(const sb_plan *plan, void *const *data) {
    for (int i = 0; i < plan->input_count; i++)
        SB_TRY(sb_blame(plan->op, sb_check_indices(&plan->operands[i].tensor, data[i],
                                                   &plan->operands[i].rule)));
    for (int i = 0; i < plan->input_count; i++) {
        const sb_plan_operand *table = &plan->operands[i];
        const int lengths = table->rule.lengths_input;
        if (table->rule.partly_used)
            SB_TRY(
                sb_blame(plan->op, sb_check_table(&table->tensor, data[i], &table->rule,
                                                  &plan->operands[lengths].tensor, data[lengths])));
    }
    return SB_OK;
}
