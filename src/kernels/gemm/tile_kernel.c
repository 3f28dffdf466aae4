/* The micro-kernel: tile[r][v] = tree over the leaves of (sum over k of a[r][k] * b[k][v]).
 * Lanes run across columns, never along k. A leaf runs in registers and then joins a small stack
 * of partial tiles, which costs one store and one add for every 64 fmas. */
#include "kernels/gemm/sums.h"

enum { UNROLL = 4, LOCAL_LEVELS = 6 };

SB_INLINE int64_t bytes_per_k(tile_kind kind) {
    return kind == TILE_BF16 || kind == TILE_F16 ? SB_CACHE_LINE / 2 : SB_CACHE_LINE;
}

/* Vector v of row k, counted from an even row at `b`. */
SB_INLINE vec load_b(tile_kind kind, const char *b, int64_t panel_bytes, int64_t k, int v) {
    const char *panel = b + v * LANES / LINE * panel_bytes;
    const int lane = v * LANES % LINE;
#ifdef SB_IN_F32
    if (kind == TILE_F16)
        return vec_load_f16((const uint16_t *)panel + k * LINE + lane);
    if (kind == TILE_BF16) {
        const vec pairs = vec_load((const real *)panel + k / 2 * LINE + lane);
        return k % 2 ? vec_low_halves(pairs) : vec_high_halves(pairs);
    }
#endif
    return (void)kind, vec_load((const real *)panel + k * LINE + lane);
}

SB_INLINE vec multiply_add(tile_kind kind, vec a, vec b, vec sum) {
#ifdef SB_HAS_PAIR_DOT
    if (kind == TILE_PAIR_DOT)
        return vec_pair_dot(a, b, sum);
    if (kind == TILE_PAIR_FMA)
        return vec_fma(vec_low_halves(a), vec_low_halves(b),
                       vec_fma(vec_high_halves(a), vec_high_halves(b), sum));
#endif
    return (void)kind, vec_accumulate(a, b, sum);
}

SB_INLINE void step(tile_kind kind, int rows, int vectors, tile_sums sums, const real *const *a,
                    int64_t a_index, const char *b, int64_t panel_bytes, int64_t k) {
    vec columns[SB_TILE_VECTORS];
    SB_UNROLL
    for (int v = 0; v < vectors; v++)
        columns[v] = load_b(kind, b, panel_bytes, k, v);
    SB_UNROLL
    for (int r = 0; r < rows; r++) {
        const vec row = vec_splat(a[r][a_index]);
        SB_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = multiply_add(kind, row, columns[v], sums[r][v]);
    }
}

SB_INLINE void multiply_tile(tile_kind kind, int rows, int vectors, const gemm_tile *tile) {
    const int64_t leaf_depth = kind >= TILE_PAIR_DOT ? SB_LEAF / 2 : SB_LEAF;
    const int64_t depth = tile->depth, panel_bytes = tile->panel_bytes;
    const int64_t gap = tile->ahead.gap, panel_gap = tile->ahead.panel_gap;
    const int64_t ahead_step = tile->ahead.step, level_pitch = rows * vectors * LANES;
    uintptr_t ahead = tile->ahead.address;
    const char *b = tile->b;
    const real *a[SB_TALL_ROWS];
    SB_UNROLL
    for (int r = 0; r < rows; r++)
        a[r] = tile->a[r];

    _Alignas(SB_CACHE_LINE) real stack[LOCAL_LEVELS * ACCUMULATORS * LANES];
    tile_sums sums;
    for (int64_t leaf = 0, k = 0;; leaf++) {
        const int64_t end = sb_min(k + leaf_depth, depth);
        EACH_SUM(sums[r][v] = vec_zero());
        for (; k + UNROLL <= end; k += UNROLL, b += UNROLL * bytes_per_k(kind)) {
            SB_UNROLL
            for (int panel = 0; panel < (vectors * LANES + LINE - 1) / LINE; panel++) {
                prefetch(ahead + (uintptr_t)(panel * panel_gap));
                prefetch(ahead + (uintptr_t)(panel * panel_gap + gap));
            }
            ahead += (uintptr_t)ahead_step;
            SB_UNROLL
            for (int u = 0; u < UNROLL; u++) {
                /* No register is free to hold a load that the compiler would do early. */
                __asm__ volatile("" : : : "memory");
                step(kind, rows, vectors, sums, a, k + u, b, panel_bytes, u);
            }
        }
        for (int64_t u = 0; k < end; k++, u++)
            step(kind, rows, vectors, sums, a, k, b, panel_bytes, u);

        join_levels(rows, vectors, sums, stack, level_pitch, sb_tree_merges(leaf, k == depth));
        if (k == depth)
            break;
        real *level = stack + sb_tree_level(leaf) * level_pitch;
        EACH_SUM(vec_store(level + (r * vectors + v) * LANES, sums[r][v]));
    }
    join_levels(rows, vectors, sums, tile->held, tile->level_pitch, tile->merges);

    if (tile->finish) {
        EACH_SUM(sums[r][v] = vec_add(sums[r][v], vec_zero()));
        if (tile->bias) {
            EACH_SUM(sums[r][v] = vec_add(sums[r][v], vec_load(tile->bias + v * LANES)));
        }
        EACH_SUM(sums[r][v] = vec_canonical(sums[r][v]));
    }
    EACH_SUM(vec_store(tile->to[r] + tile->to_offsets[v], sums[r][v]));
}

/* One function for each kind and size, so that all the sums stay in registers. */
#define DEFINE_TILE(kind, rows, vectors)                                                           \
    static void kind##_##rows##x##vectors(const gemm_tile *tile) {                                 \
        if ((rows) * (vectors) <= ACCUMULATORS)                                                    \
            multiply_tile(kind, rows, vectors, tile);                                              \
    }
#define LIST_TILE(kind, rows, vectors) [kind][(rows)-1][(vectors)-1] = kind##_##rows##x##vectors,

#define EACH_WIDTH(X, kind, rows)                                                                  \
    X(kind, rows, 1) X(kind, rows, 2) X(kind, rows, 3) X(kind, rows, 4)
#define EACH_TALL(X, kind) X(kind, 7, 1) X(kind, 7, 2) X(kind, 8, 1) X(kind, 8, 2)
#define EACH_SIZE(X, kind)                                                                         \
    EACH_WIDTH(X, kind, 1)                                                                         \
    EACH_WIDTH(X, kind, 2)                                                                         \
    EACH_WIDTH(X, kind, 3)                                                                         \
    EACH_WIDTH(X, kind, 4) EACH_WIDTH(X, kind, 5) EACH_WIDTH(X, kind, 6) EACH_TALL(X, kind)

#if defined(SB_HAS_PAIR_DOT)
#define EACH_TILE(X)                                                                               \
    EACH_SIZE(X, TILE_REAL)                                                                        \
    EACH_SIZE(X, TILE_BF16)                                                                        \
    EACH_SIZE(X, TILE_F16) EACH_SIZE(X, TILE_PAIR_DOT) EACH_SIZE(X, TILE_PAIR_FMA)
#elif defined(SB_IN_F32)
#define EACH_TILE(X) EACH_SIZE(X, TILE_REAL) EACH_SIZE(X, TILE_BF16) EACH_SIZE(X, TILE_F16)
#else
#define EACH_TILE(X) EACH_SIZE(X, TILE_REAL)
#endif

EACH_TILE(DEFINE_TILE)

tile_kernel *SB_KERNEL(sb_gemm_find_tile)(tile_kind kind, int rows, int vectors) {
    static tile_kernel *const tiles[][SB_TALL_ROWS][SB_TILE_VECTORS] = {EACH_TILE(LIST_TILE)};
    return tiles[kind][rows - 1][vectors - 1];
}
