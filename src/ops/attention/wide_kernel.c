/* A tile of attention with lanes across its rows, so that k and v are read where they lie:
 *
 *     s[key][row]  = dot(k[key], q[row]) * scale + bias[key][row]
 *     e[key][row]  = exp(s[key][row] - max(s[...][row]))
 *     out[d][row]  = dot(v[...][d], e[...][row]) / sum(e[...][row])
 *
 * A soft cap comes before the bias, and a sink joins the max and the sum. The strip of scores is
 * written once and read once. */
#include "ops/attention/plan.h"

#ifndef SB_IN_I64
#include "ops/attention/tile.h"

enum { SUMS = TILE_STEP * TILE_VECTORS };

typedef struct wide_tile {
    const tile *of;
    key_list keys;             /* of the row that sees the most */
    int64_t counts[TILE_ROWS]; /* rows past the tile's last repeat it */
    int64_t common;            /* the least of them */
    bool biased;               /* the strip starts out as the biases */
    real *strip;
    vec sinks[TILE_VECTORS], largest[TILE_VECTORS];
} wide_tile;

static bool start_alike(const key_list *a, const key_list *b) {
    const int64_t both = sb_min(a->count, b->count);
    if (both == 0 || !a->positions)
        return both == 0 || a->first == b->first;
    return a->positions == b->positions ||
           (b->positions && !memcmp(a->positions, b->positions, (size_t)both * sizeof(int64_t)));
}

static bool list_keys(wide_tile *work) {
    const tile *of = work->of;
    const sb_attention_scratch *scratch = &of->plan->scratch;
    int64_t *first = scratch_at(of, scratch->positions),
            *second = scratch_at(of, scratch->spare_positions);
    key_list keys = {0};
    work->common = of->rows.key_count;
    for (int64_t row = 0; row < TILE_ROWS; row++) {
        const bool repeats =
            row >= sb_tile_rows(&of->rows) ||
            (row && (row % of->rows.heads || !of->plan->call.causal) &&
             sb_row_start(&of->rows, SB_MASK, row) == sb_row_start(&of->rows, SB_MASK, row - 1));
        if (!repeats) {
            keys =
                SB_KERNEL(sb_visible_keys)(of, row, work->keys.positions == first ? second : first);
            if (!start_alike(&keys, &work->keys))
                return false;
            if (keys.count > work->keys.count)
                work->keys = keys;
        }
        work->counts[row] = keys.count;
        work->common = sb_min(work->common, keys.count);
        if (keys.biases && !work->biased)
            memset(work->strip, 0,
                   (size_t)sb_round_up(of->rows.key_count, TILE_STEP) * TILE_ROWS * sizeof(real));
        work->biased |= keys.biases != NULL;
        for (int64_t key = 0; keys.biases && key < keys.count; key++)
            work->strip[key * TILE_ROWS + row] = keys.biases[key];
    }
    return true;
}

static void transpose_queries(const tile *of, real *to) {
    const int64_t depth = of->plan->call.depth, count = sb_tile_rows(&of->rows);
    real *buffer = scratch_at(of, of->plan->scratch.rows);
    const char *rows[TILE_ROWS];
    for (int64_t row = 0; row < TILE_ROWS; row++)
        rows[row] = row && row >= count ? rows[row - 1]
                                        : (const char *)SB_KERNEL(sb_query_row)(
                                              of, row, buffer + row * of->plan->row_pitch);
    for (int row = 0; row < TILE_ROWS; row += LANES) {
        int64_t d = 0;
        for (vec slice[SLICE]; d + SLICE <= depth; d += SLICE) {
            vec_load_slice(slice, rows + row, d);
            for (int i = 0; i < SLICE; i++)
                vec_store(to + (d + i) * TILE_ROWS + row, slice[i]);
        }
        for (; d < depth; d++)
            vec_store(to + d * TILE_ROWS + row, load_column(rows + row, d));
    }
}

/* How many keys of the leaf at `at` each row sees. */
SB_INLINE void find_limits(const wide_tile *work, int64_t at, vec limits[TILE_VECTORS]) {
    real counts[TILE_ROWS];
    for (int row = 0; row < TILE_ROWS; row++)
        counts[row] = (real)(int)sb_max(sb_min(work->counts[row] - at, SB_LEAF), 0);
    for (int i = 0; i < TILE_VECTORS; i++)
        limits[i] = vec_load(counts + i * LANES);
}

SB_INLINE lane_mask sees(int key, vec limits) { return is_less(vec_splat((real)key), limits); }

SB_INLINE void clear(vec sums[SUMS]) {
    SB_UNROLL
    for (int i = 0; i < SUMS; i++)
        sums[i] = vec_zero();
}

SB_INLINE void accumulate(vec sums[SUMS], int step, real factor, const vec lanes[TILE_VECTORS]) {
    SB_UNROLL
    for (int i = 0; i < TILE_VECTORS; i++)
        sums[step * TILE_VECTORS + i] =
            vec_accumulate(vec_splat(factor), lanes[i], sums[step * TILE_VECTORS + i]);
}

SB_INLINE void load_lanes(vec lanes[TILE_VECTORS], const real *from) {
    SB_UNROLL
    for (int i = 0; i < TILE_VECTORS; i++)
        lanes[i] = vec_load(from + i * LANES);
}

SB_INLINE void dot_keys(vec sums[SUMS], const leaf *keys, int first, const real *queries,
                        int64_t depth) {
    real stack[DEPTH_LEVELS][SUMS * LANES];
    const real *rows[TILE_STEP];
    SB_UNROLL
    for (int step = 0; step < TILE_STEP; step++)
        rows[step] = (const real *)keys->rows[first + step];
    for (int64_t start = 0;; start += SB_LEAF) {
        const int64_t end = sb_min(start + SB_LEAF, depth);
        for (int step = 0; step < TILE_STEP; step++)
            for (int64_t d = start; d < end; d += LINE)
                prefetch_far((uintptr_t)keys->ahead[first + step] +
                             (uintptr_t)(d * keys->stored_bytes));
        clear(sums);
        SB_UNROLL_BY_4
        for (int64_t d = start; d < end; d++) {
            vec lanes[TILE_VECTORS];
            load_lanes(lanes, queries + d * TILE_ROWS);
            SB_UNROLL
            for (int step = 0; step < TILE_STEP; step++)
                accumulate(sums, step, rows[step][d], lanes);
        }
        carry(sums, SUMS, stack[0], SUMS * LANES, start / SB_LEAF, end == depth);
        if (end == depth)
            return;
    }
}

/* Adds the biases to scaled scores and hides what a row does not see, then finds the largest. */
static void settle_leaf(wide_tile *work, int64_t at, int count, const real *scores) {
    vec limits[TILE_VECTORS];
    find_limits(work, at, limits);
    for (int key = 0; key < count; key++) {
        for (int i = 0; i < TILE_VECTORS; i++) {
            real *to = work->strip + (at + key) * TILE_ROWS + i * LANES;
            const vec s = vec_add(vec_load(scores + key * TILE_ROWS + i * LANES),
                                  work->biased ? vec_load(to) : vec_zero());
            vec_store(to, s);
            work->largest[i] = vec_select(sees(key, limits[i]), vec_at_least(s, work->largest[i]),
                                          work->largest[i]);
        }
    }
}

/* Each row's largest score starts as its sink. */
static void load_sinks(wide_tile *work) {
    const tile *of = work->of;
    real sinks[TILE_ROWS];
    for (int row = 0; row < TILE_ROWS; row++)
        sinks[row] = of->rows.data[SB_SINKS] ? SB_KERNEL(sb_row_sink)(of, row) : -INFINITY;
    for (int i = 0; i < TILE_VECTORS; i++)
        work->largest[i] = work->sinks[i] = vec_load(sinks + i * LANES);
}

static void find_scores(wide_tile *work) {
    const tile *of = work->of;
    real *queries = scratch_at(of, of->plan->scratch.queries);
    _Alignas(SB_CACHE_LINE) real unsettled[SB_LEAF * TILE_ROWS];
    transpose_queries(of, queries);
    load_sinks(work);
    leaf keys;
    for (int64_t at = 0; at < work->keys.count; at += SB_LEAF) {
        SB_KERNEL(sb_next_leaf)(of, SB_K, &work->keys, at, at == 0, &keys);
        const bool plain = !work->biased && of->softcap == 0 && at + SB_LEAF <= work->common;
        real *to = plain ? work->strip + at * TILE_ROWS : unsettled;
        for (int key = 0; key < keys.count; key += TILE_STEP) {
            vec sums[SUMS];
            dot_keys(sums, &keys, key, queries, of->plan->call.depth);
            const vec scale = vec_splat(of->scale);
            SB_UNROLL
            for (int i = 0; i < SUMS; i++) {
                const vec s = sums[i] * scale;
                vec_store(to + key * TILE_ROWS + i * LANES, s);
                sums[i] = i < TILE_VECTORS ? s : vec_at_least(s, sums[i - TILE_VECTORS]);
            }
            for (int i = 0; plain && i < TILE_VECTORS; i++)
                work->largest[i] = vec_at_least(sums[SUMS - TILE_VECTORS + i], work->largest[i]);
        }
        if (of->softcap != 0)
            SB_KERNEL(sb_cap_scores)(of, unsettled, keys.count * TILE_ROWS);
        if (!plain)
            settle_leaf(work, at, keys.count, unsettled);
    }
}

SB_INLINE vec tree_of_eight(const vec x[8]) {
    return ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
}

/* One vector of rows through a leaf: writes e, and returns its sum. */
SB_INLINE vec exponentials(real *e, const real *scores, int count, vec largest, const vec *limits) {
    vec eights[8];
    for (int first = 0; first < SB_LEAF; first += 8) {
        vec terms[8];
        eights[first / 8] = vec_zero();
        if (first >= count)
            continue;
        SB_UNROLL
        for (int i = 0; i < 8; i++) {
            terms[i] = vec_exp_not_positive(vec_load(scores + (first + i) * TILE_ROWS) - largest);
            if (limits)
                terms[i] = vec_select(sees(first + i, *limits), terms[i], vec_zero());
            vec_store(e + (first + i) * TILE_ROWS, terms[i]);
        }
        eights[first / 8] = tree_of_eight(terms);
    }
    return tree_of_eight(eights);
}

/* Keys from `shared` on are hidden from some rows, and their values may be anything. */
SB_INLINE void dot_values(vec sums[SUMS], const leaf *values, int64_t column, const real *e,
                          int shared, const vec *limits) {
    vec lanes[TILE_VECTORS];
    clear(sums);
    /* The tiles that share a line of the next leaf each fetch it for some of the keys. */
    const int first = (int)(column % LINE) * (SB_LEAF / LINE);
    for (int key = first; key < sb_min(first + TILE_STEP * SB_LEAF / LINE, shared); key++)
        prefetch_far((uintptr_t)values->ahead[key] + (uintptr_t)(column * values->stored_bytes));
    SB_UNROLL_BY_4
    for (int key = 0; key < shared; key++) {
        const real *row = (const real *)values->rows[key] + column;
        load_lanes(lanes, e + key * TILE_ROWS);
        SB_UNROLL
        for (int step = 0; step < TILE_STEP; step++)
            accumulate(sums, step, row[step], lanes);
    }
    for (int key = shared; key < values->count; key++) {
        const real *row = (const real *)values->rows[key] + column;
        SB_UNROLL
        for (int i = 0; i < TILE_VECTORS; i++) {
            const lane_mask visible = sees(key, limits[i]);
            const vec weights = vec_load(e + key * TILE_ROWS + i * LANES);
            SB_UNROLL
            for (int step = 0; step < TILE_STEP; step++) {
                vec *sum = &sums[step * TILE_VECTORS + i];
                *sum = vec_select(visible, vec_fma(vec_splat(row[step]), weights, *sum), *sum);
            }
        }
    }
}

/* Leaves the outputs in result[column][row]. */
static void weigh_values(const wide_tile *work, real *result) {
    const sb_attention_tiling *plan = work->of->plan;
    const int64_t pitch = plan->result_pitch * TILE_ROWS;
    real *stack = scratch_at(work->of, plan->scratch.stack);
    _Alignas(SB_CACHE_LINE) real e[SB_LEAF * TILE_ROWS];
    leaf values;
    for (int64_t at = 0; at < work->keys.count; at += SB_LEAF) {
        SB_KERNEL(sb_next_leaf)(work->of, SB_V, &work->keys, at, at == 0, &values);
        const bool last = at + SB_LEAF >= work->keys.count;
        const int shared = (int)sb_max(sb_min(work->common - at, SB_LEAF), 0);
        vec limits[TILE_VECTORS] = {0}, totals[TILE_VECTORS];
        if (shared < SB_LEAF)
            find_limits(work, at, limits);
        for (int i = 0; i < TILE_VECTORS; i++) {
            const real *scores = work->strip + at * TILE_ROWS + i * LANES;
            totals[i] = shared == SB_LEAF
                            ? exponentials(e + i * LANES, scores, SB_LEAF, work->largest[i], NULL)
                            : exponentials(e + i * LANES, scores, values.count, work->largest[i],
                                           &limits[i]);
        }
        carry(totals, TILE_VECTORS, stack + pitch - TILE_ROWS, pitch, at / SB_LEAF, last);
        for (int i = 0; last && work->of->rows.data[SB_SINKS] && i < TILE_VECTORS; i++)
            totals[i] += vec_exp_not_positive(work->sinks[i] - work->largest[i]);
        for (int64_t column = 0; column < plan->call.value_depth; column += TILE_STEP) {
            vec sums[SUMS];
            dot_values(sums, &values, column, e, shared, limits);
            carry(sums, SUMS, stack + column * TILE_ROWS, pitch, at / SB_LEAF, last);
            if (!last)
                continue;
            SB_UNROLL
            for (int i = 0; i < SUMS; i++)
                vec_store(result + column * TILE_ROWS + i * LANES,
                          vec_canonical((sums[i] + vec_zero()) / totals[i % TILE_VECTORS]));
        }
    }
}

static void write_rows(const wide_tile *work, const real *result) {
    const tile *of = work->of;
    const int64_t pitch = of->plan->row_pitch;
    real *rows = scratch_at(of, of->plan->scratch.rows);
    for (int row = 0; row < TILE_ROWS && work->keys.count; row += LANES) {
        for (int64_t column = 0; column < of->plan->call.value_depth; column += LANES) {
            vec square[LANES];
            for (int i = 0; i < LANES; i++)
                square[i] = vec_load(result + (column + i) * TILE_ROWS + row);
            vec_transpose(square);
            for (int i = 0; i < LANES; i++)
                vec_store(rows + (row + i) * pitch + column, square[i]);
        }
    }
    for (int64_t row = 0; row < sb_tile_rows(&of->rows); row++)
        SB_KERNEL(sb_write_row)(of, row, work->counts[row] ? rows + row * pitch : NULL);
}

bool SB_KERNEL(sb_attend_wide)(const tile *of) {
    wide_tile work = {.of = of, .strip = scratch_at(of, of->plan->scratch.strip)};
    real *result = scratch_at(of, of->plan->scratch.result);
    if (!list_keys(&work))
        return false;
    find_scores(&work);
    weigh_values(&work, result);
    write_rows(&work, result);
    return true;
}
#endif
