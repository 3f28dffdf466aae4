#ifndef SB_GPU_KERNELS_GEMM_ARGUMENTS_H
#define SB_GPU_KERNELS_GEMM_ARGUMENTS_H

#include "gpu/arguments.h"

/* The buffers; the first four are also the operands of the axes. */
enum { GEMM_A, GEMM_B, GEMM_OUT, GEMM_C, GEMM_PARTIALS };

enum {
    GEMM_WIDE_SIDE = 128,
    GEMM_SIDE = 64,
    GEMM_LEVELS = 8, /* of a tile's stack, so a part has at most 2^8 leaves */
    GEMM_THIN_ROWS = 8
};

/* The depth is cut into parts, each a subtree of `part_leaves` leaves. Several parts go to
 * partials[part][batch][row][column], and another kernel joins them. */
typedef struct gemm_arguments {
    int64_t dtypes[4];
    int64_t part_leaves, parts;
    int64_t along_depth[2]; /* of a and b: whether a thread's four loads run along the depth */
    int64_t tiles_down, tiles_across;
    sb_gpu_axes batch, rows, columns, depth;
} gemm_arguments;

#endif
