/* out[plane, output] = the first largest, or tree / n, of the real elements in that output's
 * window. Lanes run across planes. A window too large for a box goes through it in pieces. */
#include "kernels/tree.h"
#include "kernels/windows/tile.h"
#include "ops/pool/pool.h"

enum { X = SB_PLANES_X, OUT = SB_PLANES_OUT };

/* Some positions of the box, in row-major order: first + offsets[i]. */
typedef struct region {
    int64_t first, count;
    int16_t offsets[SB_BOX_POSITIONS];
} region;

static void shape_region(region *of, const int64_t *counts, const int64_t *steps) {
    of->count = 0;
    for (int64_t layer = 0; layer < counts[0]; layer++)
        for (int64_t row = 0; row < counts[1]; row++)
            for (int64_t column = 0; column < counts[2]; column++)
                of->offsets[of->count++] =
                    (int16_t)(layer * steps[0] + row * steps[1] + column * steps[2]);
}

SB_INLINE vec value_at(const real *box, const region *of, int64_t i) {
    return vec_load(box + (of->first + of->offsets[i]) * LANES);
}

/* `later` where `value` beats `best`, as it does if it is larger or the first NaN. */
SB_INLINE vec if_beaten(vec best, vec value, vec later, vec earlier) {
    return vec_select(is_equal(best, best), vec_select(is_less_equal(value, best), earlier, later),
                      earlier);
}

/* And its position in the box, which a `real` holds exactly. */
SB_INLINE vec find_largest(const real *box, const region *of, vec *where) {
    vec best = value_at(box, of, 0);
    *where = vec_splat((real)of->first);
    for (int64_t i = 1; i < of->count; i++) {
        const vec value = value_at(box, of, i);
        *where = if_beaten(best, value, vec_splat((real)(of->first + of->offsets[i])), *where);
        best = if_beaten(best, value, value, best);
    }
    return best;
}

/* Plain comparisons serve unless there is a NaN, which shows in the sum. */
SB_INLINE vec largest_in(const real *box, const region *of) {
    vec best = value_at(box, of, 0), sum = best;
    for (int64_t i = 1; i < of->count; i++) {
        const vec value = value_at(box, of, i);
        best = vec_select(is_less(best, value), value, best);
        sum = vec_add(sum, value);
    }
    const vec flags = vec_select(is_equal(sum, sum), vec_zero(), vec_splat(1));
    return any_lane(is_less(vec_zero(), flags)) ? find_largest(box, of, &sum) : best;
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

/* The subtree of up to four values from number i on. */
SB_INLINE vec sum_of_four(const real *box, const region *of, int64_t i) {
    const int64_t left = of->count - i;
    vec sum = value_at(box, of, i);
    if (left > 1)
        sum = vec_add(sum, value_at(box, of, i + 1));
    if (left > 3)
        return vec_add(sum, vec_add(value_at(box, of, i + 2), value_at(box, of, i + 3)));
    return left > 2 ? vec_add(sum, value_at(box, of, i + 2)) : sum;
}

SB_INLINE vec sum_in(const real *box, const region *of) {
    if (of->count <= 4)
        return vec_add(sum_of_four(box, of, 0), vec_zero());
    running_tree tree;
    tree.items = 0;
    for (int64_t i = 0; i < of->count; i += 4)
        tree_add(&tree, sum_of_four(box, of, i));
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
    of.count = of.offsets[0] = 0;
    int64_t steps[SB_WINDOW_AXES], counts[SB_WINDOW_AXES] = {0};
    for (int i = 0; i < SB_WINDOW_AXES; i++)
        steps[i] = pitches[i] * plan->planes.window.axis[i].dilation;
    for (const sb_pool_reach *d = layers; d < rows; d++) {
        for (const sb_pool_reach *h = rows; h < columns; h++) {
            const int64_t line = d->first * pitches[0] + h->first * pitches[1];
            for (const sb_pool_reach *w = columns; w < end; w++, to += LANES) {
                of.first = line + w->first;
                if (counts[0] != d->count || counts[1] != h->count || counts[2] != w->count) {
                    counts[0] = d->count, counts[1] = h->count, counts[2] = w->count;
                    shape_region(&of, counts, steps);
                }
                vec result;
                if (kind == AVERAGE)
                    result = average(&plan->call, sum_in(box, &of),
                                     d->counted * h->counted * w->counted);
                else if (kind == LARGEST)
                    result = largest_in(box, &of);
                else
                    find_largest(box, &of, &result);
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
static void gather_piece(const plane_tile *tile, const large_window *window, int64_t first,
                         region *piece) {
    const int64_t count = sb_min(SB_BOX_POSITIONS, window->count - first);
    block_places(&window->axes, window->start, first, count, tile->x_places);
    SB_KERNEL(sb_planes_gather)(tile, X, tile->planes->x_dtype, tile->x_places, count, tile->box);
    piece->first = 0;
    shape_region(piece, (int64_t[]){1, 1, count}, (int64_t[]){0, 0, 1});
}

static void average_in_pieces(const void *context, const plane_tile *tile) {
    const sb_pool_plan *plan = context;
    const large_window window = find_large_window(plan, tile, plan->planes.x_strides);
    running_tree tree = {0};
    for (int64_t first = 0; first < window.count; first += SB_BOX_POSITIONS) {
        region piece;
        gather_piece(tile, &window, first, &piece);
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
        region piece;
        gather_piece(tile, &window, first, &piece);
        vec where;
        const vec value = find_largest(tile->box, &piece, &where);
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
