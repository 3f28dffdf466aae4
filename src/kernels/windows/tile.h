/* One item of work over planes (see planes.h). Internal to kernel files. */
#ifndef SB_KERNELS_WINDOWS_TILE_H
#define SB_KERNELS_WINDOWS_TILE_H

#include "kernels/strided/convert.h"
#include "kernels/windows/planes.h"

/* The part of the box that lies in x. */
typedef struct real_part {
    int64_t start[SB_WINDOW_AXES], lengths[SB_WINDOW_AXES], positions;
} real_part;

typedef struct plane_tile {
    const sb_planes *planes;
    void *const *data; /* by the operands of the planes' axes */

    int64_t lanes; /* in use; the others hold values of no meaning */
    sb_place lane_places[SB_AXIS_OPERANDS][LANES];

    bool moved; /* false if the last item with this scratch had the same tile */
    int64_t first[SB_WINDOW_AXES], count[SB_WINDOW_AXES], outputs;
    sb_place *out_places; /* of each output within a plane */
    real *results;        /* a vector for each output, in row-major order */

    int64_t origin[SB_WINDOW_AXES], extent[SB_WINDOW_AXES]; /* of the box, within x */
    real *box;          /* a vector for each position, in row-major order */
    sb_place *x_places; /* of the box's real elements within a plane */
    real_part part;
    char *own;
} plane_tile;

typedef void plane_body(const void *context, const plane_tile *tile);

/* Calls `body` for each item, with the box filled if the windows fit. */
void SB_KERNEL(sb_planes_run)(const sb_planes *planes, void *const data[SB_AXIS_OPERANDS],
                              const sb_launch *launch, plane_body *body, const void *context);

/* The steps of sb_planes_run, for an operator that visits the items in an order of its own. The
 * first lays a tile over a worker's scratch. The second takes it to a tile of the outputs, by its
 * row-major number. The third fills its box from the vector of planes that starts at `plane`. */
plane_tile SB_KERNEL(sb_planes_open)(const sb_planes *planes, void *const data[SB_AXIS_OPERANDS],
                                     char *scratch);
void SB_KERNEL(sb_planes_move)(plane_tile *tile, int64_t number);
void SB_KERNEL(sb_planes_fill)(plane_tile *tile, int64_t plane);

/* Widens a vector of the operand for each of `count` places within a plane. */
void SB_KERNEL(sb_planes_gather)(const plane_tile *tile, int operand, sb_dtype dtype,
                                 const sb_place *places, int64_t count, real *to);

/* Writes the results to the output. In the working type they keep their bits; for any other,
 * their NaNs must be canonical. */
void SB_KERNEL(sb_planes_store)(const plane_tile *tile);

/* A row-major block of `lengths`, as axes of one operand. */
SB_INLINE sb_axes block_axes(const int64_t *lengths, const int64_t *strides) {
    sb_axes axes = {0};
    for (int i = SB_WINDOW_AXES - 1; i >= 0; i--)
        sb_axes_add(&axes, (sb_axis){lengths[i], {strides[i]}});
    sb_axes_merge(&axes);
    return axes;
}

/* The places of elements `first` to `first + count - 1` of such a block, which starts at `start`.
 */
SB_INLINE void block_places(const sb_axes *axes, int64_t start, int64_t first, int64_t count,
                            sb_place *places) {
    sb_axes_places(axes, 0, first, count, places);
    for (int64_t i = 0; i < count; i++)
        places[i].offset += start;
}

SB_INLINE int64_t spatial_offset(const int64_t *position, const int64_t *strides) {
    return position[0] * strides[0] + position[1] * strides[1] + position[2] * strides[2];
}

#endif
