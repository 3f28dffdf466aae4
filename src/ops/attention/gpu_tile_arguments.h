/* The arguments of the tensor-core kernels, and the sizes that they and the host agree on. The host
 * keeps every count small enough for 32-bit arithmetic. */
#ifndef SB_OPS_ATTENTION_GPU_TILE_ARGUMENTS_H
#define SB_OPS_ATTENTION_GPU_TILE_ARGUMENTS_H

#include "core/arithmetic_list.h"
#include "ops/attention/gpu_arguments.h"
#include "ops/attention/gpu_rows.h"

/* Divides a number below 2^28 by a product and a shift. */
enum { TILE_COUNT_BITS = 28 };
typedef struct tile_divisor {
    uint32_t multiplier, shift;
} tile_divisor;

/* Strides in elements. A dense call has up to two batch axes. A cache's `inner` axis is its pages.
 */
typedef struct tile_view {
    int64_t outer, inner, head, row;
} tile_view;

/* Lengths and starts are indexed as the batch is, or by sequence along `inner`. A block table has
 * sequences along `outer`. */
typedef struct tile_list {
    int64_t element_bytes; /* or 0 if the call has no such list */
    int64_t outer, inner;
} tile_list;

typedef struct tile_arguments {
    tile_view q, k, v, out;
    tile_list key_list, query_list, block_table;
    attention_runs runs;
    int64_t statistics_place, redo_place, scores_place; /* offsets in the workspace, or -1 */
    double usual_scale;
    int32_t is_dense, out_is_f32;
    int32_t sequences, inner_batches, queries, keys, kv_heads, group, depth, value_depth;
    int32_t page_keys; /* or 0 if the call is not paged */
    tile_divisor by_group, by_page;

    /* Query i sees the keys from i + lower up to i + upper. Without an offset, both also move by
     * the number of keys less the number of queries. */
    int32_t has_offset, lower, upper;

    /* Prefill. A line is a head of k, in one batch. Its rows count through the queries and each
     * query's heads, and are cut into tiles. A section is as many lines as L2 holds the keys of. */
    int32_t lines, tiles_of_line, lines_of_section;
    int32_t leaves_single_queries; /* to the decoding kernel */
    int32_t box_keys;              /* that one TMA load takes */

    /* Decoding. A tile is one query, for some heads of a group. */
    int32_t heads_of_tile, tiles_of_group;
} tile_arguments;

enum {
    TILE_THREADS = 128,
    TILE_EXTRA_BYTES = 3 << 10, /* of shared memory, for a decoding or mma.sync kernel's records */

    PREFILL_ROWS = 64,

    WGMMA_ROWS = 128,
    WGMMA_THREADS = 384,
    WGMMA_EXTRA_BYTES = 5 << 10,

    DECODE_HEADS = 8,
    DECODE_THREADS = 256,

    /* Split decoding. A round has one block of keys for each warp that finds weights. */
    SPLIT_COLUMNS = 16,
    SPLIT_WARPS = 8,
    SPLIT_THREADS = 32 * (SPLIT_WARPS + 1),
    SPLIT_SHARED_BYTES = 82 << 10
};

/* Shared memory is counted in blocks of 64 rows, for heads that are padded to a width of 64, 128 or
 * 256. Decoding's rings fit the 99 KiB of the smallest GPUs. */
#define BLOCK_BYTES(width) (2 * SB_KEY_BLOCK * (width))
#define PREFILL_SHARED_BYTES(width) (3 * BLOCK_BYTES(width) + TILE_EXTRA_BYTES)
#define WGMMA_STAGES(width) ((width) <= 128 ? 4 : 2)
#define WGMMA_SHARED_BYTES(width)                                                                  \
    ((2 + 2 * WGMMA_STAGES(width)) * BLOCK_BYTES(width) + WGMMA_EXTRA_BYTES)
#define DECODE_SLOTS(width) ((width) == 64 ? 8 : (width) == 128 ? 6 : 3)
#define DECODE_SHARED_BYTES(width) (DECODE_SLOTS(width) * BLOCK_BYTES(width) + TILE_EXTRA_BYTES)

/* X(name, dtype, suffix, width) for each instance of a kernel. */
#define EACH_TILE_KERNEL(X, name)                                                                  \
    X(name, GPU_BF16, bf16, 64)                                                                    \
    X(name, GPU_BF16, bf16, 128)                                                                   \
    X(name, GPU_BF16, bf16, 256)                                                                   \
    X(name, GPU_F16, f16, 64)                                                                      \
    X(name, GPU_F16, f16, 128)                                                                     \
    X(name, GPU_F16, f16, 256)

#endif
