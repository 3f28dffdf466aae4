/* Batch norm a channel at a time, so that the later passes find it in the cache. Lanes run along
 * the channel. */
#include "ops/batch_norm/batch_norm.h"

#ifdef SB_IN_I64
const sb_batch_norm_kernel sb_batch_norm_kernels_scalar_i64 = {0};
#else
#include "kernels/lines/access.h"
#include "kernels/vector_tree.h"
#include "ops/batch_norm/steps.h"

/* One operand of a channel, in the working type: run i starts at data + i * pitch. */
typedef struct source {
    const real *data;
    int64_t pitch;
} source;

/* Without a gradient, x stands in for it. */
typedef struct channel_runs {
    int64_t count, length;
    source x, g;
} channel_runs;

static channel_runs shape_of_runs(const sb_batch_norm_plan *plan) {
    const sb_lines *lines = &plan->lines;
    if (plan->has_runs && lines->along.rank == 2)
        return (channel_runs){.count = lines->along.axis[1].length,
                              .length = lines->along.axis[0].length};
    return (channel_runs){.count = lines->length > 0, .length = lines->length};
}

/* It fetches what follows the run, which is usually the next channel's. A last partial vector
 * overlaps the one before. */
static void widen_run(real *to, const char *from, sb_dtype dtype, int64_t count) {
    if (!WORKS_IN_F32 || dtype != SB_BF16 || count < LANES) {
        SB_KERNEL(sb_widen)(to, from, dtype, count);
        return;
    }
    for (int64_t next = 0; next < count; next += LANES) {
        const int64_t at = sb_min(next, count - LANES);
        if (next % (2 * LINE) == 0)
            prefetch_far((uintptr_t)from + (uintptr_t)(2 * (count + next) + SB_CACHE_LINE));
        vec_store(to + at, vec_load_as(from + 2 * at, SB_BF16, LANES));
    }
}

/* The operand where it lies, or else converted into `buffer`. */
static source read_operand(const sb_batch_norm_plan *plan, const sb_line *line, int operand,
                           const channel_runs *runs, real *buffer) {
    const sb_lines *lines = &plan->lines;
    const sb_dtype dtype = lines->dtypes[operand];
    const int64_t pitch = lines->along.axis[1].strides[operand];
    if (plan->has_runs && dtype == REAL_DTYPE)
        return (source){(const real *)line->data[operand], pitch};
    for (int64_t run = 0; run < runs->count; run++) {
        const char *from = sb_offset(line->data[operand], dtype, run * pitch);
        if (plan->has_runs)
            widen_run(buffer + run * runs->length, from, dtype, runs->length);
        else
            SB_KERNEL(sb_line_gather)(lines, line, operand, 0, lines->length, buffer);
    }
    return (source){buffer, runs->length};
}

/* A tree in the making. It takes SQUARE terms at a time, and those of a square that straddles two
 * runs wait in `pending`. */
typedef struct growing_tree {
    real *levels;
    real pending[SQUARE + LANES];
} growing_tree;

SB_INLINE void add_square(term_kind kind, const real *x, const real *g, vec mean, real *to) {
    vec terms[FAN];
    SB_UNROLL
    for (int i = 0; i < FAN; i++)
        terms[i] = term_of(kind, vec_load(x + i * LANES), vec_load(g + i * LANES), mean);
    vec_store(to, join_vectors(SB_FOLD_SUM, terms, FAN));
}

/* Takes `count` terms, from number `done` on, which all belong to one square. */
SB_INLINE void add_part(term_kind kind, const real *x, const real *g, vec mean, int64_t done,
                        int64_t count, growing_tree *tree) {
    const int64_t held = done % SQUARE;
    for (int64_t i = 0; i < count; i += LANES)
        vec_store(tree->pending + held + i, term_of(kind, vec_load_up_to(x + i, count - i),
                                                    vec_load_up_to(g + i, count - i), mean));
    if (held + count == SQUARE)
        vec_store(tree->levels + (done - held) / FAN,
                  join_square(SB_FOLD_SUM, tree->pending, SQUARE, FAN));
}

static real finish_tree(growing_tree *tree, int64_t count) {
    const int64_t held = count % SQUARE;
    if (held)
        vec_store(tree->levels + (count - held) / FAN,
                  join_square(SB_FOLD_SUM, tree->pending, held, FAN));
    return count
               ? tree_of_run(SB_FOLD_SUM, tree->levels, sb_divide_up(count, FAN), tree->levels) + 0
               : 0;
}

/* With PRODUCTS, the same pass also gives the sum of g. `levels` is a buffer of the plan's. */
SB_INLINE real sum_terms(term_kind kind, channel_runs runs, real mean, real *levels,
                         real *sum_of_g) {
    const int64_t total = runs.count * runs.length;
    const vec means = vec_splat(mean);
    growing_tree tree, of_g;
    tree.levels = levels;
    of_g.levels = levels + sb_round_up(total, SQUARE) / FAN + LANES;
    for (int64_t run = 0, done = 0; run < runs.count; run++) {
        const real *x = runs.x.data + run * runs.x.pitch, *g = runs.g.data + run * runs.g.pitch;
        for (int64_t left = runs.length, count; left; left -= count) {
            count = sb_min(SQUARE - done % SQUARE, left);
            if (count == SQUARE) {
                add_square(kind, x, g, means, tree.levels + done / FAN);
                if (kind == PRODUCTS)
                    add_square(VALUES, g, g, means, of_g.levels + done / FAN);
            } else {
                add_part(kind, x, g, means, done, count, &tree);
                if (kind == PRODUCTS)
                    add_part(VALUES, g, g, means, done, count, &of_g);
            }
            x += count, g += count, done += count;
        }
    }
    if (kind == PRODUCTS)
        *sum_of_g = finish_tree(&of_g, total);
    return finish_tree(&tree, total);
}

/* What follows a run is usually the next channel's, which is fetched meanwhile. A processor does
 * not learn to fetch short runs by itself. */
SB_INLINE void write_run(sb_batch_norm_kind kind, char *out, sb_dtype dtype, const real *x,
                         const real *g, int64_t count, const vec *of) {
    const int64_t bytes = sb_element_bytes(dtype);
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        if (at % LINE == 0) {
            const uintptr_t next = (uintptr_t)(count + at + LINE) * sizeof(real);
            prefetch_far((uintptr_t)x + next);
            if (kind != SB_BATCH_NORM_FORWARD)
                prefetch_far((uintptr_t)g + next);
            prefetch_far((uintptr_t)out + (uintptr_t)((sb_min(count, 1024) + at + LINE) * bytes));
        }
        vec_store_as(out + at * bytes, dtype,
                     result_of(kind, vec_load(x + at), vec_load(g + at), of), LANES);
    }
    if (at == count)
        return;
    /* A last vector that overlaps the one before is cheaper than a partial one. */
    at = sb_max(count - LANES, 0);
    vec_store_as(
        out + at * bytes, dtype,
        result_of(kind, vec_load_up_to(x + at, count - at), vec_load_up_to(g + at, count - at), of),
        count - at);
}

/* `buffer` holds neither x nor g. */
SB_INLINE void write_line(sb_batch_norm_kind kind, const sb_batch_norm_plan *plan,
                          const sb_line *line, channel_runs runs, const real *coefficients,
                          real *buffer) {
    const sb_lines *lines = &plan->lines;
    const sb_dtype dtype = plan->has_runs ? lines->dtypes[SB_BN_OUT] : REAL_DTYPE;
    const int64_t pitch = lines->along.axis[1].strides[SB_BN_OUT] * sb_element_bytes(dtype);
    vec of[SB_BN_COEFFICIENTS];
    for (int i = 0; i < SB_BN_COEFFICIENTS; i++)
        of[i] = vec_splat(coefficients[i]);
    for (int64_t run = 0; run < runs.count; run++) {
        const real *x = runs.x.data + run * runs.x.pitch, *g = runs.g.data + run * runs.g.pitch;
        char *out = plan->has_runs ? line->data[SB_BN_OUT] + run * pitch : (char *)buffer;
        if (dtype == REAL_DTYPE)
            write_run(kind, out, REAL_DTYPE, x, g, runs.length, of);
        else if (WORKS_IN_F32 && dtype == SB_BF16)
            write_run(kind, out, SB_BF16, x, g, runs.length, of);
        else
            write_run(kind, out, dtype, x, g, runs.length, of);
        if (!plan->has_runs)
            SB_KERNEL(sb_line_scatter)(lines, line, SB_BN_OUT, 0, lines->length, buffer);
    }
}

/* Rescales x into `buffer`, where it may lie already. False, with nothing done, if an element is
 * not finite. */
static bool rescale_channel(channel_runs *runs, real eps, real *buffer, rescaling *by) {
    real lowest = INFINITY, highest = -INFINITY;
    for (int64_t run = 0; run < runs->count; run++) {
        for (int64_t i = 0; i < runs->length; i++) {
            const real x = runs->x.data[run * runs->x.pitch + i];
            if (!isfinite(x))
                return false;
            lowest = x < lowest ? x : lowest;
            highest = x > highest ? x : highest;
        }
    }
    *by = rescaling_for(lowest, highest, eps, true);
    for (int64_t run = 0; run < runs->count; run++)
        for (int64_t i = 0; i < runs->length; i++)
            buffer[run * runs->length + i] =
                (runs->x.data[run * runs->x.pitch + i] - by->origin) * by->scale;
    runs->x = runs->g = (source){buffer, runs->length};
    return true;
}

static void forward(const sb_batch_norm_job *job, int64_t channel, real *scratch) {
    const sb_batch_norm_plan *plan = job->plan;
    const sb_line line = sb_line_at(&plan->lines, job->data, channel);
    const real n = (real)plan->lines.length, eps = (real)job->eps;
    real *levels = scratch + plan->buffer_length, mean, squares, coefficients[SB_BN_COEFFICIENTS];
    channel_runs runs = shape_of_runs(plan);
    runs.x = runs.g = read_operand(plan, &line, SB_BN_X, &runs, scratch);
    rescaling by = no_rescaling();
    for (bool is_rescaled = false;; is_rescaled = true) {
        mean = sum_terms(VALUES, runs, 0, levels, NULL) / n;
        squares = sum_terms(SQUARES, runs, mean, levels, NULL);
        if (is_rescaled || !runs.count || !channel_needs_rescaling(mean, squares / n, eps) ||
            !rescale_channel(&runs, eps, scratch, &by))
            break;
    }
    finish_forward(job, channel, mean, squares, by, coefficients);
    write_line(SB_BATCH_NORM_FORWARD, plan, &line, runs, coefficients, levels);
}

static void backward(const sb_batch_norm_job *job, int64_t channel, real *scratch) {
    const sb_batch_norm_plan *plan = job->plan;
    const sb_line line = sb_line_at(&plan->lines, job->data, channel);
    real *levels = scratch + 2 * plan->buffer_length, sum, coefficients[SB_BN_COEFFICIENTS];
    channel_runs runs = shape_of_runs(plan);
    runs.x = read_operand(plan, &line, SB_BN_X, &runs, scratch);
    runs.g = read_operand(plan, &line, SB_BN_GRAD, &runs, scratch + plan->buffer_length);
    const real mean = read_channel(job, SB_BN_MEAN, channel, 0),
               products = sum_terms(PRODUCTS, runs, mean, levels, &sum);
    finish_backward(job, channel, sum, products, coefficients);
    if (plan->call.kind == SB_BATCH_NORM_FROZEN)
        write_line(SB_BATCH_NORM_FROZEN, plan, &line, runs, coefficients, levels);
    else
        write_line(SB_BATCH_NORM_BACKWARD, plan, &line, runs, coefficients, levels);
}

void SB_KERNEL(sb_batch_norm_channels)(const void *context, int64_t first, int64_t end,
                                       char *scratch) {
    const sb_batch_norm_job *job = context;
    for (int64_t channel = first; channel < end; channel++)
        (job->plan->call.kind == SB_BATCH_NORM_FORWARD ? forward : backward)(job, channel,
                                                                             (real *)scratch);
}

const sb_batch_norm_kernel SB_KERNEL(sb_batch_norm_kernels) = {
    SB_KERNEL(sb_batch_norm_channels), SB_KERNEL(sb_batch_norm_channels_last)};
#endif
