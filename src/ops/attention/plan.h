/* How attention is divided under `ieee`.
 *
 * A tile is some queries of some heads that share their keys. The wide kernel takes a whole tile,
 * with lanes across its rows. It needs each row's visible keys to be the first ones of one list,
 * so that their leaves coincide. The narrow kernel takes a unit, which is a few heads of one
 * query. It serves decoding, and tiles that the wide one cannot. When there are too few units for
 * the threads, each one's keys are cut into subtrees. */
#ifndef SB_OPS_ATTENTION_PLAN_H
#define SB_OPS_ATTENTION_PLAN_H

#include "ops/attention/query_tile.h"

enum { SB_UNIT_HEADS = 4 };

/* Offsets into each worker's scratch. */
typedef struct sb_attention_scratch {
    int64_t strip, queries, rows, stack, result, positions, spare_positions, biases, levels;
} sb_attention_scratch;

typedef struct sb_attention_tiling {
    sb_attention call;
    sb_tile_shape shape;
    int64_t unit_heads;
    bool may_be_wide;
    int64_t pieces;                             /* of each unit's keys; above 1, a tile is a unit */
    int64_t key_pitch, row_pitch, result_pitch; /* in elements */
    sb_attention_scratch scratch;
    int64_t strips, largest, results; /* in the workspace, for pieces */
    int64_t tiles;
    int workers;
    int64_t scratch_bytes;
    const struct sb_attention_kernel *kernel;
} sb_attention_tiling;

typedef struct sb_attention_kernel {
    int tile_rows;
    void (*run)(const sb_attention_tiling *plan, const sb_launch *launch);
} sb_attention_kernel;

/* Whether a tile with that many units is worth the wide kernel, which pays for all its lanes. */
static inline bool sb_worth_a_tile(int64_t units, int tile_rows) { return 5 * units >= tile_rows; }

#endif
