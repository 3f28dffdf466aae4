/* What the attention kernels share. Internal to kernel files. */
#ifndef SB_OPS_ATTENTION_TILE_H
#define SB_OPS_ATTENTION_TILE_H

#include "kernels/rows/passes.h"
#include "kernels/strided/convert.h"
#include "ops/attention/plan.h"

/* The wide kernel's registers hold TILE_STEP keys, or columns of the values, by TILE_ROWS rows. */
enum {
    TILE_VECTORS = ACCUMULATORS >= 16 ? 2 : 3,
    TILE_STEP = ACCUMULATORS >= 16 ? 8 : 4,
    TILE_ROWS = TILE_VECTORS * LANES,
    DEPTH_LEVELS = 10 /* of the tree over a head's width */
};
_Static_assert(SB_LEAF << DEPTH_LEVELS >= SB_MAX_HEAD_WIDTH, "the widest head fits");

/* Some queries of one sequence, with the worker that takes them. */
typedef struct tile {
    const sb_attention_tiling *plan;
    char *scratch;
    real scale, softcap;
    sb_query_tile rows;
} tile;

/* The keys that a query sees, in order. */
typedef struct key_list {
    int64_t first, count;
    const int64_t *positions; /* NULL if they are first, first + 1 and so on */
    const real *biases;       /* NULL if all are zero */
} key_list;

/* The rows of k or v for a leaf of a list, as arrays in the working type. */
typedef struct leaf {
    int count;
    const char *rows[SB_LEAF];  /* the last one repeats to the end */
    const char *ahead[SB_LEAF]; /* the next leaf's, as they are stored */
    int stored_bytes;           /* of an element there */
} leaf;

SB_INLINE void *scratch_at(const tile *of, int64_t offset) { return of->scratch + offset; }

/* `positions` holds key_pitch values if there is a mask. */
key_list SB_KERNEL(sb_visible_keys)(const tile *of, int64_t row, int64_t *positions);

/* Moves on to the leaf at `at`. `starts` says that it does not follow the one held. */
void SB_KERNEL(sb_next_leaf)(const tile *of, sb_role role, const key_list *keys, int64_t at,
                             bool starts, leaf *held);

/* A row of q, where it lies or in `buffer`. */
const real *SB_KERNEL(sb_query_row)(const tile *of, int64_t row, real *buffer);

/* The sink of a row's head, or -inf in a call without sinks. */
real SB_KERNEL(sb_row_sink)(const tile *of, int64_t row);

/* Applies the tile's soft cap to `count` scaled scores, and any others in their vectors. */
void SB_KERNEL(sb_cap_scores)(const tile *of, real *scores, int64_t count);

/* The values' NaNs are canonical. NULL writes zeros. */
void SB_KERNEL(sb_write_row)(const tile *of, int64_t row, const real *values);

/* False, with nothing written, if the rows' keys do not allow it. */
bool SB_KERNEL(sb_attend_wide)(const tile *of);

/* The narrow kernel's steps, on a unit's keys from `first` to `end`. The strip has a row of
 * key_pitch for each head, and a result one of result_pitch. A head's largest score counts its
 * sink. */
void SB_KERNEL(sb_unit_scores)(const tile *unit, const key_list *keys, int64_t first, int64_t end,
                               real *strip, real *largest);
void SB_KERNEL(sb_unit_values)(const tile *unit, const key_list *keys, int64_t first, int64_t end,
                               real *strip, const real *largest, real *result);

/* Joins the results of that many subtrees, adds the sinks to the totals, divides by those and
 * writes the rows. */
void SB_KERNEL(sb_unit_finish)(const tile *unit, real *results, int64_t count, const real *largest);

/* One step of the tree of kernels/tree.h, on `count` vectors. A level of the stack is `pitch` long.
 */
SB_INLINE void carry(vec *sums, int count, real *stack, int64_t pitch, int64_t item, bool last) {
    for (uint64_t left = sb_tree_merges(item, last); left; left &= left - 1) {
        SB_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = vec_add(vec_load(stack + __builtin_ctzll(left) * pitch + i * LANES), sums[i]);
    }
    if (last)
        return;
    SB_UNROLL
    for (int i = 0; i < count; i++)
        vec_store(stack + sb_tree_level(item) * pitch + i * LANES, sums[i]);
}

/* Element `column` of each of LANES rows. */
SB_INLINE vec load_column(const char *const *rows, int64_t column) {
    real lanes[LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = ((const real *)rows[i])[column];
    return vec_load(lanes);
}

#endif
