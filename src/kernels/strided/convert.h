/* Between stored dtypes and the working type. Internal to kernel files. */
#ifndef SB_KERNELS_STRIDED_CONVERT_H
#define SB_KERNELS_STRIDED_CONVERT_H

#include "kernels/strided/axes.h"
#include "simd/simd.h"

/* Adjacent elements. Narrowing rounds once; to an integer it saturates a float and wraps an
 * integer. It expects canonical NaNs, and gives them. */
void SB_KERNEL(sb_widen)(real *to, const void *from, sb_dtype dtype, int64_t count);
void SB_KERNEL(sb_narrow)(void *to, sb_dtype dtype, const real *from, int64_t count);

/* Narrows from[i] into to[places[i].offset]. */
void SB_KERNEL(sb_scatter)(void *to, sb_dtype dtype, const sb_place *places, const real *from,
                           int64_t count);

/* Packing: widens from[lanes[j].offset + steps[k].offset] into
 * to[j / LINE * panel_pitch + j % LINE + k * step_pitch]. With panel_pitch = LINE that is a plain
 * matrix. Each row is filled out to a whole vector with values of no meaning. */
typedef struct sb_gather {
    real *to;
    int64_t step_pitch, panel_pitch;
    const void *from;
    sb_dtype dtype;
    const sb_place *lanes;
    int64_t lane_count;
    int64_t neighbour; /* sb_axes_neighbour of the lanes */
    const sb_place *steps;
    int64_t step_count;
} sb_gather;

void SB_KERNEL(sb_gather_block)(const sb_gather *gather);

/* Indices `first` to `first + count - 1` of `axes`, adjacent and in the working type: where they
 * lie if they are so already, else in `buffer`. Both scratch arrays hold `count`, rounded up to a
 * whole vector. */
const real *SB_KERNEL(sb_gather_run)(real *buffer, sb_place *places, const void *from,
                                     sb_dtype dtype, const sb_axes *axes, int operand,
                                     int64_t first, int64_t count);

SB_INLINE const char *sb_offset(const void *data, sb_dtype dtype, int64_t elements) {
    return (const char *)data + elements * sb_element_bytes(dtype);
}

SB_INLINE real real_load_as(const void *from, sb_dtype dtype) {
    if (dtype == REAL_DTYPE)
        return *(const real *)from;
    if (dtype == SB_BF16)
        return (real)sb_from_bf16(*(const uint16_t *)from);
    real value;
    SB_KERNEL(sb_widen)(&value, from, dtype, 1);
    return value;
}

/* The first n >= 1 lanes, widened. Fast when `dtype` is a constant. */
SB_INLINE vec vec_load_as(const void *from, sb_dtype dtype, int64_t n) {
    if (dtype == REAL_DTYPE)
        return vec_load_up_to(from, n);
#ifdef SB_IN_F32
    if (dtype == SB_BF16 && n >= LANES)
        return vec_load_bf16(from);
    if (dtype == SB_F16 && n >= LANES)
        return vec_load_f16(from);
#endif
    real lanes[LANES] = {0};
    SB_KERNEL(sb_widen)(lanes, from, dtype, sb_min(n, LANES));
    return vec_load(lanes);
}

/* The first n >= 1 lanes, narrowed, with canonical NaNs. Fast when `dtype` is a constant. */
SB_INLINE void vec_store_as(void *to, sb_dtype dtype, vec x, int64_t n) {
    if (dtype == REAL_DTYPE) {
        vec_store_up_to(to, vec_canonical(x), n);
#ifdef SB_IN_F32
    } else if (dtype == SB_BF16 && n >= LANES) {
        vec_store_high_halves(to, vec_round_bf16(x));
    } else if (dtype == SB_F16 && n >= LANES) {
        vec_store_f16(to, x);
#endif
    } else {
        real lanes[LANES];
        vec_store(lanes, vec_canonical(x));
        SB_KERNEL(sb_narrow)(to, dtype, lanes, sb_min(n, LANES));
    }
}

#endif
