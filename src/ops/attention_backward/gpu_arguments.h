/* What the host and the GPU kernels of attention's gradients agree on. */
#ifndef SB_OPS_ATTENTION_BACKWARD_GPU_ARGUMENTS_H
#define SB_OPS_ATTENTION_BACKWARD_GPU_ARGUMENTS_H

#include "gpu/arguments.h"
#include "ops/attention/gpu_rows.h"

/* The buffers. A kernel's two outputs are q's gradient and any terms of the sinks', or the
 * gradients of k and v. */
enum { IN_GRAD, IN_Q, IN_K, IN_V, IN_MASK, FIRST_OUTPUT, SECOND_OUTPUT, IN_WORKSPACE };

/* The strides of [batch, head, token, column], in elements. A mask's columns are the keys. */
typedef struct gradient_view {
    int64_t dtype, batch, head, row, column;
} gradient_view;

typedef struct gradient_arguments {
    gradient_view views[IN_WORKSPACE];
    int64_t batches, heads, kv_heads, group, queries, keys, width, value_width;

    /* Query i sees no key from `i + end_offset` on, and none before `i + first_offset`. */
    int64_t first_offset, end_offset;
    int64_t has_mask, arithmetic;
    double usual_scale, lowest_bias;
    attention_sinks sinks;

    /* Places in the workspace, in bytes. A head has `query_pitch` terms and reaches, and a summary
     * for each SUMMARY_QUERIES of them. */
    int64_t result_at, statistics_at, terms_at, reaches_at, summaries_at, nan_flag_at, strips_at;
    int64_t query_pitch;
    attention_runs runs;

    /* A plain kernel's blocks take the rows of a gradient in turn, and each has a strip. */
    int64_t rows, blocks, strip_bytes;
    int64_t only_nan_rows; /* as after the tensor cores, which leave NaN in what they cannot do */

    /* A tensor-core kernel's grid has this many tiles of rows for each head. */
    int64_t tiles, heads_together;
} gradient_arguments;

/* ---- Under a tensor-core arithmetic ---- */

/* What a query's pairs need. `reciprocal` is 1 / total, for the tensor cores alone. It is NaN where
 * the mask is irregular, which leaves all that the query touches to the plain kernels. */
typedef struct query_terms {
    float top, reciprocal, delta;
    int32_t is_idle;
} query_terms;

/* A query sees keys `first` to `end - 1`, and an idle one has {0, 0}. `start` is the last key up to
 * `first` whose number is a multiple of 16, so the query's chains can start there. */
typedef struct query_reach {
    int32_t first, end, start, unused;
} query_reach;

/* Of some adjacent queries, the range of those that are not idle, and of the keys that they see. */
enum { SUMMARY_QUERIES = 64, TERMS_THREADS = 2 * SUMMARY_QUERIES };
typedef struct query_summary {
    int32_t first_query, end_query, first_key, end_key;
} query_summary;

/* A query and a key, in a plain kernel's strip. A hidden pair is a term of zeros, and one without a
 * number is no term. */
enum { PAIR_UNNUMBERED, PAIR_HIDDEN, PAIR_VISIBLE };
typedef struct chained_pair {
    float p, d;
    int32_t kind;
} chained_pair;

/* The shape of a tensor-core kernel, which gradient_tiles.cuh explains. A group has four warps and
 * 64 rows. Without wgmma, a block fits the 99 KiB of shared memory that every GPU has. */
#define GRADIENT_ROW_GROUPS(width) ((width) == 256 ? 1 : 2)
#define GRADIENT_COLUMN_GROUPS(width, of_keys) ((width) == 256 && (of_keys) ? 2 : 1)
#define GRADIENT_STREAMED_ROWS(width, wgmma) ((wgmma) ? 64 : 4096 / (width))
#define GRADIENT_STAGES(width, wgmma) ((wgmma) && (width) < 256 ? 4 : 2)
#define GRADIENT_THREADS(width, of_keys, wgmma)                                                    \
    (128 * (GRADIENT_ROW_GROUPS(width) * GRADIENT_COLUMN_GROUPS(width, of_keys) + (wgmma)))
#define GRADIENT_SHARED_BYTES(width, wgmma)                                                        \
    (GRADIENT_ROW_GROUPS(width) * 64 * 4 * (width) +                                               \
     GRADIENT_STAGES(width, wgmma) * GRADIENT_STREAMED_ROWS(width, wgmma) * (4 * (width) + 32) +   \
     128)

#endif
