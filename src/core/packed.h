/* The layout of packed weights [N, K], which is the same for every instruction set.
 *
 * The N outputs are cut into panels of 16 (8 for f64), padded with +0. A panel holds the values of
 * all its outputs for k = 0, then for k = 1, and so on, so that a kernel reads it front to back
 * with lanes across outputs. bf16 interleaves two values of k in each 32 bits, the earlier one in
 * the high half, which vdpbf16ps takes first; an odd K is padded with +0.
 *
 * A spare cache line ends each panel, so that panels do not lie a power of two apart. For bf16 it
 * starts with the panel's least exponent (see sb_least_exponent); the rest of it is zero. */
#ifndef SB_CORE_PACKED_H
#define SB_CORE_PACKED_H

#include "core/dtype.h"

static inline int sb_panel_width(sb_dtype dtype) { return dtype == SB_F64 ? 8 : 16; }

static inline int64_t sb_panel_bytes(sb_dtype dtype, int64_t depth) {
    return sb_round_up(depth, 2) * sb_panel_width(dtype) * sb_element_bytes(dtype) + SB_CACHE_LINE;
}

/* The bytes from the start to element [n, k]. */
static inline int64_t sb_packed_offset(sb_dtype dtype, int64_t depth, int64_t n, int64_t k) {
    const int width = sb_panel_width(dtype);
    const int64_t within =
        dtype == SB_BF16 ? (k / 2 * width + n % width) * 2 + (1 - k % 2) : k * width + n % width;
    return n / width * sb_panel_bytes(dtype, depth) + within * sb_element_bytes(dtype);
}

/* The least biased exponent among non-zero bf16 values: 0 if one is subnormal, and 255 if all are
 * zero. It tells whether vdpbf16ps, which flushes subnormals, would change a result. */
static inline int sb_least_exponent(const uint16_t *values, int64_t count) {
    uint16_t least = UINT16_MAX; /* of magnitude - 1, so that zero wraps to the top */
    for (int64_t i = 0; i < count; i++) {
        const uint16_t below = (uint16_t)((values[i] & 0x7fff) - 1);
        least = below < least ? below : least;
    }
    return (int)sb_min((least + 1) >> 7, 255);
}

#endif
