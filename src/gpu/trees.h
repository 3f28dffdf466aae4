/* The tree of docs/numerics.md on a GPU.
 *
 * Padding a tree to a power of two with its neutral element changes nothing but the sign of a zero,
 * which the last + 0 settles. So a thread joins four neighbours, a group of threads joins its
 * values pairwise, and whole tiles are joined from left to right as a binary counter carries. */
#ifndef SB_GPU_TREES_H
#define SB_GPU_TREES_H

#include "gpu/places.h"

enum { TREE_LEVELS = 53, TILE_SCRATCH = SB_GPU_QUADS * SB_GPU_THREADS };

SB_INLINE real join(int kind, real a, real b) {
    return kind == GPU_SUM    ? add(a, b)
           : kind == GPU_PROD ? multiply(a, b)
           : kind == GPU_MAX  ? maximum(a, b)
                              : minimum(a, b);
}

SB_INLINE real neutral(int kind) {
    return kind == GPU_SUM ? 0 : kind == GPU_PROD ? 1 : kind == GPU_MAX ? LOWEST : HIGHEST;
}

SB_INLINE real join_quad(int kind, quad x) {
    return join(kind, join(kind, x.at[0], x.at[1]), join(kind, x.at[2], x.at[3]));
}

/* Joins the threads whose numbers differ in the bits from `first` up to `end`, lowest first.
 * Each join is commutative, so all of them get the tree. A barrier serves three bits. */
SB_INLINE real join_threads(int kind, LOCAL real *scratch, real value, int first, int end) {
    SB_UNROLL
    for (int distance = 1; distance < WARP; distance *= 2)
        if (distance >= first && distance < end)
            value = join(kind, value, SHUFFLE(value, distance));
    if (WARP > 1 && end <= WARP)
        return value;
    int distance = first < WARP ? WARP : first;
    ROLLED
    do { /* at least once, as EACH_ROUND explains */
        quad halves[2];
        BARRIER();
        scratch[THREAD] = value;
        BARRIER();
        SB_UNROLL
        for (int i = 0; i < 8; i++)
            halves[i / 4].at[i % 4] = !i                   ? value
                                      : i * distance < end ? scratch[THREAD ^ i * distance]
                                                           : neutral(kind);
        value = join(kind, join_quad(kind, halves[0]), join_quad(kind, halves[1]));
    } while ((distance *= 8) < end);
    return value;
}

/* Whether it holds for any thread of the block. */
SB_INLINE bool any_thread(LOCAL real *scratch, bool holds) {
#ifdef __CUDACC__
    return ptx::sync_block_or(holds);
#else
    return join_threads(GPU_SUM, scratch, holds, 1, SB_GPU_THREADS) > 0;
#endif
}

/* The tree of a tile, for each thread of its group. */
SB_INLINE real join_tile(int kind, LOCAL real *scratch, const quad *tile, int group) {
    const int lane = THREAD & (group - 1);
    quad neighbours;
    BARRIER();
    EACH_OF_FOUR(q)
    scratch[SB_GPU_QUADS * (THREAD - lane) + q * group + lane] = join_quad(kind, tile[q]);
    BARRIER();
    EACH_OF_FOUR(i) neighbours.at[i] = scratch[4 * THREAD + i];
    return join_threads(kind, scratch, join_quad(kind, neighbours), 1, group);
}

/* Takes subtree number `item`. Given the last, it returns the whole tree. */
SB_INLINE real carry(int kind, real *stack, int64_t item, bool is_last, real value) {
    int level = 0;
    for (; item >> level && (is_last || item >> level & 1); level++)
        if (item >> level & 1)
            value = join(kind, stack[level], value);
    if (!is_last)
        stack[level] = value;
    return value;
}

/* The sum over the whole block of the threads' words before this one's, and of all of them. */
SB_INLINE uint64_t scan_threads(LOCAL uint64_t *scratch, uint64_t own, uint64_t *total) {
    uint64_t before = 0;
    for (int distance = 1; distance < SB_GPU_THREADS; distance *= 2) {
        const uint64_t other = exchange_word(scratch, own, distance);
        before += THREAD & distance ? other : 0;
        own += other;
    }
    *total = own;
    return before;
}

#endif
