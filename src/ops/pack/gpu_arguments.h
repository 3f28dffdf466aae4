#ifndef SB_OPS_PACK_GPU_ARGUMENTS_H
#define SB_OPS_PACK_GPU_ARGUMENTS_H

#include "gpu/arguments.h"

typedef struct pack_arguments {
    int64_t dtype, rows, depth, row_stride, depth_stride;
    int64_t width, panel_elements; /* the spare line included */
} pack_arguments;

#endif
