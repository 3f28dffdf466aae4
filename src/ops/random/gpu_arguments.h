#ifndef SB_OPS_RANDOM_GPU_ARGUMENTS_H
#define SB_OPS_RANDOM_GPU_ARGUMENTS_H

#include "gpu/arguments.h"

typedef struct fill_arguments {
    int64_t kind, dtype, digits;
    sb_gpu_axes elements; /* in logical order */
} fill_arguments;

/* The buffers and operands are as SB_SAMPLE_OUT and the rest. Buffer 4 holds, for each block, the
 * orders and then the weights of a row. */
typedef struct sample_arguments {
    int64_t dtypes[4]; /* -1 without seeds and counters */
    int64_t tokens, stride;
    int64_t each; /* the consecutive tokens of a thread */
    int64_t blocks;
    sb_gpu_axes rows;
} sample_arguments;

#endif
