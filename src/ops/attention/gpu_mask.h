/* Reads attention's mask in a kernel, under a tensor-core arithmetic. */
#ifndef SB_OPS_ATTENTION_GPU_MASK_H
#define SB_OPS_ATTENTION_GPU_MASK_H

#include "gpu/values.h"

typedef struct mask_element {
    bool hides;
    float bias;
} mask_element;

/* `lowest` is the dtype's lowest finite value. An f64 mask is compared with it before it rounds. */
SB_INLINE mask_element read_mask(GLOBAL const char *mask, int dtype, int64_t at, double lowest) {
    mask_element read = {false, 0};
    if (dtype == GPU_BOOL) {
        read.hides = !mask[at];
    } else if (dtype == GPU_F64) {
        const double bias = ((GLOBAL const double *)mask)[at];
        read.hides = bias <= lowest;
        read.bias = (float)bias;
    } else {
        read.bias = dtype == GPU_F16 ? from_f16(((GLOBAL const uint16_t *)mask)[at])
                                     : load(mask, dtype, at);
        read.hides = read.bias <= (float)lowest;
    }
    return read;
}

#endif
