/* The sums of a register tile. */
#ifndef SB_KERNELS_GEMM_SUMS_H
#define SB_KERNELS_GEMM_SUMS_H

#include "kernels/gemm/task.h"

typedef vec tile_sums[SB_TALL_ROWS][SB_TILE_VECTORS];

/* Runs the statement for each row r and vector v of the tile. */
#define EACH_SUM(statement)                                                                        \
    SB_UNROLL                                                                                      \
    for (int r = 0; r < rows; r++) {                                                               \
        SB_UNROLL                                                                                  \
        for (int v = 0; v < vectors; v++) {                                                        \
            statement;                                                                             \
        }                                                                                          \
    }

SB_INLINE void join_levels(int rows, int vectors, tile_sums sums, const real *stack,
                           int64_t level_pitch, uint64_t merges) {
    for (; merges; merges &= merges - 1) {
        const real *level = stack + __builtin_ctzll(merges) * level_pitch;
        EACH_SUM(sums[r][v] = vec_add(vec_load(level + (r * vectors + v) * LANES), sums[r][v]));
    }
}

/* Two middling tiles run faster than a full one and a sliver. */
SB_INLINE int64_t next_tile_side(int64_t left, int64_t full) {
    return left <= full ? left : left < 2 * full ? (left + 1) / 2 : full;
}

#endif
