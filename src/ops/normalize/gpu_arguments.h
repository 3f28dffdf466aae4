#ifndef SB_OPS_NORMALIZE_GPU_ARGUMENTS_H
#define SB_OPS_NORMALIZE_GPU_ARGUMENTS_H

#include "gpu/arguments.h"

/* The buffers, and the operands of the axes. */
enum { ROW_OUT, ROW_X, ROW_WEIGHT, ROW_BIAS };

typedef struct row_arguments {
    int64_t dtypes[4]; /* -1 for an operand that is absent */
    int64_t logarithm, centres;
    int64_t queries; /* of a causal softmax, whose rows count through them first; otherwise 0 */
    int64_t group, tiles;
    sb_gpu_axes rows, along;
} row_arguments;

#endif
