/* Moves tiles between the tensors and scratch, where the lanes run across planes. */
#include "kernels/windows/tile.h"

enum { X = SB_PLANES_X, OUT = SB_PLANES_OUT };

void SB_KERNEL(sb_planes_gather)(const plane_tile *tile, int operand, sb_dtype dtype,
                                 const sb_place *places, int64_t count, real *to) {
    const sb_gather gather = {.to = to,
                              .step_pitch = LANES,
                              .from = tile->data[operand],
                              .dtype = dtype,
                              .lanes = tile->lane_places[operand],
                              .lane_count = tile->lanes,
                              .steps = places,
                              .step_count = count};
    SB_KERNEL(sb_gather_block)(&gather);
}

SB_INLINE void store_vector(char *to, sb_dtype dtype, vec values, int64_t count) {
    if (dtype == REAL_DTYPE)
        vec_store_up_to((real *)to, values, count);
    else
        vec_store_as(to, dtype, values, count);
}

SB_INLINE void store_as(const plane_tile *tile, sb_dtype dtype) {
    enum { WORTH_TRANSPOSING = 3 };
    const int64_t bytes = sb_element_bytes(dtype), outputs = tile->outputs, count = tile->lanes;
    const sb_place *lanes = tile->lane_places[OUT];
    for (int64_t at = 0; at < outputs;) {
        const real *from = tile->results + at * LANES;
        char *to = (char *)tile->data[OUT] + tile->out_places[at].offset * bytes;
        const int64_t run = sb_min(tile->out_places[at].run, LANES);
        if (run >= WORTH_TRANSPOSING) {
            vec square[LANES];
            SB_UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = vec_load(from + sb_min(i, run - 1) * LANES);
            vec_transpose(square);
            for (int64_t i = 0; i < count; i++)
                store_vector(to + lanes[i].offset * bytes, dtype, square[i], run);
            at += run;
            continue;
        }
        if (lanes[0].run >= count)
            store_vector(to + lanes[0].offset * bytes, dtype, vec_load(from), count);
        else
            SB_KERNEL(sb_scatter)(to, dtype, lanes, from, count);
        at++;
    }
}

void SB_KERNEL(sb_planes_store)(const plane_tile *tile) {
    if (tile->planes->out_dtype == REAL_DTYPE)
        store_as(tile, REAL_DTYPE);
    else
        store_as(tile, tile->planes->out_dtype);
}

void SB_KERNEL(sb_planes_move)(plane_tile *tile, int64_t number) {
    const sb_planes *planes = tile->planes;
    real_part part = {.positions = 1};
    tile->outputs = 1;
    for (int i = SB_WINDOW_AXES - 1; i >= 0; i--) {
        const sb_window_axis *axis = &planes->window.axis[i];
        const int64_t tiles = sb_divide_up(axis->outputs, planes->tile[i]);
        tile->first[i] = number % tiles * planes->tile[i];
        tile->count[i] = sb_min(planes->tile[i], axis->outputs - tile->first[i]);
        tile->outputs *= tile->count[i];
        number /= tiles;

        const int64_t start = sb_window_at(&planes->window, i, tile->first[i]).start;
        const int64_t end =
            sb_window_at(&planes->window, i, tile->first[i] + tile->count[i] - 1).end;
        part.start[i] = sb_max(start, 0);
        part.lengths[i] = sb_max(sb_min(end, axis->length) - part.start[i], 0);
        part.positions *= part.lengths[i];
        tile->origin[i] = planes->pads ? start : part.start[i];
        tile->extent[i] = planes->pads ? end - start : part.lengths[i];
    }
    const sb_axes outputs = block_axes(tile->count, planes->out_strides);
    block_places(&outputs, spatial_offset(tile->first, planes->out_strides), 0, tile->outputs,
                 tile->out_places);
    tile->part = part;
    if (!planes->fits)
        return;
    if (part.positions) {
        const sb_axes inputs = block_axes(part.lengths, planes->x_strides);
        block_places(&inputs, spatial_offset(part.start, planes->x_strides), 0, part.positions,
                     tile->x_places);
    }
    /* Nothing overwrites the padding, so it lasts for all the planes. */
    const int64_t positions = tile->extent[0] * tile->extent[1] * tile->extent[2];
    if (part.positions < positions)
        memset(tile->box, 0, (size_t)positions * sizeof(vec));
}

static void fill_box(const plane_tile *tile) {
    const real_part *part = &tile->part;
    const sb_dtype dtype = tile->planes->x_dtype;
    const int64_t *extent = tile->extent, *lengths = part->lengths;
    if (part->positions == extent[0] * extent[1] * extent[2]) {
        SB_KERNEL(sb_planes_gather)(tile, X, dtype, tile->x_places, part->positions, tile->box);
        return;
    }
    for (int64_t row = 0; row * lengths[2] < part->positions; row++) {
        const int64_t layer = part->start[0] - tile->origin[0] + row / lengths[1];
        const int64_t line =
            layer * extent[1] + part->start[1] - tile->origin[1] + row % lengths[1];
        real *to = tile->box + (line * extent[2] + part->start[2] - tile->origin[2]) * LANES;
        SB_KERNEL(sb_planes_gather)
        (tile, X, dtype, tile->x_places + row * lengths[2], lengths[2], to);
    }
}

void SB_KERNEL(sb_planes_fill)(plane_tile *tile, int64_t plane) {
    const sb_planes *planes = tile->planes;
    tile->lanes = sb_min(LANES, planes->count - plane);
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
        if (tile->data[operand])
            sb_axes_places(&planes->axes, operand, plane, tile->lanes, tile->lane_places[operand]);
    if (planes->fits)
        fill_box(tile);
}

plane_tile SB_KERNEL(sb_planes_open)(const sb_planes *planes, void *const data[SB_AXIS_OPERANDS],
                                     char *scratch) {
    return (plane_tile){.planes = planes,
                        .data = data,
                        .out_places = (sb_place *)(scratch + planes->scratch.out_places),
                        .results = (real *)(scratch + planes->scratch.results),
                        .box = (real *)(scratch + planes->scratch.box),
                        .x_places = (sb_place *)(scratch + planes->scratch.x_places),
                        .own = scratch + planes->scratch.own};
}

typedef struct job {
    const sb_planes *planes;
    void *const *data;
    plane_body *body;
    const void *context;
} job;

static void run_items(const void *context, int64_t first, int64_t end, char *scratch) {
    const job *with = context;
    const sb_planes *planes = with->planes;
    const int64_t vectors = sb_divide_up(planes->count, LANES);
    plane_tile tile = SB_KERNEL(sb_planes_open)(planes, with->data, scratch);
    for (int64_t item = first; item < end; item++) {
        const int64_t plane = item % vectors * LANES;
        tile.moved = item == first || plane == 0;
        if (tile.moved)
            SB_KERNEL(sb_planes_move)(&tile, item / vectors);
        SB_KERNEL(sb_planes_fill)(&tile, plane);
        with->body(with->context, &tile);
    }
}

void SB_KERNEL(sb_planes_run)(const sb_planes *planes, void *const data[SB_AXIS_OPERANDS],
                              const sb_launch *launch, plane_body *body, const void *context) {
    sb_run_shares(&planes->shares, launch, run_items, &(job){planes, data, body, context});
}
