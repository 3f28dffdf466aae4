/* The arguments of the kernels that take any layout: attention.cl and attention_plain.cl. */
#ifndef SB_OPS_ATTENTION_GPU_ARGUMENTS_H
#define SB_OPS_ATTENTION_GPU_ARGUMENTS_H

#include "gpu/arguments.h"
#include "ops/attention/gpu_rows.h"

/* The buffers of every attention kernel. The first four are the operands of `batch`, and the next
 * three those of `batch_of_lists`. */
enum {
    AT_Q,
    AT_K,
    AT_V,
    AT_OUT,
    AT_MASK,
    AT_BLOCK_TABLE = AT_MASK, /* since no call has both */
    AT_KEY_LIST,              /* of lengths or starts */
    AT_QUERY_LIST,
    AT_WORKSPACE
};

enum { ATTENTION_ROWS = 8 }; /* that share their keys and values in attend_together */

typedef struct attention_view {
    int64_t dtype, block, head, row, column; /* strides; the first is a paged cache's */
} attention_view;

typedef struct attention_list {
    int64_t input; /* its buffer, counted from AT_MASK, or -1 */
    int64_t dtype, strides[3];
} attention_list;

typedef struct attention_arguments {
    attention_view views[4];
    attention_list mask, key_lengths, query_lengths, query_starts, key_starts, block_table;
    int64_t is_dense, sequences, queries, keys, block_size;
    int64_t kv_heads, group, depth, value_depth;
    int64_t causal, has_offset, offset, window;
    double usual_scale, lowest_bias;
    attention_sinks sinks;

    /* A tile is some rows, which count through a sequence's queries and each query's heads. */
    int64_t tiles_of_head; /* in one dense batch, or in the whole of another call */
    int64_t tiles, blocks;
    int64_t strip, block_bytes; /* a row's scores, padded; and a block's workspace */
    int64_t columns;            /* the threads that lie along a value: a power of two */

    int64_t strips_place; /* in the workspace */

    /* Only for attention_plain.cl. The places are offsets in the workspace, or -1. */
    int64_t arithmetic, statistics_place, redo_place;

    sb_gpu_axes batch, batch_of_lists;
} attention_arguments;

/* For the kernel that finds a mask's runs. */
typedef struct mask_arguments {
    int64_t dtype, keys, stride;
    int64_t group; /* the threads of one row */
    double lowest_bias;
    sb_gpu_axes rows;
} mask_arguments;

#endif
