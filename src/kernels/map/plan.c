/* Chooses the shape of the boxes, and how they are shared among threads. */
#include "base/cpu.h"
#include "base/parallel.h"
#include "kernels/map/map.h"

#include <inttypes.h>

/* An output this large would push the inputs out of the last cache level anyway. */
static const int64_t BYPASS_CACHE_BYTES = 16 << 20;

static int64_t box_elements(const sb_map *map) {
    int64_t elements = 1;
    for (int i = 0; i < map->axes.rank; i++)
        elements *= map->sides[i];
    return elements;
}

/* Extends the box along an operand's memory until it covers `run` elements of it in a row,
 * or holds `budget` elements. */
static void grow_along(sb_map *map, int operand, int64_t run, int64_t budget) {
    sb_axes rest = map->axes;
    for (int i; run > 1 && (i = sb_axes_fastest(&rest, operand)) >= 0;) {
        const int64_t length = map->axes.axis[i].length;
        const int64_t limit = sb_min(run, budget / (box_elements(map) / map->sides[i]));
        /* A little over the limit is better than a sliver. */
        const int64_t side = length <= limit + limit / 4
                                 ? length
                                 : sb_even_block(length, limit, limit >= 16 ? 16 : 1);
        map->sides[i] = sb_max(map->sides[i], sb_min(side, length));
        if (map->sides[i] < length)
            return;
        run = sb_divide_up(run, length);
        rest.axis[i].strides[operand] = 0;
    }
}

/* Whether following the output's order would read this input in short pieces. */
static bool is_scattered(const sb_map *map, int operand, int64_t run) {
    sb_axes rest = map->axes;
    for (int i = 0; i < rest.rank && run > 1; i++) {
        if (rest.axis[i].strides[operand] && sb_axes_fastest(&rest, operand) != i)
            return true;
        run = sb_divide_up(run, rest.axis[i].length);
        rest.axis[i].strides[operand] = 0;
    }
    return false;
}

static void choose_sides(sb_map *map, int widest) {
    const int64_t read_run = 1024 / widest, write_run = 512 / widest;
    int64_t budget = 8192 / widest;
    for (int i = 0; i < map->axes.rank; i++)
        map->sides[i] = 1;

    bool scattered[SB_AXIS_OPERANDS] = {false};
    for (int operand = 1; operand < map->operand_count; operand++)
        if ((scattered[operand] = is_scattered(map, operand, read_run)))
            budget = sb_this_cpu()->level2_bytes / 4 / (map->operand_count - 1) / widest;
    grow_along(map, SB_MAP_OUTPUT, write_run, budget);
    for (int operand = 1; operand < map->operand_count; operand++)
        if (scattered[operand])
            grow_along(map, operand, read_run, budget);
    grow_along(map, SB_MAP_OUTPUT, budget, budget);
}

static bool is_adjacent(const sb_map *map, int operand) {
    int64_t expected = 1;
    bool cut = false; /* a faster axis is not whole, so the last box along it is shorter */
    for (int i = 0; i < map->axes.rank; i++) {
        if (map->sides[i] > 1 && (cut || map->axes.axis[i].strides[operand] != expected))
            return false;
        cut |= map->sides[i] > 1 && map->sides[i] < map->axes.axis[i].length;
        expected *= map->sides[i];
    }
    return true;
}

void sb_map_plan(sb_map *map, const sb_axes *axes, const sb_dtype *dtypes, int operand_count,
                 sb_work work, sb_planner *planner) {
    const sb_isa isa = (sb_isa)planner->settings.isa;
    const int64_t count = sb_axes_count(axes);
    *map = (sb_map){.axes = *axes,
                    .operand_count = operand_count,
                    .work_dtype = sb_work_dtype(work),
                    .converter = sb_find_converter(isa, work),
                    .bypass_cache = count * sb_element_bytes(dtypes[0]) >= BYPASS_CACHE_BYTES};
    if (count == 0)
        return;
    sb_axes_sort(&map->axes, SB_MAP_OUTPUT);
    sb_axes_merge(&map->axes);

    int widest = sb_work_bytes(work);
    for (int operand = 0; operand < operand_count; operand++)
        widest = (int)sb_max(widest, sb_element_bytes(dtypes[operand]));
    choose_sides(map, widest);
    for (int operand = 0; operand < operand_count; operand++)
        map->operands[operand] =
            (sb_map_operand){dtypes[operand], is_adjacent(map, operand),
                             sb_find_mover(isa, sb_element_bytes(dtypes[operand]))};

    map->boxes = 1;
    for (int i = 0; i < map->axes.rank; i++)
        map->boxes *= sb_divide_up(map->axes.axis[i].length, map->sides[i]);
    const int workers = sb_useful_workers(planner->settings.threads, (double)count * widest / 12);
    map->boxes_per_task = sb_divide_up(map->boxes, workers > 1 ? 16 * workers : 1);
    map->tasks = sb_divide_up(map->boxes, map->boxes_per_task);
    map->workers = (int)sb_min(workers, map->tasks);
    /* The extra line keeps the buffers from competing for the same cache sets. */
    map->buffer_bytes = sb_round_up(box_elements(map) * widest, SB_CACHE_LINE) + SB_CACHE_LINE;
    map->scratch_bytes = 2 * operand_count * map->buffer_bytes;

    if (map->workers > 1 || map->scratch_bytes > SB_MAP_STACK_BYTES)
        planner->workspace = sb_max(planner->workspace, map->workers * map->scratch_bytes);
    planner->tasks = sb_max(planner->tasks, map->tasks);
    sb_plan_note(planner, "map in %s, %" PRId64 " boxes of %" PRId64 " over %d axes",
                 sb_dtype_name(map->work_dtype), map->boxes, box_elements(map), map->axes.rank);
}
