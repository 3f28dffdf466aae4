#ifndef SB_OPS_ROPE_GPU_ARGUMENTS_H
#define SB_OPS_ROPE_GPU_ARGUMENTS_H

#include "gpu/arguments.h"

enum { ROPE_BATCH = 8 }; /* the rows for which a thread uses one cosine and sine */

/* The buffers and operands are out, x, and then positions and frequencies, or cos and sin. */
typedef struct rope_arguments {
    int64_t dtypes[4], strides[4]; /* along a row */
    int64_t by_tables, interleaved, pairs;
    int64_t lanes;   /* threads in a row: one for each pair, and for each column after those */
    int64_t batches; /* of the rows that share their angles */
    sb_gpu_axes distinct, sharing;
} rope_arguments;

#endif
