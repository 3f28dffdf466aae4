/* Chooses the shape of the boxes, and how they are shared among threads. */

#include "base/parallel.h"
#include "kernels/map/map.h"

#include <inttypes.h>

/* Box shapes, in bytes: what a box should cover of an input and of the output without a gap, and
 * the most that it may hold. Rows that start within a cache line cost extra at both ends. */
typedef struct box_goal {
    int64_t read_run, write_run, budget;
} box_goal;

static const box_goal IN_ORDER = {0, 8 << 10, 8 << 10}, WHOLE_LINES = {2048, 256, 64 << 10},
                      PARTIAL_LINES = {2048, 1024, 128 << 10};

static int64_t box_elements(const sb_axes *axes, const int64_t *sides) {
    int64_t elements = 1;
    for (int i = 0; i < axes->rank; i++)
        elements *= sides[i];
    return elements;
}

/* Extends the box along an operand's memory until it covers `run` elements of it in a row,
 * or holds `budget` elements. */
static void grow_along(const sb_axes *axes, int64_t *sides, int operand, int64_t run,
                       int64_t budget) {
    sb_axes rest = *axes;
    for (int i; run > 1 && (i = sb_axes_fastest(&rest, operand)) >= 0;) {
        const int64_t length = axes->axis[i].length;
        const int64_t limit = sb_min(run, budget / (box_elements(axes, sides) / sides[i]));
        /* Within the output's lines, a cut should fall between two of them. */
        int64_t unit = 1;
        while (unit < 16 && 2 * unit <= limit + 1 &&
               (limit >= 16 || unit * axes->axis[i].strides[SB_MAP_OUTPUT] % 16))
            unit *= 2;
        /* A little over the limit is better than a sliver. */
        const int64_t side =
            length <= limit + limit / 4 ? length : sb_even_block(length, limit, unit);
        sides[i] = sb_max(sides[i], sb_min(side, length));
        if (sides[i] < length)
            return;
        run = sb_divide_up(run, length);
        rest.axis[i].strides[operand] = 0;
    }
}

static bool is_scattered(const sb_axes *axes, int operand, int64_t run) {
    sb_axes rest = *axes;
    for (int i = 0; i < rest.rank && run > 1; i++) {
        if (rest.axis[i].strides[operand] && sb_axes_fastest(&rest, operand) != i)
            return true;
        run = sb_divide_up(run, rest.axis[i].length);
        rest.axis[i].strides[operand] = 0;
    }
    return false;
}

static bool is_adjacent(const sb_axes *axes, const int64_t *sides, int operand) {
    int64_t expected = 1;
    bool cut = false; /* a faster axis is not whole, so the last box along it is shorter */
    for (int i = 0; i < axes->rank; i++) {
        if (sides[i] > 1 && (cut || axes->axis[i].strides[operand] != expected))
            return false;
        cut |= sides[i] > 1 && sides[i] < axes->axis[i].length;
        expected *= sides[i];
    }
    return true;
}

/* Whether every run that a box writes starts on a cache line, if the output does. */
static bool writes_whole_lines(const sb_map *map, const int64_t *sides) {
    const int64_t line = SB_CACHE_LINE / sb_element_bytes(map->operands[SB_MAP_OUTPUT].dtype);
    int i = 0;
    while (i + 1 < map->axes.rank && sides[i] == map->axes.axis[i].length)
        i++;
    bool whole = sides[i] * map->axes.axis[i].strides[SB_MAP_OUTPUT] % line == 0;
    while (++i < map->axes.rank)
        whole &= map->axes.axis[i].strides[SB_MAP_OUTPUT] % line == 0;
    return whole;
}

static sb_map_grid make_grid(const sb_map *map, box_goal goal, int threads) {
    const sb_axes *axes = &map->axes;
    int widest = sb_element_bytes(map->work_dtype);
    for (int operand = 0; operand < map->operand_count; operand++)
        widest = (int)sb_max(widest, sb_element_bytes(map->operands[operand].dtype));
    const int64_t budget =
        goal.budget / widest / (goal.read_run ? sb_max(map->operand_count - 1, 1) : 1);

    sb_map_grid grid = {.boxes = 1};
    for (int i = 0; i < axes->rank; i++)
        grid.sides[i] = 1;
    const int out_bytes = sb_element_bytes(map->operands[SB_MAP_OUTPUT].dtype);
    grow_along(axes, grid.sides, SB_MAP_OUTPUT, goal.write_run / out_bytes, budget);
    for (int operand = 1; operand < map->operand_count; operand++)
        if (map->operands[operand].scattered)
            grow_along(axes, grid.sides, operand, goal.read_run / widest, budget);
    grow_along(axes, grid.sides, SB_MAP_OUTPUT, budget, budget);

    for (int operand = 0; operand < map->operand_count; operand++)
        grid.adjacent[operand] = is_adjacent(axes, grid.sides, operand);
    for (int i = 0; i < axes->rank; i++)
        grid.boxes *= sb_divide_up(axes->axis[i].length, grid.sides[i]);
    const int workers = sb_useful_workers(threads, (double)sb_axes_count(axes) * widest / 12);
    grid.boxes_per_task = sb_divide_up(grid.boxes, workers > 1 ? 16 * workers : 1);
    grid.tasks = sb_divide_up(grid.boxes, grid.boxes_per_task);
    grid.workers = (int)sb_min(workers, grid.tasks);
    /* The extra line keeps the buffers from competing for the same cache sets. */
    grid.buffer_bytes =
        sb_round_up(box_elements(axes, grid.sides) * widest, SB_CACHE_LINE) + SB_CACHE_LINE;
    grid.scratch_bytes =
        2 * map->operand_count * grid.buffer_bytes +
        (map->look_ahead ? SB_MAP_LOOKAHEAD_RUNS * (int64_t)sizeof(sb_byte_run) : 0);
    return grid;
}

/* Writes that bypass the cache need no order, so the boxes can follow an input instead. */
static void order_boxes(sb_map *map, int leader) {
    sb_axes numbered = map->axes;
    for (int i = 0; i < numbered.rank; i++)
        numbered.axis[i].length = i;
    sb_axes_sort(&numbered, map->bypass_cache ? leader : SB_MAP_OUTPUT);
    for (int i = 0; i < numbered.rank; i++)
        map->order[i] = (int)numbered.axis[i].length;
}

void sb_map_plan(sb_map *map, const sb_axes *axes, const sb_dtype *dtypes, int operand_count,
                 sb_work work, sb_planner *planner) {
    const sb_isa isa = (sb_isa)planner->settings.isa;
    const int64_t count = sb_axes_count(axes);
    *map = (sb_map){.axes = *axes,
                    .operand_count = operand_count,
                    .work_dtype = sb_work_dtype(work),
                    .converter = sb_find_converter(isa, work),
                    .bypass_cache = count * sb_element_bytes(dtypes[0]) >= sb_bypass_cache_bytes};
    if (count == 0)
        return;
    sb_axes_sort(&map->axes, SB_MAP_OUTPUT);
    sb_axes_merge(&map->axes);

    int leader = SB_MAP_OUTPUT; /* the first scattered input, if there is one */
    for (int operand = operand_count - 1; operand >= 0; operand--) {
        const int bytes = sb_element_bytes(dtypes[operand]);
        map->operands[operand] =
            (sb_map_operand){dtypes[operand], is_scattered(&map->axes, operand, 4096 / bytes),
                             sb_find_mover(isa, bytes)};
        leader = map->operands[operand].scattered ? operand : leader;
    }
    order_boxes(map, leader);
    map->look_ahead = map->bypass_cache && leader != SB_MAP_OUTPUT;

    const int threads = planner->settings.threads;
    map->grid = make_grid(map, leader == SB_MAP_OUTPUT ? IN_ORDER : WHOLE_LINES, threads);
    map->unaligned_grid = map->look_ahead ? make_grid(map, PARTIAL_LINES, threads) : map->grid;
    if (map->look_ahead && !writes_whole_lines(map, map->grid.sides))
        map->grid = map->unaligned_grid;

    for (int i = 0; i < 2; i++) {
        const sb_map_grid *grid = i ? &map->unaligned_grid : &map->grid;
        if (!sb_map_fits_stack(grid))
            planner->workspace = sb_max(planner->workspace, grid->workers * grid->scratch_bytes);
    }
    planner->tasks = sb_max(planner->tasks, map->grid.tasks);
    sb_plan_note(planner, "map in %s, %" PRId64 " boxes of %" PRId64 " over %d axes",
                 sb_dtype_name(map->work_dtype), map->grid.boxes,
                 box_elements(&map->axes, map->grid.sides), map->axes.rank);
}
