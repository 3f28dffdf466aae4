/* Attention's gradients under a tensor-core arithmetic, in plain code, for any layout and mask:
 *
 *     p = [weight(t - top)] * (1 / total);  u = chain(g, v);  d = [p * (u - delta)]
 *
 * The forward pass has left each query's result, top and total in the workspace. A block takes one
 * row of a gradient at a time. Its threads first lie across the pairs of that row, and leave them
 * in the block's strip. They then lie across the columns, and take one chain each. */
#include "gpu/kernels/chain.h"
#include "gpu/trees.h"

#ifdef SB_IN_F32
#include "ops/attention/gpu_scores.h"
#include "ops/attention_backward/gpu_operands.h"

SB_INLINE chain_rule rule_of(FIXED gradient_arguments *p) {
    return chain_rule_of((int)p->arithmetic, (int)p->views[IN_Q].dtype);
}

/* A thread for each query. */
KERNEL(find_query_terms, gradient_arguments) {
    const gradient_call c = GRADIENT_CALL;
    FIXED gradient_arguments *p = c.p;
    const int64_t row = BLOCK * SB_GPU_THREADS + THREAD;
    if (row >= p->rows)
        return;
    const chain_rule rule = rule_of(p);
    const query_head of = find_head(p, quotient(row, p->queries));
    const int64_t query = row - of.number * p->queries, g_at = row_start(p, IN_GRAD, of, query),
                  g_stride = p->views[IN_GRAD].column, o_at = row * p->value_width;
    GLOBAL const char *g = c.buffers[IN_GRAD], *o = IN_WORKSPACE_AT(char, &c, result_at);

    bool has_gradient = false;
    for (int64_t column = 0; column < p->value_width && !has_gradient; column++)
        has_gradient = load(g, rule.dtype, g_at + column * g_stride) != 0;
    query_terms terms = {0, 0, 0, true};
    if (has_gradient) {
        const attention_statistics softmax =
            IN_WORKSPACE_AT(attention_statistics, &c, statistics_at)[row];
        terms.top = softmax.top;
        terms.delta = chain_in_memory(rule, g, g_at, g_stride, o, o_at, 1, p->value_width, 0);
        terms.is_idle = !sees_a_key(softmax, load(o, rule.dtype, o_at));
    }
    IN_WORKSPACE_AT(query_terms, &c, terms_at)[of.number * p->query_pitch + query] = terms;
}

SB_INLINE float chain_rows(const gradient_call *c, query_head of, int of_queries, int64_t query,
                           int of_keys, int64_t key, int64_t width) {
    FIXED gradient_arguments *p = c->p;
    return chain_in_memory(rule_of(p), c->buffers[of_queries], row_start(p, of_queries, of, query),
                           p->views[of_queries].column, c->buffers[of_keys],
                           row_start(p, of_keys, of, key), p->views[of_keys].column, width, 0);
}

/* Among a query's keys, those that the mask hides have no number. Among a key's queries, the idle
 * ones are marked so, but lose their numbers only while no other has come before. */
SB_INLINE chained_pair find_pair(const gradient_call *c, query_head of, int64_t query, int64_t key,
                                 bool of_keys) {
    FIXED gradient_arguments *p = c->p;
    const int dtype = (int)p->views[IN_Q].dtype;
    const query_terms terms =
        IN_WORKSPACE_AT(query_terms, c, terms_at)[of.number * p->query_pitch + query];
    float bias;
    const bool shows = mask_shows(p, c->buffers[IN_MASK], of, query, key, &bias);
    chained_pair made = {0, 0,
                         terms.is_idle || !(shows || of_keys) ? PAIR_UNNUMBERED : PAIR_HIDDEN};
    if (terms.is_idle || !shows || key < first_key_of(p, query) || key >= end_key_of(p, query))
        return made;

    const float total =
        IN_WORKSPACE_AT(attention_statistics, c, statistics_at)[of.number * p->queries + query]
            .total;
    const capped_score capped =
        cap_score(chain_rows(c, of, IN_Q, query, IN_K, key, p->width) * scale_in_base_2(c->scale),
                  scale_in_base_2(c->softcap));
    const float t = capped.score + bias_in_base_2(bias);
    const float u = chain_rows(c, of, IN_GRAD, query, IN_V, key, p->value_width);
    const float probability = rounded_to(dtype, softmax_weight(dtype, t - terms.top)) * (1 / total);
    made.p = rounded_to(dtype, probability);
    made.d = rounded_to(dtype, probability * (u - terms.delta) * capped.slope);
    made.kind = PAIR_VISIBLE;
    return made;
}

/* The chain of the pairs' d, or p, with one column of an input. It stops at a NaN, which stays. */
SB_RARE float chain_pairs(chain_rule rule, GLOBAL const chained_pair *pairs, int64_t count,
                          bool of_keys, bool of_d, GLOBAL const char *input, int64_t at,
                          int64_t stride) {
    float sum = 0;
    bool has_started = false;
    for (int64_t i = 0; i < count && !is_nan(sum);) {
        float a[CHAIN_TERMS], b[CHAIN_TERMS];
        bool has_terms = false;
        for (int k = 0; k < CHAIN_TERMS; k++, i++) {
            while (i < count && pairs[i].kind == PAIR_UNNUMBERED && !(of_keys && has_started))
                i++;
            const bool is_visible = i < count && pairs[i].kind == PAIR_VISIBLE;
            a[k] = !is_visible ? 0 : of_d ? pairs[i].d : pairs[i].p;
            b[k] = is_visible ? load(input, rule.dtype, at + i * stride) : 0;
            has_terms |= is_visible;
            has_started = true;
        }
        if (has_terms)
            sum = chain_values(rule, a, b, sum);
    }
    return sum;
}

/* The value that an output of this dtype would hold, as a sum of that one term gives it. */
SB_INLINE float as_share(int dtype, float x) {
    return (dtype == GPU_BF16 || dtype == GPU_F16 ? rounded_to(dtype, x) : x) + 0;
}

SB_INLINE void write_column(const gradient_call *c, query_head of, int64_t token, int64_t count,
                            bool of_keys, int input, int output, int64_t column) {
    FIXED gradient_arguments *p = c->p;
    FIXED gradient_view *in = &p->views[input], *out = &p->views[output];
    const bool of_d = input != IN_GRAD;
    const float sum =
        chain_pairs(rule_of(p), (GLOBAL const chained_pair *)c->strip, count, of_keys, of_d,
                    c->buffers[input], row_start(p, input, of, 0) + column * in->column, in->row);
    const float scaled = of_d ? sum * (float)c->scale : sum;
    store(c->buffers[output], (int)out->dtype,
          row_start(p, output, of, token) + column * out->column,
          of_keys ? as_share((int)out->dtype, scaled) : scaled);
}

SB_INLINE float sink_term(const gradient_call *c, query_head of, int64_t query) {
    FIXED gradient_arguments *p = c->p;
    const int dtype = (int)p->views[IN_Q].dtype;
    const query_terms terms =
        IN_WORKSPACE_AT(query_terms, c, terms_at)[of.number * p->query_pitch + query];
    if (terms.is_idle)
        return 0;
    const float total =
        IN_WORKSPACE_AT(attention_statistics, c, statistics_at)[of.number * p->queries + query]
            .total;
    const float sink = bias_in_base_2(load_sink(c->buffers[IN_WORKSPACE], &p->sinks, of.head));
    return 0 -
           rounded_to(dtype, softmax_weight(dtype, sink - terms.top)) * (1 / total) * terms.delta;
}

/* Only CUDA has tensor-core kernels to follow, and PoCL is slow to build what this adds. */
#ifdef __CUDACC__
SB_INLINE bool holds_nan(const gradient_call *c, int output, query_head of, int64_t token,
                         int64_t width) {
    bool found = false;
    EACH_SHARED_OUT(column, width)
    found |= is_nan(load(c->buffers[output], (int)c->p->views[output].dtype,
                         row_start(c->p, output, of, token) + column));
    return ptx::sync_block_or(found);
}
#endif

SB_INLINE void differentiate_row(const gradient_call *c, int64_t row, bool of_keys) {
    FIXED gradient_arguments *p = c->p;
    const int64_t tokens = of_keys ? p->keys : p->queries;
    const query_head of = find_head(p, quotient(row, tokens));
    const int64_t token = row - of.number * tokens;
    const int64_t count = of_keys ? p->queries : end_key_of(p, token);
#ifdef __CUDACC__
    if (p->only_nan_rows && !holds_nan(c, FIRST_OUTPUT, of, token, p->width) &&
        !(of_keys && holds_nan(c, SECOND_OUTPUT, of, token, p->value_width)))
        return;
#endif
    if (!of_keys && p->sinks.are_given && THREAD == 0)
        store_sink_term(c, of, token, sink_term(c, of, token));
    BARRIER();
    EACH_SHARED_OUT(i, count)
    ((GLOBAL chained_pair *)c->strip)[i] =
        find_pair(c, of, of_keys ? i : token, of_keys ? token : i, of_keys);
    BARRIER();
    EACH_SHARED_OUT(i, p->width + (of_keys ? p->value_width : 0)) {
        if (i < p->width)
            write_column(c, of, token, count, of_keys, of_keys ? IN_Q : IN_K, FIRST_OUTPUT, i);
        else
            write_column(c, of, token, count, of_keys, IN_GRAD, SECOND_OUTPUT, i - p->width);
    }
}

#ifdef __CUDACC__
#define RETURN_IF_ALL_IS_DONE(c)                                                                   \
    if ((c)->p->only_nan_rows && !*IN_WORKSPACE_AT(int32_t, c, nan_flag_at))                       \
    return
#else
#define RETURN_IF_ALL_IS_DONE(c)
#endif

#define ROWS_KERNEL(name, of_keys)                                                                 \
    KERNEL(name, gradient_arguments) {                                                             \
        const gradient_call c = GRADIENT_CALL;                                                     \
        RETURN_IF_ALL_IS_DONE(&c);                                                                 \
        EACH_OWN_ROW(turn) differentiate_row(&c, OWN_ROW(turn), of_keys);                          \
    }

ROWS_KERNEL(chains_of_queries, false)
ROWS_KERNEL(chains_of_keys, true)

/* Four columns of one key. The tree takes four heads at a time, so that their loads overlap. */
SB_INLINE void sum_quad(const gradient_call *c, int input, int output, int64_t row, int64_t column,
                        int64_t width) {
    FIXED gradient_arguments *p = c->p;
    FIXED gradient_view *in = &p->views[input], *out = &p->views[output];
    const int64_t number = quotient(row, p->keys), key = row - number * p->keys;
    const int64_t batch = quotient(number, p->kv_heads), kv_head = number - batch * p->kv_heads;
    const int64_t at = number * p->group * in->head + key * in->row + column;
    float stacks[4][TREE_LEVELS];
    quad total = splat(0);
    for (int64_t first = 0; first < p->group; first += 4) {
        quad shares[4];
        EACH_OF_FOUR(h)
        shares[h] = load_quad(c->buffers[input], (int)in->dtype, at + (first + h) * in->head, 1,
                              first + h < p->group ? width - column : 0, 0);
        EACH_OF_FOUR(i) {
            const quad terms = {
                {shares[0].at[i], shares[1].at[i], shares[2].at[i], shares[3].at[i]}};
            total.at[i] = carry(GPU_SUM, stacks[i], first / 4, first + 4 >= p->group,
                                join_quad(GPU_SUM, terms));
        }
    }
    store_quad(c->buffers[output], (int)out->dtype,
               batch * out->batch + kv_head * out->head + key * out->row + column * out->column,
               out->column, width - column, total);
}

/* Sums the shares of a group's heads, which stand in the places of k and v. No share is -0, so no
 * sum is. */
KERNEL(sum_over_group, gradient_arguments) {
    const gradient_call c = GRADIENT_CALL;
    FIXED gradient_arguments *p = c.p;
    const int64_t quads = (most(p->width, p->value_width) + 3) / 4;
    const int64_t item = BLOCK * SB_GPU_THREADS + THREAD, row = quotient(item, quads);
    const int64_t column = 4 * (item - row * quads);
    if (row < p->rows) {
        sum_quad(&c, IN_K, FIRST_OUTPUT, row, column, p->width);
        sum_quad(&c, IN_V, SECOND_OUTPUT, row, column, p->value_width);
    }
}

#endif
