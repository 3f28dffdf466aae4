/* What the host and the tensor-core product kernels agree on. */
#ifndef SB_GPU_KERNELS_MMA_ARGUMENTS_H
#define SB_GPU_KERNELS_MMA_ARGUMENTS_H

#include "gpu/kernels/gemm_arguments.h"

/* A block computes a tile of rows by columns, from stages that each hold some of the depth. Its
 * warps, or its warpgroups, share out the tile. A step's cost is an estimate of the cycles for 64
 * terms, from the rates of the tensor cores and of the L2 cache. Only its ratios matter.
 *
 * X(rows, columns, depth, stages, warps down, warps across, step's cost) */
#define MMA_KERNEL_LIST(X)                                                                         \
    X(16, 32, 128, 6, 1, 4, 170)                                                                   \
    X(64, 64, 64, 4, 2, 2, 450)                                                                    \
    X(128, 128, 32, 4, 2, 2, 1024)

/* X(rows, columns, depth, stages, step's cost). Narrow tiles take deeper stages, so that the
 * barriers do not cost more than the work between them. */
#define WGMMA_KERNEL_LIST(X)                                                                       \
    X(64, 32, 128, 8, 200)                                                                         \
    X(64, 64, 128, 6, 270)                                                                         \
    X(64, 128, 64, 8, 390)                                                                         \
    X(128, 128, 64, 6, 560)                                                                        \
    X(128, 256, 64, 4, 1024)

enum {
    MMA_BATCH_AXES = 3, /* a tensor map has five axes, and a matrix takes two */
    MMA_BOX_WIDTH = 64, /* of every box of TMA */
    MMA_WARP_ROWS = 16,
    MMA_BUFFER_BYTES = 2 * MMA_WARP_ROWS * MMA_BOX_WIDTH, /* through which a warp writes results */
    MMA_NO_MULTICAST = -1
};

#define MMA_STAGE_BYTES(rows, columns, depth) (2 * ((rows) + (columns)) * (depth))

/* The stages, two buffers for each consumer warp, and two barriers for each stage. */
#define WGMMA_SHARED_BYTES(rows, columns, depth, stages)                                           \
    ((stages) * (MMA_STAGE_BYTES(rows, columns, depth) + 16) +                                     \
     (rows) / MMA_WARP_ROWS * 2 * MMA_BUFFER_BYTES)

/* A warpgroup for each 64 rows, and one for the producer. */
#define WGMMA_THREADS(rows) (2 * (rows) + 128)

typedef struct mma_axis {
    int64_t strides[4]; /* of a, b, out and c, in elements */
    int32_t length, unused;
} mma_axis;

/* Each leaf of the depth is a part, with an output of its own.
 *
 * With multicast, a cluster of two blocks takes two neighbouring tiles that need the same lines of
 * one input, and loads those once. The counts of tiles are then counts of such pairs. */
typedef struct mma_arguments {
    mma_axis rows, columns, depth, batch[MMA_BATCH_AXES];
    int64_t part_stride;
    int32_t dtypes[4];      /* c's is negative if there is none */
    int32_t is_mn_major[2]; /* of a and b: whether lines are adjacent in memory, and not terms */
    int32_t tiles_down, tiles_across, tiles; /* the last counts every batch and part */
    int32_t band_height;                     /* in tiles */
    int32_t multicast;                       /* GEMM_A, GEMM_B or MMA_NO_MULTICAST */
    int32_t stores_boxes; /* TMA writes a 16-bit output, and any c is the same for all rows */
    /* The rows of a that TMA brings to a stage, which may be fewer than a tile's. Whatever lies in
     * the others only reaches sums that are never written. */
    int32_t loaded_rows, unused;
} mma_arguments;

#endif
