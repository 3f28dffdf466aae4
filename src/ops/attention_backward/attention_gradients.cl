/* Attention's gradients under `ieee`:
 *
 *     p = softmax(s);  u = dot(g, v);  d = (p * (u - sum(p*u))) * scale
 *
 * A block takes one row of a gradient at a time. Its threads first lie across the pairs of that
 * row, and leave p and d in the block's strip. They then lie across the columns, and take one dot
 * each. The rows of q's gradient go first and record each query's sums, from which the rows
 * of k's and v's compute their pairs again. So memory is linear in the length. */
#include "core/arithmetic_list.h"
#include "gpu/trees.h"

#ifndef SB_IN_I64
#include "ops/attention/gpu_scores.h"
#include "ops/attention_backward/gpu_operands.h"

typedef struct query_sums {
    real largest, reciprocal, expected; /* max(s), 1 / sum(e) and sum(p*u) */
    real sink_weight;
} query_sums;

typedef struct ieee_pair {
    real p, d, slope;
    real is_visible;
} ieee_pair;

/* A dot's factor. After every `length` elements it jumps, to go on in the group's next head. */
typedef struct line {
    GLOBAL const char *data;
    int dtype;
    int64_t at, stride, length, jump;
} line;

SB_INLINE line row_of(const gradient_call *c, int buffer, query_head of, int64_t token) {
    FIXED gradient_view *view = &c->p->views[buffer];
    const line made = {c->buffers[buffer],
                       (int)view->dtype,
                       row_start(c->p, buffer, of, token),
                       view->column,
                       0,
                       0};
    return made;
}

SB_INLINE line column_of(const gradient_call *c, int buffer, query_head of, int64_t column,
                         int64_t tokens) {
    FIXED gradient_view *view = &c->p->views[buffer];
    const line made = {c->buffers[buffer],
                       (int)view->dtype,
                       row_start(c->p, buffer, of, 0) + column * view->column,
                       view->row,
                       tokens,
                       view->head - tokens * view->row};
    return made;
}

/* The strip's p, or its d. */
SB_INLINE line strip_line(const gradient_call *c, bool of_d) {
    const line made = {c->strip, REAL_DTYPE, of_d, sizeof(ieee_pair) / sizeof(real), 0, 0};
    return made;
}

/* Only b may jump. */
SB_RARE real dot_of(line a, line b, int64_t count) {
    real stack[TREE_LEVELS], total = 0;
    int64_t before_jump = b.length;
    for (int64_t first = 0; first < count; first += SB_IEEE_LEAF) {
        const int64_t end = least(first + SB_IEEE_LEAF, count);
        real leaf = 0;
        for (int64_t i = first; i < end; i++, a.at += a.stride, b.at += b.stride) {
            leaf = fma(load(a.data, a.dtype, a.at), load(b.data, b.dtype, b.at), leaf);
            if (--before_jump == 0)
                b.at += b.jump, before_jump = b.length;
        }
        total = carry(GPU_SUM, stack, first / SB_IEEE_LEAF, end == count, leaf);
    }
    return total + 0;
}

/* The score in p, and u in d. A hidden pair is all +0. */
SB_INLINE ieee_pair score_pair(const gradient_call *c, query_head of, int64_t query, int64_t key) {
    FIXED gradient_arguments *p = c->p;
    ieee_pair made = {0, 0, 0, 0};
    real bias;
    if (key >= first_key_of(p, query) && key < end_key_of(p, query) &&
        mask_shows(p, c->buffers[IN_MASK], of, query, key, &bias)) {
        const real dot = dot_of(row_of(c, IN_Q, of, query), row_of(c, IN_K, of, key), p->width);
        const capped_score capped = cap_score(dot * (real)c->scale, (real)c->softcap);
        made.p = capped.score + bias;
        made.slope = capped.slope;
        made.d = dot_of(row_of(c, IN_GRAD, of, query), row_of(c, IN_V, of, key), p->value_width);
        made.is_visible = 1;
    }
    return made;
}

SB_INLINE ieee_pair finish_pair(const gradient_call *c, ieee_pair scored, query_sums sums) {
    if (scored.is_visible != 0) {
        scored.p = vec_exp_not_positive(scored.p - sums.largest) * sums.reciprocal;
        scored.d = scored.p * (scored.d - sums.expected) * scored.slope * (real)c->scale;
    }
    return scored;
}

/* A subtree of sum(e), or with `times_u`, of sum(p*u). */
SB_RARE real sum_of_pairs(GLOBAL const ieee_pair *pairs, int64_t count, query_sums sums,
                          bool times_u) {
    real stack[TREE_LEVELS], total = 0;
    for (int64_t i = 0; i < count; i++) {
        const real e = vec_exp_not_positive(pairs[i].p - sums.largest);
        const real term = times_u ? e * sums.reciprocal * pairs[i].d : e;
        total = carry(GPU_SUM, stack, i, i + 1 == count, pairs[i].is_visible != 0 ? term : 0);
    }
    return total;
}

/* Each thread keeps an aligned run of keys, whose length is a power of two, so it is a subtree. */
SB_INLINE void differentiate_query(const gradient_call *c, LOCAL real *scratch, int64_t row) {
    FIXED gradient_arguments *p = c->p;
    const query_head of = find_head(p, quotient(row, p->queries));
    const int64_t query = row - of.number * p->queries;
    int64_t share = 1;
    while (share * SB_GPU_THREADS < p->keys)
        share *= 2;
    const int64_t first = least(THREAD * share, p->keys), count = least(share, p->keys - first);
    GLOBAL ieee_pair *own = (GLOBAL ieee_pair *)c->strip + first;

    const real sink = load_sink(c->buffers[IN_WORKSPACE], &p->sinks, of.head);
    query_sums sums = {sink, 0, 0, 0};
    BARRIER();
    for (int64_t i = 0; i < count; i++) {
        own[i] = score_pair(c, of, query, first + i);
        sums.largest = maximum(sums.largest, own[i].is_visible != 0 ? own[i].p : LOWEST);
    }
    sums.largest = join_threads(GPU_MAX, scratch, sums.largest, 1, SB_GPU_THREADS);
    sums.sink_weight = p->sinks.are_given ? vec_exp_not_positive(sink - sums.largest) : 0;
    sums.reciprocal = 1 / (join_threads(GPU_SUM, scratch, sum_of_pairs(own, count, sums, false), 1,
                                        SB_GPU_THREADS) +
                           sums.sink_weight);
    sums.expected =
        join_threads(GPU_SUM, scratch, sum_of_pairs(own, count, sums, true), 1, SB_GPU_THREADS) + 0;
    for (int64_t i = 0; i < count; i++)
        own[i] = finish_pair(c, own[i], sums);
    if (THREAD == 0)
        IN_WORKSPACE_AT(query_sums, c, terms_at)[row] = sums;
    /* With no visible key, sum(p*u) is +0, and so is the term, whatever the sink. */
    if (THREAD == 0 && p->sinks.are_given)
        store_sink_term(
            c, of, query,
            sums.expected == 0 ? 0 : 0 - sums.sink_weight * sums.reciprocal * sums.expected);
    BARRIER();

    FIXED gradient_view *out = &p->views[FIRST_OUTPUT];
    EACH_SHARED_OUT(column, p->width)
    store(c->buffers[FIRST_OUTPUT], (int)out->dtype,
          row_start(p, FIRST_OUTPUT, of, query) + column * out->column,
          dot_of(strip_line(c, true), column_of(c, IN_K, of, column, p->keys), p->keys));
}

SB_INLINE void differentiate_key(const gradient_call *c, int64_t row) {
    FIXED gradient_arguments *p = c->p;
    const int64_t number = quotient(row, p->keys), key = row - number * p->keys;
    const int64_t batch = quotient(number, p->kv_heads), kv_head = number - batch * p->kv_heads;
    const query_head first = {number * p->group, batch, kv_head * p->group, kv_head};
    const int64_t count = p->group * p->queries;
    GLOBAL const query_sums *sums =
        IN_WORKSPACE_AT(query_sums, c, terms_at) + first.number * p->queries;

    BARRIER();
    EACH_SHARED_OUT(i, count) {
        const int64_t member = quotient(i, p->queries);
        const query_head of = {first.number + member, batch, first.head + member, kv_head};
        ((GLOBAL ieee_pair *)c->strip)[i] =
            finish_pair(c, score_pair(c, of, i - member * p->queries, key), sums[i]);
    }
    BARRIER();

    EACH_SHARED_OUT(i, p->width + p->value_width) {
        const bool of_k = i < p->width;
        const int64_t column = of_k ? i : i - p->width;
        const line factor = of_k ? column_of(c, IN_Q, first, column, p->queries)
                                 : column_of(c, IN_GRAD, first, column, p->queries);
        FIXED gradient_view *out = &p->views[of_k ? FIRST_OUTPUT : SECOND_OUTPUT];
        store(of_k ? c->buffers[FIRST_OUTPUT] : c->buffers[SECOND_OUTPUT], (int)out->dtype,
              batch * out->batch + kv_head * out->head + key * out->row + column * out->column,
              dot_of(strip_line(c, of_k), factor, count));
    }
}

KERNEL(gradient_of_queries, gradient_arguments) {
    SHARED real scratch[SB_GPU_THREADS];
    const gradient_call c = GRADIENT_CALL;
    EACH_OWN_ROW(turn) differentiate_query(&c, scratch, OWN_ROW(turn));
}

KERNEL(gradients_of_keys, gradient_arguments) {
    const gradient_call c = GRADIENT_CALL;
    EACH_OWN_ROW(turn) differentiate_key(&c, OWN_ROW(turn));
}

#endif
