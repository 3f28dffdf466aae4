/* bf16 values in pairs along the depth, as core/packed.h lays them out, for vdpbf16ps. */
#ifndef SB_KERNELS_GEMM_PAIRS_H
#define SB_KERNELS_GEMM_PAIRS_H

#include "kernels/gemm/task.h"

#ifdef SB_HAS_PAIR_DOT

/* A product of bf16 values is a multiple of 2^(ea + eb - 14). If that is at least 2^-126, no sum
 * of them is subnormal, and flushing changes nothing. The exponents are biased by 127. */
static inline bool pairs_are_exact(int least_a, int least_b) {
    return least_a > 0 && least_b > 0 && least_a + least_b >= 2 * 127 - 112;
}

SB_INLINE uint32_t pair_of(float first, float second) {
    return (sb_float_bits(first) & 0xffff0000) | sb_float_bits(second) >> 16;
}

/* Both return the least exponent of what they wrote. `depth` counts values, not pairs. */
static inline int pair_row(uint32_t *pairs, const float *row, int64_t depth) {
    for (int64_t k = 0; k < depth / 2; k++)
        pairs[k] = pair_of(row[2 * k], row[2 * k + 1]);
    if (depth % 2)
        pairs[depth / 2] = pair_of(row[depth - 1], 0);
    return sb_least_exponent((const uint16_t *)pairs, sb_round_up(depth, 2));
}

static inline int pair_panel(uint32_t *pairs, const float *panel, int64_t depth) {
    for (int64_t k = 0; k < depth / 2; k++)
        for (int j = 0; j < LINE; j++)
            pairs[k * LINE + j] = pair_of(panel[2 * k * LINE + j], panel[(2 * k + 1) * LINE + j]);
    for (int j = 0; depth % 2 && j < LINE; j++)
        pairs[depth / 2 * LINE + j] = pair_of(panel[(depth - 1) * LINE + j], 0);
    return sb_least_exponent((const uint16_t *)pairs, sb_round_up(depth, 2) * LINE);
}

#endif
#endif
