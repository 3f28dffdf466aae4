/* out[plane, output] = the first largest, or tree / n, of the real elements in that output's
 * window. Lanes run across planes. A window too large for a box goes through it in pieces. */
#include "kernels/tree.h"
#include "kernels/windows/tile.h"
#include "ops/pool/pool.h"

enum { X = SB_PLANES_X, OUT = SB_PLANES_OUT };

/* Some positions of the box, in row-major order. */
typedef struct region {
    int64_t first, counts[SB_WINDOW_AXES], steps[SB_WINDOW_AXES];
} region;

/* A loop that names each of them `at`. */
#define EACH_POSITION(of)                                                                          \
    for (int64_t layer = 0; layer < (of)->counts[0]; layer++)                                      \
        for (int64_t row = 0; row < (of)->counts[1]; row++)                                        \
            for (int64_t left = (of)->counts[2],                                                   \
                         at = (of)->first + layer * (of)->steps[0] + row * (of)->steps[1];         \
                 left; left--, at += (of)->steps[2])

/* `later` where `value` beats `best`, as it does if it is larger or the first NaN. */
SB_INLINE vec if_beaten(vec best, vec value, vec later, vec earlier) {
    return vec_select(is_equal(best, best), vec_select(is_less_equal(value, best), earlier, later),
                      earlier);
}

/* With `where`, also its position in the box, which a `real` holds exactly. */
SB_INLINE vec largest_in(const real *box, const region *of, vec *where) {
    vec best = vec_load(box + of->first * LANES), position = vec_splat((real)of->first);
    EACH_POSITION(of) {
        const vec value = vec_load(box + at * LANES);
        position = if_beaten(best, value, vec_splat((real)at), position);
        best = if_beaten(best, value, value, best);
    }
    if (where)
        *where = position;
    return best;
}

typedef struct running_tree {
    int64_t items;
    vec levels[SB_MAX_TREE_LEVELS];
} running_tree;

SB_INLINE void tree_add(running_tree *tree, vec item) {
    int level = 0;
    for (; tree->items >> level & 1; level++)
        item = vec_add(tree->levels[level], item);
    tree->levels[level] = item;
    tree->items++;
}

/* Starting from +0 changes only the sign of a zero, as adding it last would. */
SB_INLINE vec tree_total(const running_tree *tree) {
    vec total = vec_zero();
    for (uint64_t held = (uint64_t)tree->items; held; held &= held - 1)
        total = vec_add(tree->levels[__builtin_ctzll(held)], total);
    return total;
}

SB_INLINE vec sum_in(const real *box, const region *of) {
    running_tree tree;
    tree.items = 0;
    EACH_POSITION(of) { tree_add(&tree, vec_load(box + at * LANES)); }
    return tree_total(&tree);
}

SB_INLINE vec average(const sb_pool_call *call, vec sum, int64_t counted) {
    const real n = (real)(double)(call->divisor ? call->divisor : counted);
    return vec_canonical(sum / vec_splat(n));
}

static sb_pool_reach find_reach(const sb_pool_plan *plan, int along, int64_t output) {
    const sb_window_axis *axis = &plan->planes.window.axis[along];
    const sb_interval span = sb_window_at(&plan->planes.window, along, output);
    const int64_t first =
        span.start + (span.start < 0 ? sb_round_up(-span.start, axis->dilation) : 0);
    const int64_t count = sb_divide_up(sb_min(span.end, axis->length) - first, axis->dilation);
    const int64_t padded = sb_min(span.end, axis->length + axis->padding) - span.start;
    return (sb_pool_reach){first, count, plan->call.count_padding ? padded : count};
}

/* The places of the winners: in x, or for the indices, in a row-major plane. */
static void winner_strides(const sb_pool_plan *plan, int64_t *strides) {
    int64_t dense = 1;
    for (int i = SB_WINDOW_AXES - 1; i >= 0; i--) {
        strides[i] = plan->call.kind == SB_MAX_POOL_INDICES ? dense : plan->planes.x_strides[i];
        dense *= plan->planes.window.axis[i].length;
    }
}

/* Copying from x keeps the bits that widening would change, those of a 16-bit NaN. */
SB_INLINE void write_winner(const sb_pool_plan *plan, const plane_tile *tile, int64_t lane,
                            int64_t output, int64_t place) {
    const int64_t to = tile->lane_places[OUT][lane].offset + tile->out_places[output].offset;
    if (plan->call.kind == SB_MAX_POOL_INDICES) {
        ((int64_t *)tile->data[OUT])[to] = place;
        return;
    }
    const sb_dtype dtype = plan->planes.x_dtype;
    const char *from = sb_offset(tile->data[X], dtype, tile->lane_places[X][lane].offset + place);
    const int bytes = sb_element_bytes(dtype);
    if (bytes == 2)
        memcpy((char *)tile->data[OUT] + 2 * to, from, 2);
    else
        memcpy((char *)tile->data[OUT] + bytes * to, from, (size_t)bytes);
}

typedef enum result_kind { LARGEST, POSITION, AVERAGE } result_kind;

SB_INLINE void reduce_windows(const sb_pool_plan *plan, const plane_tile *tile, result_kind kind) {
    const sb_pool_reach *layers = ((const sb_pool_scratch *)tile->own)->reaches;
    const sb_pool_reach *rows = layers + tile->count[0], *columns = rows + tile->count[1];
    const sb_pool_reach *end = columns + tile->count[2];
    const int64_t pitches[] = {tile->extent[1] * tile->extent[2], tile->extent[2], 1};
    const real *box = tile->box;
    real *to = tile->results;
    region of;
    for (int i = 0; i < SB_WINDOW_AXES; i++)
        of.steps[i] = pitches[i] * plan->planes.window.axis[i].dilation;
    for (const sb_pool_reach *d = layers; d < rows; d++) {
        for (const sb_pool_reach *h = rows; h < columns; h++) {
            const int64_t line = d->first * pitches[0] + h->first * pitches[1];
            of.counts[0] = d->count;
            of.counts[1] = h->count;
            for (const sb_pool_reach *w = columns; w < end; w++, to += LANES) {
                of.first = line + w->first;
                of.counts[2] = w->count;
                vec result;
                if (kind == AVERAGE)
                    result = average(&plan->call, sum_in(box, &of),
                                     d->counted * h->counted * w->counted);
                else if (kind == LARGEST)
                    result = largest_in(box, &of, NULL);
                else
                    largest_in(box, &of, &result);
                vec_store(to, result);
            }
        }
    }
}

/* What all the planes of a tile share. The reaches count from the box's origin. */
static void prepare_tile(const sb_pool_plan *plan, const plane_tile *tile) {
    sb_pool_scratch *own = (sb_pool_scratch *)tile->own;
    sb_pool_reach *reach = own->reaches;
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        for (int64_t output = 0; output < tile->count[i]; output++, reach++) {
            *reach = find_reach(plan, i, tile->first[i] + output);
            reach->first -= tile->origin[i];
        }
    }
    if (plan->call.kind == SB_MAX_POOL_INDICES) {
        int64_t strides[SB_WINDOW_AXES];
        winner_strides(plan, strides);
        const sb_axes box = block_axes(tile->extent, strides);
        block_places(&box, spatial_offset(tile->origin, strides), 0, sb_axes_count(&box),
                     own->indices);
    }
}

static void pool_tile(const void *context, const plane_tile *tile) {
    const sb_pool_plan *plan = context;
    const sb_pooling kind = plan->call.kind;
    if (tile->moved)
        prepare_tile(plan, tile);
    if (kind >= SB_AVG_POOL) {
        reduce_windows(plan, tile, AVERAGE);
        SB_KERNEL(sb_planes_store)(tile);
    } else if (kind == SB_MAX_POOL && plan->planes.x_dtype == REAL_DTYPE) {
        reduce_windows(plan, tile, LARGEST);
        SB_KERNEL(sb_planes_store)(tile);
    } else {
        reduce_windows(plan, tile, POSITION);
        const sb_place *places =
            kind == SB_MAX_POOL ? tile->x_places : ((const sb_pool_scratch *)tile->own)->indices;
        for (int64_t lane = 0; lane < tile->lanes; lane++)
            for (int64_t output = 0; output < tile->outputs; output++)
                write_winner(plan, tile, lane, output,
                             places[(int64_t)tile->results[output * LANES + lane]].offset);
    }
}

/* One window's real elements, as places under some strides. */
typedef struct large_window {
    sb_axes axes;
    int64_t start, count, counted;
} large_window;

static large_window find_large_window(const sb_pool_plan *plan, const plane_tile *tile,
                                      const int64_t *strides) {
    int64_t first[SB_WINDOW_AXES], counts[SB_WINDOW_AXES], steps[SB_WINDOW_AXES], counted = 1;
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        const sb_pool_reach reach = find_reach(plan, i, tile->first[i]);
        first[i] = reach.first;
        counts[i] = reach.count;
        steps[i] = reach.count > 1 ? strides[i] * plan->planes.window.axis[i].dilation : 0;
        counted *= reach.counted;
    }
    return (large_window){block_axes(counts, steps), spatial_offset(first, strides),
                          counts[0] * counts[1] * counts[2], counted};
}

/* Fills the box with the elements from number `first` on. */
static region gather_piece(const plane_tile *tile, const large_window *window, int64_t first) {
    const int64_t count = sb_min(SB_BOX_POSITIONS, window->count - first);
    block_places(&window->axes, window->start, first, count, tile->x_places);
    SB_KERNEL(sb_planes_gather)(tile, X, tile->planes->x_dtype, tile->x_places, count, tile->box);
    return (region){0, {1, 1, count}, {0, 0, 1}};
}

static void average_in_pieces(const void *context, const plane_tile *tile) {
    const sb_pool_plan *plan = context;
    const large_window window = find_large_window(plan, tile, plan->planes.x_strides);
    running_tree tree = {0};
    for (int64_t first = 0; first < window.count; first += SB_BOX_POSITIONS) {
        const region piece = gather_piece(tile, &window, first);
        tree_add(&tree, sum_in(tile->box, &piece));
    }
    vec_store(tile->results, average(&plan->call, tree_total(&tree), window.counted));
    SB_KERNEL(sb_planes_store)(tile);
}

static void largest_in_pieces(const void *context, const plane_tile *tile) {
    const sb_pool_plan *plan = context;
    const large_window window = find_large_window(plan, tile, plan->planes.x_strides);
    int64_t winners[LANES] = {0}, strides[SB_WINDOW_AXES];
    vec best = vec_zero();
    for (int64_t first = 0; first < window.count; first += SB_BOX_POSITIONS) {
        const region piece = gather_piece(tile, &window, first);
        vec where;
        const vec value = largest_in(tile->box, &piece, &where);
        real positions[LANES]; /* -1 where an earlier piece still wins */
        vec_store(positions, first ? if_beaten(best, value, where, vec_splat(-1)) : where);
        best = first ? if_beaten(best, value, value, best) : value;
        for (int lane = 0; lane < LANES; lane++)
            if (positions[lane] >= 0)
                winners[lane] = first + (int64_t)positions[lane];
    }
    winner_strides(plan, strides);
    const large_window named = find_large_window(plan, tile, strides);
    for (int64_t lane = 0; lane < sb_min(tile->lanes, LANES); lane++) {
        sb_place place;
        block_places(&named.axes, named.start, winners[lane], 1, &place);
        write_winner(plan, tile, lane, 0, place.offset);
    }
}

static void run(const sb_pool_plan *plan, const sb_launch *launch) {
    plane_body *in_pieces = plan->call.kind >= SB_AVG_POOL ? average_in_pieces : largest_in_pieces;
    void *const data[SB_AXIS_OPERANDS] = {launch->data[0], launch->data[1]};
    SB_KERNEL(sb_planes_run)
    (&plan->planes, data, launch, plan->planes.fits ? pool_tile : in_pieces, plan);
}

const sb_pool_kernel SB_KERNEL(sb_pool_kernels) = {LANES, run};
