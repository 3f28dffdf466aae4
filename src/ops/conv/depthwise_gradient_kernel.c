/* out[plane, tap] = dot(grad[plane], x[plane] under that tap) over (image, position), with lanes
 * across planes. The tiles come in the order of that index, and a leaf may span several. */
#include "kernels/tree.h"
#include "ops/conv/depthwise_kernels.h"

enum { X = SB_PLANES_X, GRAD = SB_PLANES_OUT, OUT = SB_PLANES_WEIGHT };

/* Outputs of a tile that lie in one leaf. */
typedef struct stretch {
    int64_t first, end;
    bool starts_leaf;
    uint64_t merges; /* the levels of the stack to join afterwards */
    real *to;        /* for the sums */
} stretch;

#define EACH_TAP(statement)                                                                        \
    SB_UNROLL                                                                                      \
    for (int i = 0; i < SB_GRADIENT_TAPS; i++) {                                                   \
        statement;                                                                                 \
    }

/* `running` holds the sums of an unfinished leaf, and the levels of the stack follow it. */
static void accumulate(const plane_tile *tile, const window_places *places, const real *running,
                       int64_t level_pitch, stretch at) {
    for (int64_t tap = 0; tap < places->tap_count; tap += SB_GRADIENT_TAPS) {
        const real *x[SB_GRADIENT_TAPS];
        vec sums[SB_GRADIENT_TAPS];
        EACH_TAP(x[i] = tile->box + places->taps[sb_min(tap + i, places->tap_count - 1)].offset);
        EACH_TAP(sums[i] = at.starts_leaf ? vec_zero() : vec_load(running + (tap + i) * LANES));
        for (int64_t output = at.first; output < at.end; output++) {
            const vec grad = vec_load(tile->results + output * LANES);
            const int64_t corner = places->corners[output].offset;
            EACH_TAP(sums[i] = vec_fma(vec_load(x[i] + corner), grad, sums[i]));
        }
        for (uint64_t merges = at.merges; merges; merges &= merges - 1) {
            const real *level = running + (1 + __builtin_ctzll(merges)) * level_pitch;
            EACH_TAP(sums[i] = vec_add(vec_load(level + (tap + i) * LANES), sums[i]));
        }
        EACH_TAP(vec_store(at.to + (tap + i) * LANES, sums[i]));
    }
}

/* The number of the tile that holds this position of an image. */
static int64_t find_tile(const sb_planes *planes, int64_t position) {
    int64_t number = 0, weight = 1;
    for (int i = SB_WINDOW_AXES - 1; i >= 0; i--) {
        const int64_t outputs = planes->window.axis[i].outputs;
        number += position % outputs / planes->tile[i] * weight;
        weight *= sb_divide_up(outputs, planes->tile[i]);
        position /= outputs;
    }
    return number;
}

static void sum_parts(const void *context, int64_t first_item, int64_t end_item, char *scratch) {
    const gradient_job *with = context;
    const sb_depthwise_gradient *plan = with->plan;
    const sb_planes *planes = &plan->depthwise.planes;
    const sb_window_axis *axes = planes->window.axis;
    const int64_t pitches[] = {axes[1].outputs * axes[2].outputs, axes[2].outputs, 1};
    const int64_t positions = axes[0].outputs * pitches[0];

    void *image[SB_AXIS_OPERANDS] = {NULL};
    plane_tile tile = SB_KERNEL(sb_planes_open)(planes, image, scratch);
    const window_places places = places_in_scratch(&plan->depthwise, &tile);
    real *running = (real *)(tile.own + plan->depthwise.scratch.weights);
    const int64_t level_pitch = sb_round_up(places.tap_count, SB_GRADIENT_TAPS) * LANES;
    int64_t number = -1;

    for (int64_t item = first_item; item < end_item; item++) {
        const int64_t start = item % plan->parts * plan->part_depth;
        const int64_t end = sb_min(start + plan->part_depth, plan->depthwise.positions);
        for (int64_t k = start; k < end;) {
            const int64_t n = k / positions, wanted = find_tile(planes, k % positions);
            if (wanted != number) {
                SB_KERNEL(sb_planes_move)(&tile, number = wanted);
                find_places(&tile, &places);
            }
            image[X] = (char *)with->data[X] +
                       n * plan->depthwise.x_image_stride * sb_element_bytes(planes->x_dtype);
            image[GRAD] = (char *)with->data[GRAD] + n * plan->depthwise.out_image_stride *
                                                         sb_element_bytes(planes->out_dtype);
            SB_KERNEL(sb_planes_fill)(&tile, item / plan->parts * LANES);
            SB_KERNEL(sb_planes_gather)
            (&tile, GRAD, planes->out_dtype, tile.out_places, tile.outputs, tile.results);

            const int64_t origin = n * positions + spatial_offset(tile.first, pitches);
            for (const int64_t stop = sb_min(origin + tile.outputs, end); k < stop;) {
                const int64_t leaf = (k - start) / SB_LEAF;
                const int64_t next = sb_min(start + (leaf + 1) * SB_LEAF, stop);
                const bool last = next == end, ends_leaf = last || next % SB_LEAF == 0;
                const int level = ends_leaf && !last ? 1 + sb_tree_level(leaf) : 0;
                accumulate(&tile, &places, running, level_pitch,
                           (stretch){.first = k - origin,
                                     .end = next - origin,
                                     .starts_leaf = k % SB_LEAF == 0,
                                     .merges = ends_leaf ? sb_tree_merges(leaf, last) : 0,
                                     .to = running + level * level_pitch});
                k = next;
            }
        }
        memcpy(with->partials + item * places.tap_count * LANES, running,
               (size_t)places.tap_count * sizeof(vec));
    }
}

/* The tree over the parts, in place, for one vector of planes. */
static void join_parts(const void *context, int64_t vector, int worker) {
    const gradient_job *with = context;
    const sb_depthwise *plan = &with->plan->depthwise;
    const int64_t parts = with->plan->parts, taps = sb_window_taps(&plan->planes.window);
    const int64_t pitch = taps * LANES, count = sb_min(LANES, plan->planes.count - vector * LANES);
    (void)worker;
    sb_place lanes[LANES], place;
    sb_axes_places(&plan->planes.axes, OUT, vector * LANES, count, lanes);
    const sb_axes tap_axes = weight_axes(plan);
    for (int64_t tap = 0; tap < taps; tap++) {
        real *sums = with->partials + vector * parts * pitch + tap * LANES;
        for (int64_t half = 1; half < parts; half *= 2)
            for (int64_t part = 0; part + half < parts; part += 2 * half)
                vec_store(sums + part * pitch, vec_add(vec_load(sums + part * pitch),
                                                       vec_load(sums + (part + half) * pitch)));
        vec_store(sums, vec_canonical(vec_add(vec_load(sums), vec_zero())));
        sb_axes_places(&tap_axes, 0, tap, 1, &place);
        char *to = (char *)with->data[OUT] + place.offset * sb_element_bytes(plan->weight_dtype);
        SB_KERNEL(sb_scatter)(to, plan->weight_dtype, lanes, sums, count);
    }
}

static void run(const sb_depthwise_gradient *plan, void *const data[SB_AXIS_OPERANDS],
                const sb_launch *launch) {
    const gradient_job with = {plan, data, (real *)(launch->workspace + plan->partials)};
    const sb_planes *planes = &plan->depthwise.planes;
    sb_run_shares(&planes->shares, launch,
                  plan->depthwise.channels_in_place ? SB_KERNEL(sb_depthwise_sum_in_place)
                                                    : sum_parts,
                  &with);
    const double cycles = 8 * (double)(planes->count * sb_window_taps(&planes->window));
    sb_parallel(sb_useful_workers(launch->threads, cycles), sb_divide_up(planes->count, LANES),
                join_parts, &with);
}

const sb_depthwise_gradient_kernel SB_KERNEL(sb_depthwise_gradient_kernels) = {LANES, run};
