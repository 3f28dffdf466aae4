/* Values are told by their bits, since float arithmetic would raise the caller's flags. */
#include "runtime/trace/overflow.h"

#include "core/reference.h"
#include "runtime/trace/elements.h"
#include "runtime/trace/range.h"

#include <string.h>

typedef struct search {
    sb_dtype dtype;
    bool is_mask;
    int64_t passed; /* finite elements */
    uint64_t found;
} search;

SB_INLINE bool scan(search *state, const char *elements, size_t bytes, size_t size) {
    const uint64_t infinity = sb_infinity_bits(state->dtype),
                   allowed = state->is_mask ? infinity | (uint64_t)1 << (8 * size - 1) : 0;
    for (size_t at = 0; at < bytes; at += size) {
        uint64_t bits = 0;
        memcpy(&bits, elements + at, size);
        if ((bits & infinity) == infinity && bits != allowed) {
            state->passed += (int64_t)(at / size);
            state->found = bits;
            return false;
        }
    }
    state->passed += (int64_t)(bytes / size);
    return true;
}

static bool pass_finite(void *context, const void *elements, size_t bytes) {
    search *state = context;
    return state->dtype == SB_F32   ? scan(state, elements, bytes, 4)
           : state->dtype == SB_F64 ? scan(state, elements, bytes, 8)
                                    : scan(state, elements, bytes, 2);
}

static bool is_finite(const sb_plan *plan, const sb_launch *launch, int operand, search *state) {
    *state = (search){.dtype = sb_part_dtype(plan->operands[operand].tensor.dtype),
                      .is_mask = operand < plan->input_count && plan->op->masks >> operand & 1};
    return !sb_is_float(state->dtype) ||
           sb_visit_operand(plan, launch, operand, pass_finite, state);
}

bool sb_inputs_are_finite(const sb_plan *plan, const sb_launch *launch) {
    search state = {.dtype = SB_F64};
    for (int i = 0; i < plan->scalar_count; i++) {
        uint64_t given, standard; /* a default of NaN only stands for a value to be worked out */
        memcpy(&given, &launch->scalars[i], sizeof given);
        memcpy(&standard, &sb_scalar_info(plan->op, i)->default_value, sizeof standard);
        if (given != standard && !pass_finite(&state, &given, sizeof given))
            return false;
    }
    for (int i = 0; i < plan->input_count; i++)
        if (sb_operand_is_read(plan, launch, i) && !is_finite(plan, launch, i, &state))
            return false;
    return true;
}

sb_status sb_check_outputs_finite(const sb_plan *plan, const sb_launch *launch) {
    for (int i = plan->input_count; i < plan->operand_count; i++) {
        search state;
        if (is_finite(plan, launch, i, &state))
            continue;
        const sb_tensor *output = &plan->operands[i].tensor;
        sb_tensor index = {.rank = output->rank};
        sb_unravel(state.passed / (1 + sb_is_complex(output->dtype)), output->rank, output->shape,
                   index.shape);
        const uint64_t sign = (uint64_t)1 << (8 * sb_element_bytes(state.dtype) - 1);
        const char *value = (state.found & ~sign) != sb_infinity_bits(state.dtype) ? "NaN"
                            : state.found & sign                                   ? "-infinity"
                                                                                   : "infinity";
        const char *range = sb_thread_ranges.path;
        return sb_blame(plan->op,
                        SB_FAIL(SB_ERROR_OVERFLOW,
                                "it made %s from finite inputs, at %s of output %d (%s%s)%s%s",
                                value, sb_shape_of(&index).text, i - plan->input_count,
                                sb_dtype_name(output->dtype), sb_shape_of(output).text,
                                *range ? ", in range " : "", range));
    }
    return SB_OK;
}
