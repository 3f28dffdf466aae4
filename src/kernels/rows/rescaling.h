/* Rescaling, for a row whose moments two plain passes would get wrong; docs/numerics.md defines it.
 * It compiles as C, CUDA C and OpenCL C. Internal to kernel files. */
#ifndef SB_KERNELS_ROWS_RESCALING_H
#define SB_KERNELS_ROWS_RESCALING_H

#include "simd/elementary/basics.h"

/* x becomes (x - origin) * scale. */
typedef struct rescaling {
    real origin, scale;
} rescaling;

SB_INLINE rescaling no_rescaling(void) {
    const rescaling none = {0, 1};
    return none;
}

SB_INLINE bool needs_rescaling(real mean, real variance, real eps) {
    const real under_root = variance + eps;
    const real spread = (real)sqrt(variance) * LITERAL(BY_TYPE(0x1p12, 0x1p26));
    return !(under_root >= LITERAL(BY_TYPE(0x1p-126, 0x1p-1022)) && under_root < (real)INFINITY) ||
           spread < mean || spread < -mean;
}

/* It makes no difference whether the extremes overlook a NaN, which spoils the whole row. */
SB_INLINE rescaling rescaling_for(real lowest, real highest, real eps, bool centres) {
    union {
        real value;
        BY_TYPE(uint32_t, uint64_t) bits;
    } size;
    rescaling found;
    found.origin = !centres ? 0 : lowest > 0 ? lowest : highest < 0 ? highest : 0;
    const real above = highest - found.origin, below = found.origin - lowest;
    const real reach = above > below ? above : below, least = (real)sqrt(eps);
    size.value = reach > least ? reach : least;
    const int field = (int)(size.bits >> FRACTION_BITS) & (2 * EXPONENT_BIAS + 1);
    const int inverse = 2 * EXPONENT_BIAS - (field ? field : 1);
    size.bits = inverse > 1 ? inverse : 1;
    size.bits <<= FRACTION_BITS;
    found.scale = size.value;
    return found;
}

SB_INLINE real rescaled_eps(rescaling by, real eps) { return eps * by.scale * by.scale; }

#endif
