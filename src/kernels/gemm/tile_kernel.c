/* The micro-kernel: tile[r][v] = tree over the leaves of (sum over k of a[r][k] * b[k][v]).
 * Lanes run across columns, never along k. A leaf runs in registers and then joins a small stack
 * of partial tiles, which costs one store and one add for every 64 fmas. */
#include "kernels/gemm/sums.h"

enum { UNROLL = 4, LOCAL_LEVELS = 6 };

SB_INLINE int64_t bytes_per_k(tile_kind kind) {
    return kind == TILE_BF16 || kind == TILE_F16 ? SB_CACHE_LINE / 2 : SB_CACHE_LINE;
}

/* Where a tile stands along the depth. */
typedef struct cursor {
    const real *a[SB_TALL_ROWS];
    const char *panels[SB_TILE_VECTORS]; /* at k */
    int64_t k;
    uintptr_t ahead;
} cursor;

SB_INLINE int panel_count(int vectors) { return (vectors * LANES + LINE - 1) / LINE; }

/* Vector v of row k, counted from the cursor's, which is even. */
SB_INLINE vec load_b(tile_kind kind, const cursor *at, int64_t k, int v) {
    const char *panel = at->panels[v * LANES / LINE];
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

/* What the sums hold before a step: the running leaf; a finished subtree; or one that must first
 * be joined with the level below its own. */
typedef enum sums_state { RUNNING, FINISHED, NEEDS_SIBLING } sums_state;

/* One k. A finished sum goes to `level` just before its register starts the next leaf, so that the
 * fmas go on during the stores. All the stores at once would stall them for half as long again. */
SB_INLINE void step(tile_kind kind, int rows, int vectors, tile_sums sums, const cursor *at,
                    int64_t k, sums_state state, real *level) {
    /* No register is free to hold a load that the compiler would do early. */
    __asm__ volatile("" : : : "memory");
    vec columns[SB_TILE_VECTORS];
    SB_UNROLL
    for (int v = 0; v < vectors; v++)
        columns[v] = load_b(kind, at, k, v);
    SB_UNROLL
    for (int r = 0; r < rows; r++) {
        const vec row = vec_splat(at->a[r][at->k + k]);
        SB_UNROLL
        for (int v = 0; v < vectors; v++) {
            const int index = (r * vectors + v) * LANES;
            if (state == NEEDS_SIBLING)
                sums[r][v] = vec_add(vec_load(level - rows * vectors * LANES + index), sums[r][v]);
            if (state != RUNNING) {
                vec_store(level + index, sums[r][v]);
                sums[r][v] = vec_zero();
            }
            sums[r][v] = multiply_add(kind, row, columns[v], sums[r][v]);
        }
    }
}

SB_INLINE void fetch_ahead(cursor *at, int vectors, const tile_lookahead *ahead) {
    if (!ahead->step)
        return;
    uintptr_t address = at->ahead;
    SB_UNROLL
    for (int panel = 0; panel < panel_count(vectors); panel++) {
        prefetch(address);
        prefetch(address + (uintptr_t)ahead->gap);
        address += (uintptr_t)ahead->panel_gap;
    }
    at->ahead += (uintptr_t)ahead->step;
}

/* Steps `first` to UNROLL - 1, and moves past them. The cursor is hidden from the compiler, which
 * would else keep an address for each load. */
SB_INLINE void finish_round(tile_kind kind, int rows, int vectors, tile_sums sums, cursor *at,
                            int first) {
    SB_UNROLL
    for (int k = first; k < UNROLL; k++)
        step(kind, rows, vectors, sums, at, k, RUNNING, NULL);
    at->k += UNROLL;
    __asm__("" : "+r"(at->k));
    SB_UNROLL
    for (int panel = 0; panel < panel_count(vectors); panel++) {
        at->panels[panel] += UNROLL * bytes_per_k(kind);
        __asm__("" : "+r"(at->panels[panel]));
    }
}

SB_INLINE void multiply_tile(tile_kind kind, int rows, int vectors, const gemm_tile *tile) {
    const int64_t leaf_depth = kind >= TILE_PAIR_DOT ? SB_LEAF / 2 : SB_LEAF;
    const int64_t rounded = tile->depth & -UNROLL, level_pitch = rows * vectors * LANES;
    cursor at = {.ahead = tile->ahead.address};
    SB_UNROLL
    for (int r = 0; r < rows; r++)
        at.a[r] = tile->a[r];
    SB_UNROLL
    for (int panel = 0; panel < panel_count(vectors); panel++)
        at.panels[panel] = tile->b + panel * tile->panel_bytes;

    _Alignas(SB_CACHE_LINE) real stack[LOCAL_LEVELS * ACCUMULATORS * LANES];
    tile_sums sums;
    EACH_SUM(sums[r][v] = vec_zero());
    int64_t leaf = 0;
    for (;; leaf++) {
        for (const int64_t end = sb_min((leaf + 1) * leaf_depth, rounded); at.k < end;) {
            fetch_ahead(&at, vectors, &tile->ahead);
            finish_round(kind, rows, vectors, sums, &at, 0);
        }
        if (at.k == rounded)
            break;
        fetch_ahead(&at, vectors, &tile->ahead);
        if (leaf % 2 == 0) {
            step(kind, rows, vectors, sums, &at, 0, FINISHED, stack);
        } else {
            join_levels(rows, vectors, sums, stack, level_pitch, sb_tree_merges(leaf, false) >> 1);
            step(kind, rows, vectors, sums, &at, 0, NEEDS_SIBLING,
                 stack + sb_tree_level(leaf) * level_pitch);
        }
        finish_round(kind, rows, vectors, sums, &at, 1);
    }
    if (tile->depth > (leaf + 1) * leaf_depth) { /* the last leaf is shorter than a round */
        join_levels(rows, vectors, sums, stack, level_pitch, sb_tree_merges(leaf, false));
        real *level = stack + sb_tree_level(leaf++) * level_pitch;
        EACH_SUM(vec_store(level + (r * vectors + v) * LANES, sums[r][v]); sums[r][v] = vec_zero());
    }
    for (int64_t k = 0; k < (tile->depth & (UNROLL - 1)); k++)
        step(kind, rows, vectors, sums, &at, k, RUNNING, NULL);
    join_levels(rows, vectors, sums, stack, level_pitch, sb_tree_merges(leaf, true));
    join_levels(rows, vectors, sums, tile->held, tile->level_pitch, tile->merges);

    if (tile->finish) {
        /* (x + 0) + bias is x + (bias + 0), whichever zeros they are. */
        vec bias[SB_TILE_VECTORS];
        SB_UNROLL
        for (int v = 0; v < vectors; v++)
            bias[v] =
                tile->bias ? vec_add(vec_load(tile->bias + v * LANES), vec_zero()) : vec_zero();
        EACH_SUM(sums[r][v] = vec_canonical(vec_add(sums[r][v], bias[v])));
    }
    int64_t offsets[SB_TILE_VECTORS];
    SB_UNROLL
    for (int v = 0; v < vectors; v++)
        offsets[v] = tile->to_offsets[v];
    SB_UNROLL
    for (int r = 0; r < rows; r++) {
        real *to = tile->to[r];
        SB_UNROLL
        for (int v = 0; v < vectors; v++)
            vec_store(to + offsets[v], sums[r][v]);
    }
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
