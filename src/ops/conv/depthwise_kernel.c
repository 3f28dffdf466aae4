/* out[plane, output] = dot(x[plane] under the window, weight[plane]) + bias[plane], with lanes
 * across planes. The box holds the padding, so every window has the same taps. */
#include "kernels/tree.h"
#include "ops/conv/depthwise_kernels.h"

enum { GROUP = 8 /* independent sums, to hide the latency of an fma */, LEVELS = 5 };
_Static_assert(SB_LEAF << LEVELS >= SB_BOX_POSITIONS, "the stack holds the leaves of any window");

static void gather_weights(const sb_depthwise *plan, const plane_tile *tile, int64_t count,
                           real *weights) {
    sb_place *places = (sb_place *)(tile->own + plan->scratch.weight_places);
    if (tile->moved) {
        const sb_axes taps = weight_axes(plan);
        sb_axes_places(&taps, 0, 0, count, places);
    }
    SB_KERNEL(sb_planes_gather)(tile, SB_PLANES_WEIGHT, plan->weight_dtype, places, count, weights);
}

#define EACH_SUM(statement)                                                                        \
    SB_UNROLL                                                                                      \
    for (int i = 0; i < GROUP; i++) {                                                              \
        statement;                                                                                 \
    }

SB_INLINE void dots(vec sums[GROUP], const real *const corners[GROUP], const real *weights,
                    const window_places *places) {
    vec stack[LEVELS][GROUP];
    for (int64_t leaf = 0, tap = 0;; leaf++) {
        EACH_SUM(sums[i] = vec_zero());
        for (const int64_t end = sb_min(tap + SB_LEAF, places->tap_count); tap < end; tap++) {
            const vec weight = vec_load(weights + tap * LANES);
            const int64_t offset = places->taps[tap].offset;
            EACH_SUM(sums[i] = vec_fma(vec_load(corners[i] + offset), weight, sums[i]));
        }
        const bool last = tap == places->tap_count;
        for (uint64_t merges = sb_tree_merges(leaf, last); merges; merges &= merges - 1) {
            EACH_SUM(sums[i] = vec_add(stack[__builtin_ctzll(merges)][i], sums[i]));
        }
        if (last)
            return;
        EACH_SUM(stack[sb_tree_level(leaf)][i] = sums[i]);
    }
}

static void convolve_tile(const void *context, const plane_tile *tile) {
    const sb_depthwise *plan = context;
    const window_places places = places_in_scratch(plan, tile);
    if (tile->moved)
        find_places(tile, &places);
    real *weights = (real *)(tile->own + plan->scratch.weights), biases[LANES] = {0};
    gather_weights(plan, tile, places.tap_count, weights);
    if (tile->data[SB_PLANES_BIAS])
        SB_KERNEL(sb_planes_gather)
    (tile, SB_PLANES_BIAS, plan->bias_dtype, &(sb_place){0, 1}, 1, biases);

    /* Adding +0 to either side of a sum has the same effect, so the bias takes it once for all. */
    const vec bias = vec_add(vec_load(biases), vec_zero());
    const int64_t last = tile->outputs - 1;
    const real *box = tile->box;
    real *results = tile->results;
    for (int64_t first = 0; first <= last; first += GROUP) {
        const real *corners[GROUP];
        vec sums[GROUP];
        EACH_SUM(corners[i] = box + places.corners[sb_min(first + i, last)].offset);
        dots(sums, corners, weights, &places);
        EACH_SUM(vec_store(results + sb_min(first + i, last) * LANES,
                           vec_canonical(vec_add(sums[i], bias))));
    }
    SB_KERNEL(sb_planes_store)(tile);
}

static void run(const sb_depthwise *plan, void *const data[SB_AXIS_OPERANDS],
                const sb_launch *launch) {
    if (plan->channels_in_place)
        sb_run_shares(&plan->planes.shares, launch, SB_KERNEL(sb_depthwise_convolve_in_place),
                      &(forward_job){plan, data});
    else
        SB_KERNEL(sb_planes_run)(&plan->planes, data, launch, convolve_tile, plan);
}

const sb_depthwise_kernel SB_KERNEL(sb_depthwise_kernels) = {LANES, run};
