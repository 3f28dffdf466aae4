/* Depthwise convolution, and the gradient of its weight, where the channels are adjacent in memory.
 * A few positions at a time get a pointer for each tap, which leads to zeros in the padding. Lanes
 * then run across the channels as they lie, so x and the output are read and written in order. */
#include "kernels/tree.h"
#include "ops/conv/depthwise_kernels.h"

enum { X = SB_PLANES_X, OUT = SB_PLANES_OUT, WEIGHT = SB_PLANES_WEIGHT, BIAS = SB_PLANES_BIAS };
enum { POSITIONS = 4, VECTORS = 2 }; /* eight independent sums hide the latency of an fma */
_Static_assert(SB_LEAF % POSITIONS == 0 && (int)SB_IN_PLACE_TAPS <= SB_LEAF,
               "a group of positions lies in one leaf, and so does a window");

static const double zeros[SB_IN_PLACE_CHANNELS];

/* A block of channels, and its next position. */
typedef struct cursor {
    const sb_depthwise *plan;
    const char *x;
    char *out;
    int64_t channel, channels, taps;
    int64_t image, output[SB_WINDOW_AXES];
} cursor;

static cursor start_at(const sb_depthwise *plan, void *const *data, int64_t block,
                       int64_t position) {
    const int64_t channel = block * plan->channels_in_place;
    const int64_t shift = channel * sb_element_bytes(plan->planes.x_dtype);
    cursor at = {.plan = plan,
                 .x = (const char *)data[X] + shift,
                 .out = (char *)data[OUT] + shift,
                 .channel = channel,
                 .channels = sb_min(plan->channels_in_place, plan->planes.count - channel),
                 .taps = sb_window_taps(&plan->planes.window),
                 .image = position};
    for (int i = SB_WINDOW_AXES - 1; i >= 0; i--) {
        at.output[i] = at.image % plan->planes.window.axis[i].outputs;
        at.image /= plan->planes.window.axis[i].outputs;
    }
    return at;
}

typedef struct group {
    int count; /* the other positions have zeros for x, and no output */
    const char *x[SB_IN_PLACE_TAPS][POSITIONS];
    char *out[POSITIONS];
} group;

SB_INLINE void point_at_window(const cursor *at, sb_dtype dtype, group *to, int p) {
    const sb_window_axis *axes = at->plan->planes.window.axis;
    const int64_t *strides = at->plan->planes.x_strides;
    int64_t corner[SB_WINDOW_AXES], tap = 0;
    for (int i = 0; i < SB_WINDOW_AXES; i++)
        corner[i] = at->output[i] * axes[i].stride - axes[i].padding;
    for (int64_t td = 0, d = corner[0]; td < axes[0].kernel; td++, d += axes[0].dilation) {
        for (int64_t th = 0, h = corner[1]; th < axes[1].kernel; th++, h += axes[1].dilation) {
            const bool in_x = d >= 0 && d < axes[0].length && h >= 0 && h < axes[1].length;
            const int64_t length = in_x ? axes[2].length : 0;
            const int64_t row =
                in_x ? at->image * at->plan->x_image_stride + d * strides[0] + h * strides[1] : 0;
            for (int64_t tw = 0, w = corner[2]; tw < axes[2].kernel; tw++, w += axes[2].dilation)
                to->x[tap++][p] = w >= 0 && w < length
                                      ? sb_offset(at->x, dtype, row + w * strides[2])
                                      : (const char *)zeros;
        }
    }
}

SB_INLINE void take_group(cursor *at, sb_dtype dtype, int64_t left, group *next) {
    const sb_planes *planes = &at->plan->planes;
    next->count = (int)sb_min(left, POSITIONS);
    for (int p = 0; p < next->count; p++) {
        point_at_window(at, dtype, next, p);
        const int64_t offset = at->image * at->plan->out_image_stride +
                               spatial_offset(at->output, planes->out_strides);
        next->out[p] = at->out + offset * sb_element_bytes(dtype);
        int i = SB_WINDOW_AXES - 1;
        for (; i >= 0 && ++at->output[i] == planes->window.axis[i].outputs; i--)
            at->output[i] = 0;
        at->image += i < 0;
    }
    for (int p = next->count; p < POSITIONS; p++)
        for (int64_t tap = 0; tap < at->taps; tap++)
            next->x[tap][p] = (const char *)zeros;
}

#define EACH_SUM(statement)                                                                        \
    SB_UNROLL                                                                                      \
    for (int p = 0; p < POSITIONS; p++) {                                                          \
        SB_UNROLL                                                                                  \
        for (int v = 0; v < vectors; v++) {                                                        \
            statement;                                                                             \
        }                                                                                          \
    }

/* `vectors` vectors of `lanes` channels each, from `channel` on. */
typedef struct strip {
    int64_t channel, lanes;
    int vectors;
} strip;

SB_INLINE vec load_strip(const char *from, sb_dtype dtype, strip of, int v) {
    return vec_load_as(sb_offset(from, dtype, of.channel + v * LANES), dtype, of.lanes);
}

/* A few positions are as many streams, which a processor's own prefetcher does not follow. So each
 * strip fetches its channels for a later group: of the output, and of the part of x that is new.
 * That is under the last tap, and with a stride also under its neighbours. */
SB_INLINE void fetch_ahead(const cursor *at, sb_dtype dtype, const group *windows,
                           int64_t channel) {
    const sb_planes *planes = &at->plan->planes;
    const sb_window_axis *row = &planes->window.axis[SB_WINDOW_AXES - 1];
    const uintptr_t bytes = (uintptr_t)sb_element_bytes(dtype), ahead = 2 * POSITIONS;
    const uintptr_t in_x =
        ((uintptr_t)channel + ahead * (uintptr_t)row->stride * (uintptr_t)planes->x_strides[2]) *
        bytes;
    const uintptr_t in_out =
        ((uintptr_t)channel + ahead * (uintptr_t)planes->out_strides[2]) * bytes;
    const int64_t last = at->taps - 1, above = last - row->kernel;
    for (int p = 0; p < windows->count; p++) {
        prefetch((uintptr_t)windows->out[p] + in_out);
        prefetch((uintptr_t)windows->x[last][p] + in_x);
        if (row->stride > 1 && above > 0) {
            prefetch((uintptr_t)windows->x[last - 1][p] + in_x);
            prefetch((uintptr_t)windows->x[above][p] + in_x);
            prefetch((uintptr_t)windows->x[above - 1][p] + in_x);
        }
    }
}

/* `weights` has a row for each tap, and then one for the bias. */
SB_INLINE void convolve_strip(const cursor *at, sb_dtype dtype, const group *windows,
                              const real *weights, strip of) {
    const int vectors = of.vectors;
    const int64_t pitch = at->plan->channels_in_place;
    vec sums[POSITIONS][VECTORS];
    EACH_SUM(sums[p][v] = vec_zero());
    weights += of.channel;
    for (int64_t tap = 0; tap < at->taps; tap++, weights += pitch) {
        EACH_SUM(sums[p][v] = vec_fma(load_strip(windows->x[tap][p], dtype, of, v),
                                      vec_load(weights + v * LANES), sums[p][v]));
    }
    /* Adding +0 to either side of a sum has the same effect, so the bias takes it. */
    EACH_SUM(sums[p][v] = vec_add(sums[p][v], vec_add(vec_load(weights + v * LANES), vec_zero())));
    const int64_t bytes = sb_element_bytes(dtype);
    EACH_SUM(if (p < windows->count) vec_store_as(
        windows->out[p] + (of.channel + v * LANES) * bytes, dtype, sums[p][v], of.lanes));
}

/* `sums` has a row for each tap. The output is the gradient here, and is read. */
SB_INLINE void accumulate_strip(const cursor *at, sb_dtype dtype, const group *windows, real *sums,
                                strip of) {
    const int vectors = of.vectors;
    const int64_t pitch = at->plan->channels_in_place, taps = at->taps;
    vec grad[POSITIONS][VECTORS], sum[VECTORS];
    EACH_SUM(grad[p][v] =
                 p < windows->count ? load_strip(windows->out[p], dtype, of, v) : vec_zero());
    sums += of.channel;
    for (int64_t tap = 0; tap < taps; tap++, sums += pitch) {
        EACH_SUM(sum[v] = vec_fma(load_strip(windows->x[tap][p], dtype, of, v), grad[p][v],
                                  p ? sum[v] : vec_load(sums + v * LANES)));
        SB_UNROLL
        for (int v = 0; v < vectors; v++)
            vec_store(sums + v * LANES, sum[v]);
    }
}

/* The next `count` positions. `rows` are the weights, or the sums of their gradient. */
SB_INLINE void sweep_as(cursor *at, sb_dtype dtype, bool is_gradient, int64_t count, real *rows) {
    for (group windows; count > 0; count -= POSITIONS) {
        take_group(at, dtype, count, &windows);
        int64_t channel = 0;
        for (; channel + VECTORS * LANES <= at->channels; channel += VECTORS * LANES) {
            fetch_ahead(at, dtype, &windows, channel);
            if (is_gradient)
                accumulate_strip(at, dtype, &windows, rows, (strip){channel, LANES, VECTORS});
            else
                convolve_strip(at, dtype, &windows, rows, (strip){channel, LANES, VECTORS});
        }
        for (; channel < at->channels; channel += LANES) {
            const strip rest = {channel, at->channels - channel, 1};
            if (is_gradient)
                accumulate_strip(at, dtype, &windows, rows, rest);
            else
                convolve_strip(at, dtype, &windows, rows, rest);
        }
    }
}

static void sweep(cursor *at, bool is_gradient, int64_t count, real *rows) {
    const sb_dtype dtype = at->plan->planes.x_dtype;
    if (dtype == REAL_DTYPE)
        sweep_as(at, REAL_DTYPE, is_gradient, count, rows);
    else if (WORKS_IN_F32 && dtype == SB_BF16)
        sweep_as(at, SB_BF16, is_gradient, count, rows);
    else
        sweep_as(at, dtype, is_gradient, count, rows);
}

static real *rows_in_scratch(const sb_depthwise *plan, char *scratch) {
    return (real *)(scratch + plan->planes.scratch.own + plan->scratch.weights);
}

static void gather_weights(const cursor *at, void *const *data, real *weights) {
    const sb_depthwise *plan = at->plan;
    sb_place channels[SB_IN_PLACE_CHANNELS], taps[SB_IN_PLACE_TAPS];
    const sb_axes tap_axes = weight_axes(plan);
    sb_axes_places(&tap_axes, 0, 0, at->taps, taps);
    real *bias = weights + at->taps * plan->channels_in_place;
    memset(bias, 0, (size_t)plan->channels_in_place * sizeof(real));
    for (int operand = WEIGHT; operand <= BIAS && data[operand]; operand++) {
        const bool is_bias = operand == BIAS;
        sb_axes_places(&plan->planes.axes, operand, at->channel, at->channels, channels);
        const sb_gather gather = {.to = is_bias ? bias : weights,
                                  .step_pitch = plan->channels_in_place,
                                  .panel_pitch = LINE,
                                  .from = data[operand],
                                  .dtype = is_bias ? plan->bias_dtype : plan->weight_dtype,
                                  .lanes = channels,
                                  .lane_count = at->channels,
                                  .steps = is_bias ? &(sb_place){0, 1} : taps,
                                  .step_count = is_bias ? 1 : at->taps};
        SB_KERNEL(sb_gather_block)(&gather);
    }
}

void SB_KERNEL(sb_depthwise_convolve_in_place)(const void *context, int64_t first, int64_t end,
                                               char *scratch) {
    const forward_job *with = context;
    const int64_t positions = with->plan->positions;
    real *weights = rows_in_scratch(with->plan, scratch);
    for (int64_t count; first < end; first += count) {
        count = sb_min(end - first, positions - first % positions);
        cursor at = start_at(with->plan, with->data, first / positions, first % positions);
        gather_weights(&at, with->data, weights);
        sweep(&at, false, count, weights);
    }
}

/* The tree over `depth` positions goes to `sums`, and the levels of its stack follow them. */
static void sum_part(cursor *at, int64_t depth, real *sums) {
    const int64_t count = at->taps * at->plan->channels_in_place;
    for (int64_t leaf = 0;; leaf++, depth -= SB_LEAF) {
        memset(sums, 0, (size_t)count * sizeof(real));
        sweep(at, true, sb_min(depth, SB_LEAF), sums);
        const bool last = depth <= SB_LEAF;
        for (uint64_t merges = sb_tree_merges(leaf, last); merges; merges &= merges - 1) {
            const real *level = sums + (1 + __builtin_ctzll(merges)) * count;
            for (int64_t i = 0; i < count; i += LANES)
                vec_store(sums + i, vec_add(vec_load(level + i), vec_load(sums + i)));
        }
        if (last)
            return;
        memcpy(sums + (1 + sb_tree_level(leaf)) * count, sums, (size_t)count * sizeof(real));
    }
}

void SB_KERNEL(sb_depthwise_sum_in_place)(const void *context, int64_t first, int64_t end,
                                          char *scratch) {
    const gradient_job *with = context;
    const sb_depthwise *plan = &with->plan->depthwise;
    const int64_t parts = with->plan->parts, part_depth = with->plan->part_depth;
    real *sums = rows_in_scratch(plan, scratch);
    for (int64_t item = first; item < end; item++) {
        const int64_t part = item % parts, start = part * part_depth;
        cursor at = start_at(plan, with->data, item / parts, start);
        sum_part(&at, sb_min(part_depth, plan->positions - start), sums);
        for (int64_t channel = 0; channel < at.channels; channel += LANES) {
            real *to =
                with->partials + ((at.channel + channel) / LANES * parts + part) * at.taps * LANES;
            for (int64_t tap = 0; tap < at.taps; tap++)
                vec_store(to + tap * LANES,
                          vec_load(sums + tap * plan->channels_in_place + channel));
        }
    }
}
