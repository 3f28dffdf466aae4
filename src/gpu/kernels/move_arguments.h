#ifndef SB_GPU_KERNELS_MOVE_ARGUMENTS_H
#define SB_GPU_KERNELS_MOVE_ARGUMENTS_H

#include "gpu/arguments.h"

/* The buffers, and the operands of the axes. */
enum { MOVE_OUT, MOVE_X, MOVE_INDICES };

enum { MOVE_TILE = 64 };

/* A thread takes four elements of a line, and a block `lanes` threads along the
 * line by 256 / lanes lines. */
typedef struct move_boxes {
    int64_t length, strides[4]; /* of a line */
    int64_t lanes, blocks_in_line;
    sb_gpu_axes lines;
} move_boxes;

typedef struct move_arguments {
    int64_t size;
    int64_t index_dtype, index_stride; /* the dtype is -1 without indices */
    move_boxes boxes;
} move_arguments;

typedef struct transpose_arguments {
    int64_t size;
    int64_t width, height;      /* out is adjacent along the first, and x along the second */
    int64_t out_pitch, x_pitch; /* the stride of each along its other axis */
    int64_t across, tiles;      /* tiles along the width, and in one matrix */
    sb_gpu_axes matrices;
} transpose_arguments;

#endif
