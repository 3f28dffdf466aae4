/* out[line, o] = x[line, i0] * w0 + x[line, i1] * w1 + ..., from left to right over the taps of o.
 * Lanes run across lines. An absent weight is 1, which changes no bit of a term. */
#include "ops/resample/resample.h"

#ifdef SB_IN_I64
const sb_resample_kernel sb_resample_kernels_scalar_i64 = {0};
#else
#include "kernels/windows/tile.h"

#ifdef SB_IN_F32
#define WEIGHT(tap) ((tap).weight.f32)
#else
#define WEIGHT(tap) ((tap).weight.f64)
#endif

enum { X = SB_PLANES_X, OUT = SB_PLANES_OUT, STRIP = 4 /* vectors that share a tap's loads */ };

typedef struct job {
    const sb_resample_plan *plan;
    void *data[SB_AXIS_OPERANDS];
    const int64_t *starts;
    const sb_resample_tap *taps;
} job;

/* One output, for `vectors` adjacent vectors of lines, each of which has `lanes` in use. */
SB_INLINE void sum_taps(vec *sums, int vectors, const sb_resample_tap *tap,
                        const sb_resample_tap *end, const char *x, sb_dtype dtype, int64_t lanes) {
    /* Adding a term to -0 gives that term. */
    for (int i = 0; i < vectors; i++)
        sums[i] = vec_splat(tap < end ? (real)-0.0 : 0);
    for (; tap < end; tap++)
        for (int i = 0; i < vectors; i++)
            sums[i] += vec_load_as(sb_offset(x + tap->offset, dtype, i * LANES), dtype, lanes) *
                       vec_splat(WEIGHT(*tap));
}

SB_INLINE void resample_columns(const job *with, const char *x, sb_dtype x_dtype, char *out,
                                sb_dtype out_dtype, int64_t columns, int64_t part) {
    const int64_t bytes = sb_element_bytes(out_dtype),
                  per_part = sb_divide_up(with->plan->outputs, with->plan->parts),
                  last = sb_min((part + 1) * per_part, with->plan->outputs) - 1,
                  pitch = with->plan->out_stride * bytes;
    for (int64_t output = part * per_part; output <= last; output++) {
        const sb_resample_tap *first = with->taps + with->starts[output],
                              *end = with->taps + with->starts[output + 1];
        char *to = out + output * pitch;
        vec sums[STRIP];
        int64_t at = 0;
        for (; at + STRIP * LANES <= columns; at += STRIP * LANES) {
            sum_taps(sums, STRIP, first, end, sb_offset(x, x_dtype, at), x_dtype, LANES);
            for (int i = 0; i < STRIP; i++)
                vec_store_as(to + (at + i * LANES) * bytes, out_dtype, sums[i], LANES);
        }
        for (; at < columns; at += LANES) {
            sum_taps(sums, 1, first, end, sb_offset(x, x_dtype, at), x_dtype, columns - at);
            vec_store_as(to + at * bytes, out_dtype, sums[0], columns - at);
        }
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): it is an sb_share_body
static void adjacent_lines(const void *context, int64_t first, int64_t end, char *scratch) {
    (void)scratch;
    const job *with = context;
    const sb_resample_plan *plan = with->plan;
    const sb_dtype x_dtype = plan->inputs[SB_RESAMPLE_X].dtype, out_dtype = plan->out_dtype;
    const int64_t blocks = sb_divide_up(plan->adjacent, plan->columns);
    for (int64_t item = first, offsets[SB_AXIS_OPERANDS]; item < end; item++) {
        const int64_t block = item / plan->parts, part = item % plan->parts,
                      column = block % blocks * plan->columns,
                      columns = sb_min(plan->columns, plan->adjacent - column);
        sb_axes_offsets(&plan->across, block / blocks, offsets);
        const char *x = sb_offset(with->data[X], x_dtype, offsets[X] + column);
        char *out = (char *)with->data[OUT] + (offsets[OUT] + column) * sb_element_bytes(out_dtype);
        if (x_dtype == REAL_DTYPE && out_dtype == REAL_DTYPE)
            resample_columns(with, x, REAL_DTYPE, out, REAL_DTYPE, columns, part);
        else
            resample_columns(with, x, x_dtype, out, out_dtype, columns, part);
    }
}

static sb_place *places_along(char *scratch, int64_t length, int64_t stride) {
    sb_place *places = (sb_place *)scratch;
    for (int64_t i = 0; i < length; i++)
        places[i] = (sb_place){i * stride, stride == 1 ? length - i : 1};
    return places;
}

/* A line is treated as a plane with one axis, so that the pools' transposing moves serve. */
static void transposed_lines(const void *context, int64_t first, int64_t end, char *scratch) {
    const job *with = context;
    const sb_resample_plan *plan = with->plan;
    const int64_t lines = sb_axes_count(&plan->across);
    const sb_dtype dtype = plan->inputs[SB_RESAMPLE_X].dtype;
    const sb_planes planes = {.out_dtype = plan->out_dtype};
    plane_tile tile = {
        .planes = &planes,
        .data = with->data,
        .outputs = plan->outputs,
        .box = (real *)(scratch + plan->scratch.box),
        .results = (real *)(scratch + plan->scratch.results),
        .x_places = places_along(scratch + plan->scratch.x_places, plan->length, plan->x_stride),
        .out_places =
            places_along(scratch + plan->scratch.out_places, plan->outputs, plan->out_stride)};
    for (int64_t line = first * LANES; line < end * LANES; line += LANES) {
        tile.lanes = sb_min(LANES, lines - line);
        sb_axes_places(&plan->across, X, line, tile.lanes, tile.lane_places[X]);
        sb_axes_places(&plan->across, OUT, line, tile.lanes, tile.lane_places[OUT]);
        if (plan->length)
            SB_KERNEL(sb_planes_gather)(&tile, X, dtype, tile.x_places, plan->length, tile.box);
        const sb_resample_tap *taps = with->taps;
        const int64_t *starts = with->starts;
        for (int64_t output = 0; output < tile.outputs; output++) {
            vec sum;
            sum_taps(&sum, 1, taps + starts[output], taps + starts[output + 1],
                     (const char *)tile.box, REAL_DTYPE, LANES);
            vec_store(tile.results + output * LANES, vec_canonical(sum));
        }
        SB_KERNEL(sb_planes_store)(&tile);
    }
}

static int64_t integer_at(const sb_resample_plan *plan, void *const *data, int input, int64_t i) {
    return sb_read_integer(data[input], plan->inputs[input].dtype,
                           i * plan->inputs[input].strides[0]);
}

static void run(const sb_resample_plan *plan, const sb_launch *launch) {
    void *const *data = launch->data;
    const sb_tensor *weights = &plan->inputs[SB_RESAMPLE_WEIGHTS];
    const int64_t step = plan->adjacent
                             ? plan->x_stride * sb_element_bytes(plan->inputs[SB_RESAMPLE_X].dtype)
                             : (int64_t)sizeof(vec);
    int64_t *starts = (int64_t *)(launch->workspace + plan->starts_at);
    sb_resample_tap *taps = (sb_resample_tap *)(launch->workspace + plan->taps_at);
    for (int64_t i = 0; i <= plan->outputs; i++)
        starts[i] = integer_at(plan, data, SB_RESAMPLE_STARTS, i);
    for (int64_t i = 0; i < plan->inputs[SB_RESAMPLE_INDICES].shape[0]; i++) {
        taps[i].offset = integer_at(plan, data, SB_RESAMPLE_INDICES, i) * step;
        WEIGHT(taps[i]) = plan->input_count > SB_RESAMPLE_WEIGHTS
                              ? real_load_as(sb_offset(data[SB_RESAMPLE_WEIGHTS], weights->dtype,
                                                       i * weights->strides[0]),
                                             weights->dtype)
                              : 1;
    }
    const job with = {plan, {data[SB_RESAMPLE_X], data[plan->input_count]}, starts, taps};
    sb_run_shares(&plan->shares, launch, plan->adjacent ? adjacent_lines : transposed_lines, &with);
}

const sb_resample_kernel SB_KERNEL(sb_resample_kernels) = {LANES, run};
#endif
