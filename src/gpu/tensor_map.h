/* What the tensor memory accelerator (TMA) is told of a tensor, so that it can copy boxes of it
 * between global and shared memory. */
#ifndef SB_GPU_TENSOR_MAP_H
#define SB_GPU_TENSOR_MAP_H

#include "base/base.h"

enum { SB_GPU_MAP_AXES = 5 };

/* Axis 0 is the contiguous one. The address is known only at run time, and must be a multiple of
 * 16. */
typedef struct sb_gpu_map {
    int buffer;        /* among the step's */
    int element_bytes; /* 2 or 4 */
    int rank;
    int64_t shape[SB_GPU_MAP_AXES], strides[SB_GPU_MAP_AXES]; /* in elements */
    int box[SB_GPU_MAP_AXES];
    int swizzle; /* in bytes: 0, 32, 64 or 128 */
} sb_gpu_map;

/* An axis of length 1 is never stepped along, so it gets a stride that the driver takes. */
int64_t sb_gpu_map_stride_bytes(const sb_gpu_map *map, int axis);

/* Whether the shape, strides and box keep the rules of cuTensorMapEncodeTiled. */
bool sb_gpu_map_fits(const sb_gpu_map *map);

#endif
