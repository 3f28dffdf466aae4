/* Attention for a few heads of one query. Lanes run across keys for the scores, which transposes
 * k in registers, and across the columns of v for the output. */
#include "ops/attention/plan.h"

#ifndef SB_IN_I64
#include "ops/attention/tile.h"

enum { COLUMN_VECTORS = ACCUMULATORS >= 16 ? 4 : 2 };

SB_INLINE void dot_keys(vec *sums, int heads, const real *const *queries, const leaf *keys,
                        int first, int64_t depth) {
    real stack[DEPTH_LEVELS][SB_UNIT_HEADS * LANES];
    for (int64_t start = 0;; start += SB_LEAF) {
        const int64_t end = sb_min(start + SB_LEAF, depth);
        int64_t d = start;
        for (int head = 0; head < heads; head++)
            sums[head] = vec_zero();
        for (vec slice[SLICE]; d + SLICE <= end; d += SLICE) {
            for (int i = 0; i < LANES && d % LINE == 0; i++)
                prefetch_far((uintptr_t)keys->ahead[first + i] +
                             (uintptr_t)(d * keys->stored_bytes));
            vec_load_slice(slice, keys->rows + first, d);
            SB_UNROLL
            for (int i = 0; i < SLICE; i++) {
                SB_UNROLL
                for (int head = 0; head < heads; head++)
                    sums[head] = vec_fma(vec_splat(queries[head][d + i]), slice[i], sums[head]);
            }
        }
        for (; d < end; d++) {
            const vec column = load_column(keys->rows + first, d);
            for (int head = 0; head < heads; head++)
                sums[head] = vec_fma(vec_splat(queries[head][d]), column, sums[head]);
        }
        carry(sums, heads, stack[0], SB_UNIT_HEADS * LANES, start / SB_LEAF, end == depth);
        if (end == depth)
            return;
    }
}

SB_INLINE void score_leaf(const tile *unit, int heads, const real *const *queries, const leaf *keys,
                          const real *biases, real *to) {
    for (int key = 0; key < keys->count; key += LANES) {
        vec sums[SB_UNIT_HEADS];
        dot_keys(sums, heads, queries, keys, key, unit->plan->call.depth);
        const vec bias = biases ? vec_load(biases + key) : vec_zero();
        for (int head = 0; head < heads; head++)
            vec_store(to + head * unit->plan->key_pitch + key,
                      sums[head] * vec_splat(unit->scale) + bias);
    }
}

void SB_KERNEL(sb_cap_scores)(const tile *of, real *scores, int64_t count) {
    const vec cap = vec_splat(of->softcap);
    for (int64_t i = 0; i < count; i += LANES)
        vec_store(scores + i, vec_tanh(vec_load(scores + i) / cap) * cap);
}

/* A soft cap comes before the biases, so `score_leaf` has left those out. */
static void cap_leaf(const tile *unit, int count, const real *biases, real *to) {
    for (int head = 0; head < unit->rows.heads; head++) {
        real *scores = to + head * unit->plan->key_pitch;
        SB_KERNEL(sb_cap_scores)(unit, scores, count);
        for (int key = 0; biases && key < count; key += LANES)
            vec_store(scores + key, vec_load(scores + key) + vec_load(biases + key));
    }
}

void SB_KERNEL(sb_unit_scores)(const tile *unit, const key_list *keys, int64_t first, int64_t end,
                               real *strip, real *largest) {
    const sb_attention_tiling *plan = unit->plan;
    real *buffer = scratch_at(unit, plan->scratch.queries);
    const real *queries[SB_UNIT_HEADS];
    for (int head = 0; head < SB_UNIT_HEADS; head++)
        queries[head] = head && head >= unit->rows.heads
                            ? queries[0]
                            : SB_KERNEL(sb_query_row)(unit, head, buffer + head * plan->row_pitch);
    leaf held;
    for (int64_t at = first; at < end; at += SB_LEAF) {
        SB_KERNEL(sb_next_leaf)(unit, SB_K, keys, at, at == first, &held);
        const real *biases = keys->biases ? keys->biases + at : NULL;
        const bool is_capped = unit->softcap != 0;
        if (unit->rows.heads == 1)
            score_leaf(unit, 1, queries, &held, is_capped ? NULL : biases, strip + at);
        else
            score_leaf(unit, SB_UNIT_HEADS, queries, &held, is_capped ? NULL : biases, strip + at);
        if (is_capped)
            cap_leaf(unit, held.count, biases, strip + at);
    }
    for (int head = 0; head < unit->rows.heads; head++) {
        const real of_keys = largest_of(strip + head * plan->key_pitch + first, end - first),
                   sink = SB_KERNEL(sb_row_sink)(unit, head);
        largest[head] = sink > of_keys ? sink : of_keys;
    }
}

SB_INLINE void dot_columns(const tile *unit, int heads, int vectors, const leaf *values,
                           int64_t column, const real *e, real *to) {
    const int64_t key_pitch = unit->plan->key_pitch;
    vec sums[SB_UNIT_HEADS][COLUMN_VECTORS] = {0};
    for (int key = 0; key < values->count; key++) {
        vec row[COLUMN_VECTORS];
        SB_UNROLL
        for (int i = 0; i < vectors; i++) {
            if (i * LANES % LINE == 0)
                prefetch_far((uintptr_t)values->ahead[key] +
                             (uintptr_t)((column + i * LANES) * values->stored_bytes));
            row[i] = vec_load((const real *)values->rows[key] + column + i * LANES);
        }
        SB_UNROLL
        for (int head = 0; head < heads; head++) {
            SB_UNROLL
            for (int i = 0; i < vectors; i++)
                sums[head][i] =
                    vec_accumulate(vec_splat(e[head * key_pitch + key]), row[i], sums[head][i]);
        }
    }
    SB_UNROLL
    for (int head = 0; head < heads; head++) {
        SB_UNROLL
        for (int i = 0; i < vectors; i++)
            vec_store(to + head * unit->plan->result_pitch + column + i * LANES, sums[head][i]);
    }
}

SB_INLINE void weigh_leaf(const tile *unit, int heads, const leaf *values, const real *e,
                          real *to) {
    const int64_t width = unit->plan->call.value_depth;
    int64_t column = 0;
    for (; column + COLUMN_VECTORS * LANES <= width; column += COLUMN_VECTORS * LANES)
        dot_columns(unit, heads, COLUMN_VECTORS, values, column, e, to);
    for (; column < width; column += LANES)
        dot_columns(unit, heads, 1, values, column, e, to);
}

static void carry_result(const tile *unit, real *result, int64_t item, bool last) {
    const int64_t pitch = unit->plan->result_pitch;
    real *stack = scratch_at(unit, unit->plan->scratch.stack);
    for (int64_t at = 0; at < unit->rows.heads * pitch; at += LANES) {
        vec sum = vec_load(result + at);
        carry(&sum, 1, stack + at, SB_UNIT_HEADS * pitch, item, last);
        if (last)
            vec_store(result + at, sum);
    }
}

void SB_KERNEL(sb_unit_values)(const tile *unit, const key_list *keys, int64_t first, int64_t end,
                               real *strip, const real *largest, real *result) {
    const sb_attention_tiling *plan = unit->plan;
    real totals[SB_UNIT_HEADS];
    memset(result, 0, (size_t)(SB_UNIT_HEADS * plan->result_pitch) * sizeof(real));
    for (int head = 0; head < unit->rows.heads; head++) {
        real *scores = strip + head * plan->key_pitch + first;
        totals[head] = sum_of_terms(KEPT_EXPONENTIALS, scores, end - first, largest[head], scores,
                                    scratch_at(unit, plan->scratch.levels), 0, 0);
    }
    leaf held;
    for (int64_t at = first; at < end; at += SB_LEAF) {
        SB_KERNEL(sb_next_leaf)(unit, SB_V, keys, at, at == first, &held);
        switch (unit->rows.heads) {
        case 1: weigh_leaf(unit, 1, &held, strip + at, result); break;
        case 2: weigh_leaf(unit, 2, &held, strip + at, result); break;
        case 3: weigh_leaf(unit, 3, &held, strip + at, result); break;
        default: weigh_leaf(unit, SB_UNIT_HEADS, &held, strip + at, result);
        }
        carry_result(unit, result, (at - first) / SB_LEAF, at + SB_LEAF >= end);
    }
    for (int head = 0; head < unit->rows.heads; head++)
        result[(head + 1) * plan->result_pitch - 1] = totals[head];
}

void SB_KERNEL(sb_unit_finish)(const tile *unit, real *results, int64_t count,
                               const real *largest) {
    const int64_t pitch = unit->plan->result_pitch;
    real *joined = NULL;
    for (int64_t item = 0; item < count; item++)
        carry_result(unit, joined = results + item * SB_UNIT_HEADS * pitch, item,
                     item + 1 == count);
    for (int head = 0; head < unit->rows.heads; head++) {
        real *row = joined ? joined + head * pitch : NULL;
        if (row && unit->rows.data[SB_SINKS])
            row[pitch - 1] += vec_first_lane(vec_exp_not_positive(
                vec_splat(SB_KERNEL(sb_row_sink)(unit, head) - largest[head])));
        for (int64_t at = 0; row && at < unit->plan->call.value_depth; at += LANES)
            vec_store(row + at,
                      vec_canonical((vec_load(row + at) + vec_zero()) / vec_splat(row[pitch - 1])));
        SB_KERNEL(sb_write_row)(unit, head, row);
    }
}
#endif
