#ifndef SB_OPS_INDEXING_GPU_ARGUMENTS_H
#define SB_OPS_INDEXING_GPU_ARGUMENTS_H

#include "gpu/arguments.h"

/* The buffers are out, the indices and the table; the first two are the operands of the axes. */
typedef struct unpack_arguments {
    int64_t dtype, index_dtype, depth, out_stride;
    int64_t width, panel_elements;
    sb_gpu_axes rows;
} unpack_arguments;

#endif
