#include "core/reference.h"
#include "ops/paged_append/paged_append.h"

sb_status sb_paged_append_reference(const sb_problem *problem) {
    const sb_tensor *const *operands = problem->operands;
    for (int i = 0; i < 2; i++) {
        const sb_tensor *added = operands[SB_APPEND_NEW + i],
                        *out = operands[SB_APPEND_OUTPUTS + i];
        sb_tensor_copy(out, operands[SB_APPEND_CACHES + i]);
        for (int64_t flat = 0, from[3]; flat < sb_tensor_count(added); flat++) {
            sb_unravel(flat, 3, added->shape, from);
            const int64_t slot =
                sb_element_read(operands[SB_APPEND_SLOTS], from, SB_WORK_I64).integer;
            if (slot >= 0)
                sb_element_copy(
                    out, (int64_t[]){slot / out->shape[2], from[1], slot % out->shape[2], from[2]},
                    added, from);
        }
    }
    return SB_OK;
}
