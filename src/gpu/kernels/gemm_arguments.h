/* What the host and the portable product kernels agree on. They all compute
 *
 *     out[batch, row, column] = alpha * dot(a[batch, row, :], b[batch, column, :]) + beta * c
 *
 * A line is a row of a, or a column of b. Terms past the end of the depth read as 0 in both. */
#ifndef SB_GPU_KERNELS_GEMM_ARGUMENTS_H
#define SB_GPU_KERNELS_GEMM_ARGUMENTS_H

#include "core/arithmetic_list.h"
#include "gpu/arguments.h"

/* The buffers; the first four are also the operands of the axes. */
enum { GEMM_A, GEMM_B, GEMM_OUT, GEMM_C, GEMM_PARTIALS };

enum {
    GEMM_WIDE_SIDE = 128, /* of a tile in gemm.cl */
    GEMM_SIDE = 64,
    GEMM_CHAIN_SIDE = 16, /* of one in gemm_chains.cl */
    GEMM_LEVELS = 8,      /* of a tile's stack, so a part has at most 2^8 leaves */
    GEMM_THIN_ROWS = 8
};

/* The depth is cut into parts of `part_depth` terms, each a subtree of the dot. Several parts go to
 * partials[part][batch][row][column], and join_parts adds them up. This is a split-K that keeps the
 * bits. */
typedef struct gemm_arguments {
    int64_t dtypes[5]; /* of the buffers; c's is negative if there is none */
    int64_t arithmetic;
    int64_t part_depth, parts;
    int64_t along_depth[2]; /* of a and b: whether a thread's four loads run along the depth */
    int64_t tiles_down, tiles_across;
    sb_gpu_axes batch, rows, columns, depth;
} gemm_arguments;

#endif
