/* Attention under a tensor-core arithmetic, without tensor cores: for any layout and any mask.
 *
 * A block takes one query of one head at a time, and keeps its scores in a strip of the workspace.
 * Threads lie across the keys for the scores and the weights, and across the columns for the
 * values. No inner loop holds a barrier, which keeps PoCL's build short. */
#ifdef SB_IN_F32
#include "gpu/kernels/chain.h"
#include "gpu/trees.h"
#include "ops/attention/gpu_mask.h"
#include "ops/attention/gpu_scores.h"
#include "ops/attention/gpu_sequences.h"

#define EACH_SHARED(i, count) for (int64_t i = THREAD; i < (count); i += SB_GPU_THREADS)

/* A query, whose keys are numbered as the contract says, less any whole blocks before the window.
 */
typedef struct query {
    tile t;
    row own;
    chain_rule rule;
    int64_t numbers, skipped;
    GLOBAL float *tops; /* before each block of keys, and after the last */
    GLOBAL float *sums; /* the columns of `out`, and then the total */
} query;

/* `number` counts through [batch, head, query]. */
SB_INLINE query find_query(const call *c, int64_t number) {
    FIXED attention_arguments *p = c->p;
    const int64_t line = quotient(number, p->queries), token = number - line * p->queries;
    const int64_t kv_line = quotient(line, p->group), batch = quotient(kv_line, p->kv_heads);
    query found;
    found.t = read_sequence(c, batch, find_sequence(c, token, 0), kv_line - batch * p->kv_heads);
    found.t.first_row = (token - found.t.first_query) * p->group + line - kv_line * p->group;
    found.own = find_row(p, &found.t, 0);
    found.rule = chain_rule_of((int)p->arithmetic, (int)p->views[AT_Q].dtype);
    found.skipped = p->mask.input < 0 ? found.own.first / SB_KEY_BLOCK * SB_KEY_BLOCK : 0;
    found.numbers = found.own.count ? found.own.first + found.own.count - found.skipped : 0;
    found.tops = c->strips + p->strip;
    found.sums = found.tops + p->strip / SB_KEY_BLOCK + 1;
    return found;
}

SB_INLINE mask_element mask_at(const call *c, const query *of, int64_t key) {
    FIXED attention_arguments *p = c->p;
    return read_mask(c->lists[0], (int)p->mask.dtype, mask_offset(p, &of->t, of->own, key),
                     p->lowest_bias);
}

/* Lists the keys that the mask leaves. Each thread counts those in its share, and then lists them.
 */
SB_INLINE void number_keys(const call *c, query *of, LOCAL int64_t *counts) {
    const bool has_mask = c->p->mask.input >= 0;
    const int64_t share = has_mask ? (of->numbers + SB_GPU_THREADS - 1) / SB_GPU_THREADS : 0;
    const int64_t first = THREAD * share, end = least(first + share, of->numbers);
    int64_t own = 0, before = 0, all = 0;
    for (int64_t key = first; key < end; key++)
        own += !mask_at(c, of, key).hides;
    counts[THREAD] = own;
    BARRIER();
    if (has_mask) {
        for (int thread = 0; thread < SB_GPU_THREADS; thread++) {
            before += thread < THREAD ? counts[thread] : 0;
            all += counts[thread];
        }
        for (int64_t key = first; key < end; key++)
            if (!mask_at(c, of, key).hides)
                c->visible[before++] = key;
        of->numbers = all;
    }
}

/* The key that has a number, or -1 if there is none or the window hides it. */
SB_INLINE int64_t visible_key(const call *c, const query *of, int64_t number) {
    if (number < 0 || number >= of->numbers)
        return -1;
    const int64_t key = c->p->mask.input < 0 ? of->skipped + number : c->visible[number];
    return key < of->own.first ? -1 : key;
}

SB_INLINE float score(const call *c, const query *of, int64_t key) {
    FIXED attention_arguments *p = c->p;
    FIXED attention_view *q = &p->views[AT_Q], *k = &p->views[AT_K];
    const float dot = chain_in_memory(
        of->rule, c->q, row_offset(q, of->t.at.of[AT_Q], &of->t, of->own), q->column, c->k,
        key_offset(c, k, of->t.at.of[AT_K], &of->t, key), k->column, p->depth, 0);
    return cap_score(dot * c->scale, c->softcap).score +
           (p->mask.input < 0 ? 0 : bias_in_base_2(mask_at(c, of, key).bias));
}

/* Turns the strip into the weights e, and returns the last top. */
SB_INLINE float weigh_keys(const call *c, const query *of) {
    const int64_t blocks = (of->numbers + SB_KEY_BLOCK - 1) / SB_KEY_BLOCK;
    EACH_SHARED(i, blocks * SB_KEY_BLOCK) {
        const int64_t key = visible_key(c, of, i);
        c->strips[i] = key < 0 ? LOWEST : score(c, of, key);
    }
    BARRIER();
    EACH_SHARED(block, blocks) {
        float largest = LOWEST;
        for (int i = 0; i < SB_KEY_BLOCK; i++)
            largest = maximum(largest, c->strips[block * SB_KEY_BLOCK + i]);
        of->tops[block + 1] = ceil(largest);
    }
    BARRIER();
    if (THREAD == 0) {
        float top = of->tops[0] = ATTENTION_LOWEST_TOP;
        for (int64_t block = 1; block <= blocks; block++)
            top = of->tops[block] = maximum(top, of->tops[block]);
    }
    BARRIER();
    EACH_SHARED(i, of->numbers) {
        const float below_top = c->strips[i] - of->tops[i / SB_KEY_BLOCK + 1];
        c->strips[i] = rounded_to(of->rule.dtype, softmax_weight(of->rule.dtype, below_top));
    }
    return of->tops[blocks];
}

/* One column of the contract's `out`. The column after the last is the total. */
SB_INLINE float sum_column(const call *c, const query *of, int64_t column) {
    FIXED attention_view *v = &c->p->views[AT_V];
    float sum = 0, weights[CHAIN_TERMS], values[CHAIN_TERMS];
    for (int64_t first = 0; first < of->numbers; first += CHAIN_TERMS) {
        GLOBAL const float *tops = of->tops + first / SB_KEY_BLOCK;
        if (first % SB_KEY_BLOCK == 0)
            sum *= softmax_fade(tops[0] - tops[1]);
        ROLLED
        for (int i = 0; i < CHAIN_TERMS; i++) {
            const int64_t key = visible_key(c, of, first + i);
            weights[i] = key < 0 ? 0 : c->strips[first + i];
            values[i] = key < 0 ? 0 : 1;
            if (key >= 0 && column < c->p->value_depth)
                values[i] =
                    load(c->v, of->rule.dtype,
                         key_offset(c, v, of->t.at.of[AT_V], &of->t, key) + column * v->column);
        }
        sum = chain_values(of->rule, weights, values, sum);
    }
    return sum;
}

/* Joins the query's sink to its softmax, and returns the factor for its sums. */
SB_INLINE float add_sink(const call *c, const query *of, attention_statistics *softmax) {
    const int dtype = of->rule.dtype;
    const float sink = bias_in_base_2(load_sink(c->workspace, &c->p->sinks, of->own.head));
    const float top = maximum(softmax->top, ceil(sink)), fade = softmax_fade(softmax->top - top);
    softmax->total = softmax->total * fade + rounded_to(dtype, softmax_weight(dtype, sink - top));
    softmax->top = top;
    return fade;
}

SB_INLINE void attend(const call *c, GLOBAL char *workspace, LOCAL int64_t *counts,
                      int64_t number) {
    FIXED attention_arguments *p = c->p;
    FIXED attention_view *out = &p->views[AT_OUT];
    query own = find_query(c, number);
    number_keys(c, &own, counts);
    BARRIER();
    const float top = weigh_keys(c, &own), nan = with_one_nan(HIGHEST - HIGHEST);
    const bool sees_any = visible_key(c, &own, own.numbers - 1) >= 0;
    BARRIER();
    EACH_SHARED(column, p->value_depth + 1) own.sums[column] = sum_column(c, &own, column);
    BARRIER();
    attention_statistics ended = {top, own.sums[p->value_depth]};
    const float fade = p->sinks.are_given && sees_any ? add_sink(c, &own, &ended) : 1;
    if (!(ended.top < HIGHEST))
        ended.top = ended.total = nan;
    const int64_t start = row_offset(out, own.t.at.of[AT_OUT], &own.t, own.own);
    EACH_SHARED(column, p->value_depth) {
        store(c->out, (int)out->dtype, start + column * out->column,
              sees_any ? own.sums[column] * fade * (1 / ended.total) : 0);
    }
    if (THREAD == 0 && p->statistics_place >= 0)
        ((GLOBAL attention_statistics *)(workspace + p->statistics_place))[number] = ended;
}

/* A block's workspace is its list of keys, if there is a mask, and then its strip. */
#define READ_CALL(name)                                                                            \
    FIXED attention_arguments *p = ARGUMENTS;                                                      \
    GLOBAL int64_t *list =                                                                         \
        (GLOBAL int64_t *)(BUFFER(7) + p->strips_place + BLOCK * p->block_bytes);                  \
    const double scale =                                                                           \
        values.scalars[0] == values.scalars[0] ? values.scalars[0] : p->usual_scale;               \
    const call name = {CALL_BUFFERS,                                                               \
                       (GLOBAL float *)(list + (p->mask.input < 0 ? 0 : p->strip)),                \
                       list,                                                                       \
                       BUFFER(7),                                                                  \
                       scale_in_base_2(scale),                                                     \
                       scale_in_base_2(values.scalars[1])}

KERNEL_FOR(1, attend_plain, attention_arguments) {
    SHARED int64_t counts[SB_GPU_THREADS];
    READ_CALL(c);
    EACH_ROUND(n, quotient(p->tiles - BLOCK + p->blocks - 1, p->blocks))
    attend(&c, BUFFER(7), counts, BLOCK + n * p->blocks);
}

#ifdef __CUDACC__
/* Computes the queries that a tensor-core kernel has marked. There are usually none. */
KERNEL_FOR(1, attend_marked, attention_arguments) {
    SHARED int64_t counts[SB_GPU_THREADS];
    READ_CALL(c);
    GLOBAL const char *is_marked = BUFFER(7) + p->redo_place;
    int marks = 0;
    for (int64_t i = BLOCK + THREAD * p->blocks; i < p->tiles; i += SB_GPU_THREADS * p->blocks)
        marks |= is_marked[i];
    if (!ptx::sync_block_or(marks))
        return;
    for (int64_t i = BLOCK; i < p->tiles; i += p->blocks)
        if (is_marked[i])
            attend(&c, BUFFER(7), counts, i);
}
#endif

/* Finds the run of each row of a mask. Keys are counted in f32, which is exact below 2^24. */
KERNEL(find_runs, mask_arguments) {
    SHARED real scratch[SB_GPU_THREADS];
    FIXED mask_arguments *p = ARGUMENTS;
    const int group = (int)p->group, lane = THREAD & (group - 1);
    const int64_t row = own_group(BLOCK, group);
    const int keys = row < p->rows.count ? (int)p->keys : 0;
    const int64_t start = offsets_at(&p->rows, row).of[0];
    float first = HIGHEST, end = 0, count = 0;
    for (int key = lane; key < keys; key += group) {
        const mask_element read =
            read_mask(BUFFER(0), (int)p->dtype, start + key * p->stride, p->lowest_bias);
        first = read.hides ? first : fmin(first, (float)key);
        end = read.hides ? end : (float)(key + 1);
        count += read.hides ? 0 : read.bias == 0 ? 1 : HIGHEST;
    }
    first = join_threads(GPU_MIN, scratch, first, 1, group);
    end = join_threads(GPU_MAX, scratch, end, 1, group);
    count = join_threads(GPU_SUM, scratch, count, 1, group);
    const attention_run found = {count == 0             ? 0
                                 : count == end - first ? (int)first
                                                        : ATTENTION_IRREGULAR,
                                 (int)end};
    if (lane == 0 && row < p->rows.count)
        ((GLOBAL attention_run *)BUFFER(1))[row] = found;
}

#endif
