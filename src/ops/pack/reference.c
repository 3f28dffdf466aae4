#include "core/reference.h"
#include "core/packed.h"
#include "ops/pack/pack.h"

#include <string.h>

sb_status sb_pack_reference(const sb_problem *problem) {
    const sb_tensor *weight = problem->operands[0], *packed = sb_output(problem);
    const int64_t panel_bytes = sb_panel_bytes(packed->dtype, packed->shape[1]);
    const int width = sb_panel_width(packed->dtype);
    for (int64_t first = 0; first < weight->shape[0] && weight->shape[1]; first += width) {
        char *panel = (char *)packed->data + first / width * panel_bytes;
        memset(panel, 0, (size_t)panel_bytes);
        int32_t least_exponent = 255;
        for (int64_t n = first; n < first + width && n < weight->shape[0]; n++) {
            for (int64_t k = 0; k < weight->shape[1]; k++) {
                const int64_t index[] = {n, k};
                const void *value = sb_element_at(weight, index);
                memcpy(sb_element_at(packed, index), value, sb_dtype_size(packed->dtype));
                const int magnitude = *(const uint16_t *)value & 0x7fff;
                if (magnitude && magnitude >> 7 < least_exponent)
                    least_exponent = magnitude >> 7;
            }
        }
        if (packed->dtype == SB_BF16)
            memcpy(panel + panel_bytes - SB_CACHE_LINE, &least_exponent, sizeof least_exponent);
    }
    return SB_OK;
}
