/* Walks the boxes, and moves each operand's part between its tensor and plain arrays. */
#include "base/parallel.h"
#include "kernels/map/map.h"

typedef struct map_run {
    const sb_map *map;
    void *const *data;
    char *scratch;
    sb_map_body *body;
    const void *context;
} map_run;

static void run_boxes(const void *argument, int64_t task, int worker) {
    const map_run *run = argument;
    const sb_map *map = run->map;
    const int rank = map->axes.rank;
    const int64_t first = task * map->boxes_per_task;

    int64_t corner[SB_MAX_AXES], rest = first;
    for (int i = 0; i < rank; i++) {
        const int64_t along = rest ? sb_divide_up(map->axes.axis[i].length, map->sides[i]) : 1;
        corner[i] = rest ? rest % along * map->sides[i] : 0;
        rest = rest ? rest / along : 0;
    }
    sb_box box;
    box.map = map;
    box.scratch = run->scratch + worker * map->scratch_bytes;
    for (int64_t left = sb_min(map->boxes_per_task, map->boxes - first); left > 0; left--) {
        int64_t offsets[SB_AXIS_OPERANDS] = {0};
        box.count = 1;
        for (int i = 0; i < rank; i++) {
            box.sides[i] = sb_min(map->sides[i], map->axes.axis[i].length - corner[i]);
            box.count *= box.sides[i];
            for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
                offsets[operand] += corner[i] * map->axes.axis[i].strides[operand];
        }
        for (int operand = 0; operand < map->operand_count; operand++)
            box.data[operand] = (char *)run->data[operand] +
                                offsets[operand] * sb_element_bytes(map->operands[operand].dtype);
        run->body(run->context, &box);
        for (int i = 0; i < rank && (corner[i] += map->sides[i]) >= map->axes.axis[i].length; i++)
            corner[i] = 0;
    }
}

void sb_map_run(const sb_map *map, void *const *data, char *workspace, int threads,
                sb_map_body *body, const void *context) {
    _Alignas(SB_CACHE_LINE) char local[SB_MAP_STACK_BYTES];
    const bool small = map->workers == 1 && map->scratch_bytes <= SB_MAP_STACK_BYTES;
    const map_run run = {map, data, small ? local : workspace, body, context};
    sb_parallel((int)sb_min(threads, map->workers), map->tasks, run_boxes, &run);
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
                       to_operand != ARRAY && map->bypass_cache);
}

static void *bits_buffer(const sb_box *box, int operand) {
    return box->scratch + 2 * operand * box->map->buffer_bytes;
}

const void *sb_box_read_bits(const sb_box *box, int operand) {
    if (box->map->operands[operand].adjacent)
        return box->data[operand];
    move_box(box, bits_buffer(box, operand), ARRAY, box->data[operand], operand);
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
    const bool direct = box->map->operands[SB_MAP_OUTPUT].adjacent && !box->map->bypass_cache;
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
