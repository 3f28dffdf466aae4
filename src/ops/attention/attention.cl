/* s = dot(q, k) * scale + bias;  e = exp(s - max(s));  out = dot(e, v) / sum(e)
 *
 * A block takes a tile of rows, and keeps their scores in strips of its own in the workspace, since
 * a running maximum would give other bits. Threads lie across the keys for the scores, along the
 * strips for the softmax, and across columns and leaves for the values. Several rows can share a
 * tile only if they number their keys alike, so a mask or a window leaves one row to a tile. */
#include "core/arithmetic_list.h"
#include "gpu/trees.h"
#include "ops/attention/gpu_sequences.h"

#ifndef SB_IN_I64
#include "ops/attention/gpu_scores.h"

enum { DEPTH_LEVELS = 10, KEY_LEVELS = 40 };

#define EACH_ROW(r)                                                                                \
    SB_UNROLL                                                                                      \
    for (int r = 0; r < rows; r++)

/* Scores 256 keys from the i-th on. A masked row's are appended to its `*count` so far. */
SB_INLINE void score_keys(const call *c, const tile *t, LOCAL const int64_t *q_starts,
                          LOCAL uint64_t *scratch, row own, int64_t i, int64_t most_keys,
                          int64_t *count, int rows) {
    FIXED attention_arguments *p = c->p;
    FIXED attention_view *q = &p->views[AT_Q], *k = &p->views[AT_K];
    const int64_t key = own.first + i;
    bool is_seen = i < most_keys;
    real bias = 0, sums[ATTENTION_ROWS], stacks[ATTENTION_ROWS][DEPTH_LEVELS];
    if (rows == 1 && is_seen && p->mask.input >= 0) {
        const real value = load(c->lists[0], (int)p->mask.dtype, mask_offset(p, t, own, key));
        is_seen = p->mask.dtype == GPU_BOOL ? value != 0 : !(value <= (real)p->lowest_bias);
        bias = p->mask.dtype == GPU_BOOL ? 0 : value;
    }
    const int depth = is_seen ? (int)p->depth : 0;
    const int64_t start = is_seen ? key_offset(c, k, t->at.of[AT_K], t, key) : 0;
    for (int leaf = 0; leaf * SB_IEEE_LEAF < depth; leaf++) {
        const int end = (int)least((leaf + 1) * SB_IEEE_LEAF, depth);
        EACH_ROW(r) sums[r] = 0;
        for (int d = leaf * SB_IEEE_LEAF; d < end; d += 4) {
            const quad y =
                load_quad(c->k, (int)k->dtype, start + d * k->column, k->column, end - d, 0);
            EACH_ROW(r) {
                const quad x = load_quad(c->q, (int)q->dtype, q_starts[r] + d * q->column,
                                         q->column, end - d, 0);
                EACH_OF_FOUR(j) sums[r] = fma(x.at[j], y.at[j], sums[r]);
            }
        }
        EACH_ROW(r) sums[r] = carry(GPU_SUM, stacks[r], leaf, end == depth, sums[r]);
    }
    int64_t place = i;
    if (rows == 1) {
        uint64_t seen;
        place = *count + (int64_t)scan_threads(scratch, is_seen, &seen);
        *count += (int64_t)seen;
        if (is_seen)
            c->visible[place] = key;
    }
    if (is_seen)
        EACH_ROW(r)
    c->strips[r * p->strip + place] = cap_score((sums[r] + 0) * c->scale, c->softcap).score + bias;
}

/* Turns each row's scores into e, and returns the total to the threads of its group. A sink of -inf
 * changes nothing. */
SB_INLINE real weigh(LOCAL real *scratch, GLOBAL real *strip, int64_t count, int64_t most_keys,
                     int group, real sink) {
    const int64_t tiles = (most_keys + group * SB_GPU_HELD - 1) / (group * SB_GPU_HELD);
    real stack[KEY_LEVELS], largest = sink, total = 0;
    for (int64_t i = THREAD & (group - 1); i < count; i += group)
        largest = maximum(largest, strip[i]);
    largest = join_threads(GPU_MAX, scratch, largest, 1, group);
    EACH_ROUND(n, tiles) {
        quad e[SB_GPU_QUADS];
        EACH_OF_FOUR(q) EACH_OF_FOUR(j) {
            const int64_t i = n * group * SB_GPU_HELD + place_in_tile(group, q) + j;
            e[q].at[j] = 0;
            if (i < count)
                strip[i] = e[q].at[j] = vec_exp_not_positive(strip[i] - largest);
        }
        total = carry(GPU_SUM, stack, n, n + 1 >= tiles, join_tile(GPU_SUM, scratch, e, group));
    }
    return total + vec_exp_not_positive(sink - largest);
}

/* One column of every row's output. A row skips the keys past its count, whatever they hold. */
SB_INLINE void mix_values(const call *c, const tile *t, LOCAL real *scratch,
                          LOCAL const int64_t *counts, LOCAL const real *totals, int64_t column,
                          int64_t most_keys, int rows) {
    FIXED attention_arguments *p = c->p;
    FIXED attention_view *v = &p->views[AT_V], *out = &p->views[AT_OUT];
    const int columns = (int)p->columns, leaves = SB_GPU_THREADS / columns;
    const int64_t rounds = (most_keys + leaves * SB_IEEE_LEAF - 1) / (leaves * SB_IEEE_LEAF);
    real sums[ATTENTION_ROWS], stacks[ATTENTION_ROWS][KEY_LEVELS], dots[ATTENTION_ROWS];
    EACH_ROUND(round, rounds) {
        const int64_t first = (round * leaves + THREAD / columns) * SB_IEEE_LEAF;
        const int64_t end = column < p->value_depth ? least(first + SB_IEEE_LEAF, most_keys) : 0;
        EACH_ROW(r) sums[r] = 0;
        for (int64_t i = first; i < end; i++) {
            const real y = load(c->v, (int)v->dtype,
                                key_offset(c, v, t->at.of[AT_V], t, rows == 1 ? c->visible[i] : i) +
                                    column * v->column);
            EACH_ROW(r) if (i < counts[r]) sums[r] = fma(c->strips[r * p->strip + i], y, sums[r]);
        }
        EACH_ROW(r) dots[r] = sums[r];
        ROLLED
        for (int r = 0; r < rows; r++)
            dots[r] = carry(GPU_SUM, stacks[r], round, round + 1 >= rounds,
                            join_threads(GPU_SUM, scratch, dots[r], columns, SB_GPU_THREADS));
    }
    ROLLED
    for (int r = 0; r < rows; r++) {
        const row own = find_row(p, t, r);
        if (own.exists && THREAD < columns && column < p->value_depth)
            store(c->out, (int)out->dtype,
                  row_offset(out, t->at.of[AT_OUT], t, own) + column * out->column,
                  counts[r] ? (dots[r] + 0) / totals[r] : 0);
    }
}

typedef struct block_memory {
    real scratch[TILE_SCRATCH], totals[ATTENTION_ROWS];
    uint64_t word_scratch[SB_GPU_THREADS];
    int64_t q_starts[ATTENTION_ROWS], counts[ATTENTION_ROWS];
} block_memory;

SB_INLINE void attend(const call *c, LOCAL block_memory *shared, int64_t number, int rows) {
    FIXED attention_arguments *p = c->p;
    const int group = SB_GPU_THREADS / rows, r = THREAD / group;
    const tile t = find_tile(c, number, rows);
    const row own = find_row(p, &t, r);
    BARRIER();
    if (THREAD % group == 0) { /* a row that does not exist borrows the first one's query */
        shared->q_starts[r] =
            row_offset(&p->views[AT_Q], t.at.of[AT_Q], &t, own.exists ? own : find_row(p, &t, 0));
        shared->counts[r] = own.count;
    }
    BARRIER();
    int64_t most_keys = 0, count = rows == 1 ? 0 : own.count;
    EACH_ROW(other) most_keys = most(most_keys, shared->counts[other]);
    EACH_ROUND(n, (most_keys + SB_GPU_THREADS - 1) / SB_GPU_THREADS)
    score_keys(c, &t, shared->q_starts, shared->word_scratch, own, n * SB_GPU_THREADS + THREAD,
               most_keys, &count, rows);
    BARRIER();
    most_keys = rows == 1 ? count : most_keys;
    const real total = weigh(shared->scratch, c->strips + r * p->strip, count, most_keys, group,
                             load_sink(c->workspace, &p->sinks, own.head));
    if (THREAD % group == 0) {
        shared->totals[r] = total;
        shared->counts[r] = count;
    }
    BARRIER();
    EACH_ROUND(n, quotient(p->value_depth + p->columns - 1, p->columns))
    mix_values(c, &t, shared->scratch, shared->counts, shared->totals,
               n * p->columns + (THREAD & ((int)p->columns - 1)), most_keys, rows);
}

#define ATTENTION_KERNEL(name, rows)                                                               \
    KERNEL(name, attention_arguments) {                                                            \
        SHARED block_memory shared;                                                                \
        FIXED attention_arguments *p = ARGUMENTS;                                                  \
        GLOBAL real *strips =                                                                      \
            (GLOBAL real *)(BUFFER(7) + p->strips_place + BLOCK * p->block_bytes);                 \
        const call c = {CALL_BUFFERS,                                                              \
                        strips,                                                                    \
                        (GLOBAL int64_t *)(strips + p->strip),                                     \
                        BUFFER(7),                                                                 \
                        is_nan(SCALAR(0)) ? (real)p->usual_scale : SCALAR(0),                      \
                        SCALAR(1)};                                                                \
        EACH_ROUND(n, quotient(p->tiles - BLOCK + p->blocks - 1, p->blocks))                       \
        attend(&c, &shared, BLOCK + n * p->blocks, rows);                                          \
    }

ATTENTION_KERNEL(attend_alone, 1)
ATTENTION_KERNEL(attend_together, ATTENTION_ROWS)

#endif
