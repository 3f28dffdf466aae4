#ifndef SB_OPS_ELEMENTWISE_GPU_ARGUMENTS_H
#define SB_OPS_ELEMENTWISE_GPU_ARGUMENTS_H

#include "gpu/arguments.h"
#include "ops/elementwise/functions.h"

/* The buffers and the operands of the axes are the output, and then the inputs. */
typedef struct formula_arguments {
    int64_t terms, selects;
    int64_t dtypes[1 + SB_MAX_TERMS], functions[SB_MAX_TERMS], joins[SB_MAX_TERMS - 1];
    int64_t group, tiles; /* the threads that take a tile, and the tiles in a line */
    sb_gpu_axes lines, along;
} formula_arguments;

#endif
