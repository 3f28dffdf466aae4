#include "gpu/tensor_map.h"

enum { ALIGNMENT = 16, LONGEST_BOX_SIDE = 256 };
#define STRIDE_LIMIT (INT64_C(1) << 40)

int64_t sb_gpu_map_stride_bytes(const sb_gpu_map *map, int axis) {
    if (axis == 0)
        return map->element_bytes;
    if (map->shape[axis] > 1)
        return map->strides[axis] * map->element_bytes;
    const int64_t inner_bytes = sb_gpu_map_stride_bytes(map, axis - 1) * map->shape[axis - 1];
    return sb_min(sb_round_up(inner_bytes, ALIGNMENT), STRIDE_LIMIT - ALIGNMENT);
}

/* The driver takes lengths up to 2^32, but a kernel's coordinates are signed 32-bit integers. */
static bool axis_fits(const sb_gpu_map *map, int axis) {
    if (map->shape[axis] < 1 || map->shape[axis] > INT32_MAX || map->box[axis] < 1 ||
        map->box[axis] > LONGEST_BOX_SIDE)
        return false;
    if (axis == 0)
        return map->strides[0] == 1 || map->shape[0] == 1;
    const int64_t stride = sb_gpu_map_stride_bytes(map, axis);
    return stride > 0 && stride < STRIDE_LIMIT && stride % ALIGNMENT == 0;
}

bool sb_gpu_map_fits(const sb_gpu_map *map) {
    if (map->rank < 1 || map->rank > SB_GPU_MAP_AXES ||
        (map->element_bytes != 2 && map->element_bytes != 4))
        return false;
    for (int axis = 0; axis < map->rank; axis++)
        if (!axis_fits(map, axis))
            return false;
    const int row_bytes = map->box[0] * map->element_bytes;
    return row_bytes % ALIGNMENT == 0 && (!map->swizzle || row_bytes <= map->swizzle);
}
