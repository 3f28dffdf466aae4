/* Walks the boxes, and moves each operand's part between its tensor and plain arrays. */
#include "base/parallel.h"
#include "kernels/map/map.h"

#include <string.h>

typedef struct map_run {
    const sb_map *map;
    const sb_map_grid *grid;
    void *const *data;
    char *scratch;
    sb_map_body *body;
    const void *context;
} map_run;

/* Appends the pieces of an input that a box reads, unless they are too short to be worth it. */
static int64_t list_runs(const sb_box *box, int operand, sb_byte_run *runs, int *count) {
    const int bytes = sb_element_bytes(box->map->operands[operand].dtype);
    sb_axes axes;
    axes.rank = 0;
    for (int i = 0; i < box->map->axes.rank; i++)
        if (box->map->axes.axis[i].strides[operand])
            sb_axes_add(
                &axes, (sb_axis){box->sides[i], {box->map->axes.axis[i].strides[operand] * bytes}});
    sb_axes_sort(&axes, 0);
    sb_axes_merge(&axes);
    if (axes.rank == 0 || axes.axis[0].strides[0] != bytes)
        return 0;
    int64_t position[SB_MAX_AXES] = {0}, lines = 0;
    uintptr_t start = (uintptr_t)box->data[operand];
    for (int i = 0; i < axes.rank && *count < SB_MAP_LOOKAHEAD_RUNS;) {
        const sb_byte_run run = {start - start % SB_CACHE_LINE,
                                 start + (uintptr_t)(axes.axis[0].length * bytes)};
        runs[(*count)++] = run;
        lines += sb_divide_up((int64_t)(run.end - run.start), SB_CACHE_LINE);
        for (i = 1; i < axes.rank; i++) {
            const int64_t step = ++position[i] < axes.axis[i].length ? 1 : 1 - axes.axis[i].length;
            start += (uintptr_t)(step * axes.axis[i].strides[0]);
            if (position[i] < axes.axis[i].length)
                break;
            position[i] = 0;
        }
    }
    return lines;
}

/* Spreads the next box's inputs over the copies that this one makes. */
static sb_lookahead look_ahead(const sb_box *next) {
    const sb_map *map = next->map;
    sb_byte_run *runs =
        (sb_byte_run *)(next->scratch + 2 * map->operand_count * next->grid->buffer_bytes);
    sb_lookahead ahead = {.runs = runs};
    int64_t lines = 0, copied = next->count * sb_element_bytes(map->operands[SB_MAP_OUTPUT].dtype);
    for (int operand = 1; operand < map->operand_count; operand++) {
        lines += list_runs(next, operand, runs, &ahead.run_count);
        if (!next->grid->adjacent[operand])
            copied += next->count * sb_element_bytes(map->operands[operand].dtype);
    }
    ahead.rate = (int)sb_divide_up(16 * lines * SB_CACHE_LINE, copied);
    return ahead;
}

static void place_box(sb_box *box, const map_run *run, const int64_t *corner) {
    const sb_map *map = run->map;
    int64_t offsets[SB_AXIS_OPERANDS] = {0};
    box->count = 1;
    for (int i = 0; i < map->axes.rank; i++) {
        box->sides[i] = sb_min(run->grid->sides[i], map->axes.axis[i].length - corner[i]);
        box->count *= box->sides[i];
        for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
            offsets[operand] += corner[i] * map->axes.axis[i].strides[operand];
    }
    for (int operand = 0; operand < map->operand_count; operand++)
        box->data[operand] = (char *)run->data[operand] +
                             offsets[operand] * sb_element_bytes(map->operands[operand].dtype);
}

static void run_boxes(const void *argument, int64_t task, int worker) {
    const map_run *run = argument;
    const sb_map *map = run->map;
    const int rank = map->axes.rank;
    const int64_t first = task * run->grid->boxes_per_task;
    const int64_t count = sb_min(run->grid->boxes_per_task, run->grid->boxes - first);

    int64_t corner[SB_MAX_AXES] = {0};
    for (int64_t i = 0, rest = first; rest; i++) {
        const int axis = map->order[i];
        const int64_t along = sb_divide_up(map->axes.axis[axis].length, run->grid->sides[axis]);
        corner[axis] = rest % along * run->grid->sides[axis];
        rest /= along;
    }
    struct sb_box_contents contents[SB_AXIS_OPERANDS];
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
        contents[operand].data = NULL;
    sb_box boxes[2]; /* this one and the next, in turn */
    for (int i = 0; i < 2; i++) {
        boxes[i].map = map;
        boxes[i].grid = run->grid;
        boxes[i].scratch = run->scratch + worker * run->grid->scratch_bytes;
        boxes[i].contents = contents;
    }
    place_box(&boxes[0], run, corner);
    for (int64_t done = 0; done < count; done++) {
        sb_box *box = &boxes[done % 2], *next = done + 1 < count ? &boxes[1 - done % 2] : NULL;
        for (int i = 0; i < rank; i++) {
            const int axis = map->order[i];
            if ((corner[axis] += run->grid->sides[axis]) < map->axes.axis[axis].length)
                break;
            corner[axis] = 0;
        }
        if (next)
            place_box(next, run, corner);
        sb_lookahead ahead = next && map->look_ahead ? look_ahead(next) : (sb_lookahead){0};
        box->ahead = &ahead;
        run->body(run->context, box);
    }
    if (map->bypass_cache)
        map->operands[SB_MAP_OUTPUT].mover->fence();
}

void sb_map_run(const sb_map *map, void *const *data, char *workspace, int threads,
                sb_map_body *body, const void *context) {
    _Alignas(SB_CACHE_LINE) char local[SB_MAP_STACK_BYTES];
    /* In place, each line that is written has just been read, so it is in the cache already. */
    sb_map cached;
    for (int operand = 1; map->bypass_cache && operand < map->operand_count; operand++) {
        if (data[operand] == data[SB_MAP_OUTPUT]) {
            cached = *map;
            cached.bypass_cache = false;
            map = &cached;
        }
    }
    const sb_map_grid *grid =
        (uintptr_t)data[SB_MAP_OUTPUT] % SB_CACHE_LINE ? &map->unaligned_grid : &map->grid;
    const map_run run = {map,  grid,   data, sb_map_fits_stack(grid) ? local : workspace,
                         body, context};
    sb_parallel((int)sb_min(threads, grid->workers), grid->tasks, run_boxes, &run);
}

/* As an operand of move_box: a plain array. */
enum { ARRAY = -1 };

static void move_box(const sb_box *box, void *to, int to_operand, const void *from,
                     int from_operand) {
    const sb_map *map = box->map;
    sb_axes axes;
    axes.rank = 0;
    int64_t plain = 1;
    for (int i = 0; i < map->axes.rank; plain *= box->sides[i++]) {
        const int64_t *strides = map->axes.axis[i].strides;
        sb_axes_add(&axes, (sb_axis){box->sides[i],
                                     {to_operand == ARRAY ? plain : strides[to_operand],
                                      from_operand == ARRAY ? plain : strides[from_operand]}});
    }
    const sb_map_operand *moved = &map->operands[to_operand == ARRAY ? from_operand : to_operand];

    moved->mover->move(to, from, &axes, sb_element_bytes(moved->dtype),
                       to_operand != ARRAY && map->bypass_cache, box->ahead);
}

static void *bits_buffer(const sb_box *box, int operand) {
    return box->scratch + 2 * operand * box->grid->buffer_bytes;
}

const void *sb_box_read_bits(const sb_box *box, int operand) {
    if (box->grid->adjacent[operand])
        return box->data[operand];
    struct sb_box_contents *held = &box->contents[operand];
    const size_t side_bytes = (size_t)box->map->axes.rank * sizeof(int64_t);
    if (held->data != box->data[operand] || memcmp(held->sides, box->sides, side_bytes) != 0) {
        held->data = box->data[operand];
        memcpy(held->sides, box->sides, side_bytes);
        move_box(box, bits_buffer(box, operand), ARRAY, box->data[operand], operand);
    }
    return bits_buffer(box, operand);
}

const void *sb_box_read(const sb_box *box, int operand) {
    const sb_map *map = box->map;
    const void *bits = sb_box_read_bits(box, operand);
    if (map->operands[operand].dtype == map->work_dtype)
        return bits;
    void *values = sb_box_buffer(box, operand);
    map->converter->widen(values, bits, map->operands[operand].dtype, box->count);
    return values;
}

void *sb_box_result_bits(const sb_box *box) {
    const bool direct = box->grid->adjacent[SB_MAP_OUTPUT] && !box->map->bypass_cache;
    return direct ? box->data[SB_MAP_OUTPUT] : bits_buffer(box, SB_MAP_OUTPUT);
}

void *sb_box_result(const sb_box *box) {
    const bool same = box->map->operands[SB_MAP_OUTPUT].dtype == box->map->work_dtype;
    return same ? sb_box_result_bits(box) : sb_box_buffer(box, SB_MAP_OUTPUT);
}

void sb_box_write_bits(const sb_box *box, const void *bits) {
    if (bits != box->data[SB_MAP_OUTPUT])
        move_box(box, box->data[SB_MAP_OUTPUT], SB_MAP_OUTPUT, bits, ARRAY);
}

void sb_box_write(const sb_box *box, const void *values) {
    const sb_dtype dtype = box->map->operands[SB_MAP_OUTPUT].dtype;
    if (dtype != box->map->work_dtype) {
        void *bits = sb_box_result_bits(box);
        box->map->converter->narrow(bits, dtype, values, box->count);
        values = bits;
    }
    sb_box_write_bits(box, values);
}

void sb_box_copy(const sb_box *box, int operand) {
    if (box->data[operand] == box->data[SB_MAP_OUTPUT])
        return; /* in place */
    if (box->map->bypass_cache)
        sb_box_write_bits(box, sb_box_read_bits(box, operand));
    else
        move_box(box, box->data[SB_MAP_OUTPUT], SB_MAP_OUTPUT, box->data[operand], operand);
}
