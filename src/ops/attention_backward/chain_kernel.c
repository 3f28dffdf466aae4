/* The two passes of chain_plan.h. The letters are those of docs/numerics.md. */
#include "ops/attention_backward/chain_plan.h"
#include "simd/simd.h"

#ifndef SB_IN_F32
const sb_chain_backward_kernel SB_KERNEL(sb_chain_backward_kernels) = {0};
#else
#include "base/parallel.h"
#include "kernels/tree.h"
#include "ops/attention/online_softmax.h"
#include "ops/attention_backward/attention_backward.h"

typedef struct job {
    const sb_chain_backward *plan;
    const sb_launch *launch;
} job;

typedef struct backward_worker {
    chain_worker forward; /* its weights hold p */
    const sb_chain_backward *plan;
    const sb_launch *launch;
    int64_t batch;
    float scale;
    sb_chain_rows grad;            /* the tile's rows */
    sb_chain_rows score_gradients; /* u, and then d */
} backward_worker;

static backward_worker start_worker(const job *with, int number, int64_t batch) {
    const sb_chain_backward *plan = with->plan;
    const double *scalars = with->launch->scalars;
    chain_worker forward =
        SB_KERNEL(sb_chain_worker)(&plan->forward, with->launch->workspace, number, scalars);
    if (forward.softcap2 != 0)
        forward.slopes = (float *)(forward.scratch + plan->scratch.slopes);
    return (backward_worker){
        .forward = forward,
        .plan = plan,
        .launch = with->launch,
        .batch = batch,
        .scale = (float)sb_attention_scale(&plan->forward.call, scalars[SB_SCALAR_SCALE]),
        .grad = factor_at(forward.scratch + plan->scratch.grad, plan->forward.pitch),
        .score_gradients =
            factor_at(forward.scratch + plan->scratch.score_gradients, SB_KEY_BLOCK)};
}

static sb_query_statistics *statistics_of(const backward_worker *worker, const sb_query_tile *tile,
                                          int64_t row) {
    const sb_attention *call = tile->call;
    const int64_t head = worker->batch * call->heads + tile->first_head + row % tile->heads;
    return (sb_query_statistics *)(worker->launch->workspace + worker->plan->statistics) +
           head * call->queries + tile->first_query + row / tile->heads;
}

/* Of q, or of `grad` as SB_ATTENDED. */
static void list_input_rows(token_list *list, const sb_query_tile *tile, sb_role role) {
    SB_KERNEL(sb_list_rows)(list, tile, &tile->call->views[role], tile->data[role]);
}

/* Writes an output, for the tokens that are the tile's rows. The gradients of q, k and v are
 * numbered as their roles are. */
static void store_gradient(const backward_worker *worker, int output, const sb_query_tile *tile,
                           const float *sums) {
    const sb_tensor *view = &worker->plan->outputs[output];
    if (sb_tensor_count(view) == 0)
        return;
    char *data = worker->launch->data[worker->plan->first_output + output];
    token_list rows;
    SB_KERNEL(sb_list_rows)
    (&rows, tile, view, data + worker->batch * view->strides[0] * sb_element_bytes(view->dtype));
    SB_KERNEL(sb_store_tokens)(&worker->forward, &rows, sums);
}

/* From the loaded rows of q and `grad`, finds [p] and d for each pair that the block has. */
static void differentiate_scores(const backward_worker *worker, const sb_query_tile *tile,
                                 const sb_key_block *block) {
    const chain_worker *forward = &worker->forward;
    const sb_dtype dtype = forward->dtype;
    token_list values;
    SB_KERNEL(sb_score_block)(forward, tile, block);
    SB_KERNEL(sb_list_keys)(&values, tile, SB_V, block);
    SB_KERNEL(sb_dot_tokens)
    (forward, worker->grad, block->rows, block->seen, &values, worker->score_gradients.values);
    for (uint64_t rows = block->rows; rows; rows &= rows - 1) {
        const int row = sb_first_member(rows);
        const sb_query_statistics query = *statistics_of(worker, tile, row);
        float *scores = forward->weights.values + row * SB_KEY_BLOCK,
              *gradients = worker->score_gradients.values + row * SB_KEY_BLOCK;
        for (int key = 0; key < SB_KEY_BLOCK; key += LANES) {
            const vec t = vec_load(scores + key), u = vec_load(gradients + key);
            const vec p =
                vec_rounded_weight(t - vec_splat(query.top), dtype) * vec_splat(query.reciprocal);
            vec_store(scores + key, vec_round_to(p, dtype));
            vec d = p * (u - vec_splat(query.delta));
            if (forward->slopes)
                d *= vec_load(forward->slopes + row * SB_KEY_BLOCK + key);
            vec_store(gradients + key, vec_round_to(d, dtype));
        }
    }
}

static void clear_sums(const backward_worker *worker, float *sums) {
    memset(sums, 0, (size_t)sb_sums_bytes(worker->plan->forward.pitch));
}

/* ---- The first pass, by tiles of queries ---- */

/* Those of the loaded rows of `grad` that are not all zeros. */
static uint64_t rows_with_grad(const backward_worker *worker, const sb_query_tile *tile) {
    uint64_t rows = 0;
    for (int row = 0; row < sb_tile_rows(tile); row++) {
        const float *g = worker->grad.values + row * worker->grad.pitch;
        int64_t column = 0;
        while (column < tile->call->value_depth && g[column] == 0)
            column++;
        rows |= (uint64_t)(column < tile->call->value_depth) << row;
    }
    return rows;
}

/* The results o are in the worker's sums. Each delta lies on the diagonal of g times [o]. */
static void note_statistics(const backward_worker *worker, const sb_query_tile *tile,
                            const softmax_state *softmax) {
    const chain_worker *forward = &worker->forward;
    const int64_t pitch = forward->plan->pitch;
    token_list results = {.data = (char *)forward->sums,
                          .dtype = SB_F32,
                          .width = tile->call->value_depth,
                          .column_stride = 1,
                          .count = (int)sb_tile_rows(tile)};
    uint64_t diagonal[SB_ROW_BLOCK];
    for (int row = 0; row < results.count; row++) {
        scale_row(forward->sums + row * pitch, results.width, 1, forward->dtype);
        results.places[row] = (sb_place){row * pitch, 1};
        diagonal[row] = (uint64_t)1 << row;
    }
    float *dots = worker->score_gradients.values;
    SB_KERNEL(sb_dot_tokens)(forward, worker->grad, softmax->rows, diagonal, &results, dots);
    for (int row = 0; row < results.count; row++)
        *statistics_of(worker, tile, row) =
            softmax->rows >> row & 1
                ? (sb_query_statistics){false, softmax->tops[row], softmax->reciprocals[row],
                                        dots[row * SB_KEY_BLOCK + row]}
                : (sb_query_statistics){.idle = true};
}

static void store_sink_terms(const backward_worker *worker, const sb_query_tile *tile,
                             const softmax_state *softmax) {
    float *terms = worker->forward.sums;
    for (int row = 0; row < sb_tile_rows(tile); row++) {
        const sb_query_statistics query = *statistics_of(worker, tile, row);
        terms[row * worker->plan->forward.pitch] =
            query.idle ? 0 : 0 - softmax->sink_weights[row] * query.reciprocal * query.delta;
    }
    store_gradient(worker, SB_SINK_TERMS - SB_GRADIENT_OF_Q, tile, terms);
}

static void run_query_tile(const void *context, int64_t task, int worker_number) {
    const job *with = context;
    const sb_chain_attention *plan = &with->plan->forward;
    const backward_worker worker =
        start_worker(with, worker_number, task / (plan->tiles / plan->call.batches));
    const chain_worker *forward = &worker.forward;
    sb_query_tile whole = sb_open_tile(&plan->call, plan->shape, with->launch->data, task);
    const sb_query_tile tile = sb_take_sequence(&whole);

    token_list tokens;
    softmax_state softmax;
    list_input_rows(&tokens, &tile, SB_ATTENDED);
    SB_KERNEL(sb_load_tokens)(forward, worker.grad, &tokens);
    SB_KERNEL(sb_online_softmax)(forward, &tile, rows_with_grad(&worker, &tile), &softmax);
    note_statistics(&worker, &tile, &softmax);
    if (tile.data[SB_SINKS])
        store_sink_terms(&worker, &tile, &softmax);

    sb_key_walk walk;
    sb_start_key_walk(&walk, &tile, softmax.rows);
    clear_sums(&worker, forward->sums);
    for (sb_key_block block; sb_next_key_block(&walk, &block);) {
        differentiate_scores(&worker, &tile, &block);
        SB_KERNEL(sb_list_keys)(&tokens, &tile, SB_K, &block);
        const weighted_sum sum = {.weights = worker.score_gradients,
                                  .rows = block.rows,
                                  .seen = block.seen,
                                  .tokens = &tokens,
                                  .sums = forward->sums};
        SB_KERNEL(sb_add_tokens)(forward, &sum);
    }
    for (int row = 0; row < sb_tile_rows(&tile); row++)
        scale_row(forward->sums + row * plan->pitch, plan->call.depth, worker.scale, SB_F32);
    store_gradient(&worker, SB_Q, &tile, forward->sums);
}

/* ---- The second pass, by blocks of keys ---- */

static void transpose_block(float *to, const float *from) {
    for (int row = 0; row < SB_ROW_BLOCK; row += LANES) {
        for (int key = 0; key < SB_KEY_BLOCK; key += LANES) {
            vec square[LANES];
            SB_UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = vec_load(from + (row + i) * SB_KEY_BLOCK + key);
            vec_transpose(square);
            SB_UNROLL
            for (int i = 0; i < LANES; i++)
                vec_store(to + (key + i) * SB_ROW_BLOCK + row, square[i]);
        }
    }
}

/* Sets the rows that see each key, and returns the keys that any row sees. Each round swaps the
 * corners of ever smaller squares of bits. */
static uint64_t transpose_seen(uint64_t *seen_by, const sb_key_block *block) {
    uint64_t keys = 0, low_bits = UINT32_MAX;
    for (int row = 0; row < SB_ROW_BLOCK; row++)
        keys |= seen_by[row] = block->seen[row];
    for (int size = SB_KEY_BLOCK / 2; size; size /= 2, low_bits ^= low_bits << size) {
        for (int row = 0; row < SB_ROW_BLOCK; row++) {
            if (row & size)
                continue;
            const uint64_t differing = (seen_by[row] >> size ^ seen_by[row + size]) & low_bits;
            seen_by[row] ^= differing << size;
            seen_by[row + size] ^= differing;
        }
    }
    return keys;
}

/* One head's chains for a block of keys: a row for each key. */
typedef struct key_sums {
    float *of_keys, *of_values;
} key_sums;

static void clear_key_sums(const backward_worker *worker, key_sums sums) {
    clear_sums(worker, sums.of_keys);
    clear_sums(worker, sums.of_values);
}

/* Continues the chains with up to 64 queries of one head. */
static void add_queries(const backward_worker *worker, const sb_query_tile *tile, int64_t first_key,
                        key_sums sums) {
    const chain_worker *forward = &worker->forward;
    const sb_query_statistics *statistics = statistics_of(worker, tile, 0);
    uint64_t active = 0;
    for (int row = 0; row < tile->queries; row++)
        active |= (uint64_t)!statistics[row].idle << row;
    sb_key_block block;
    sb_key_block_at(&block, tile, active, first_key);
    if (!block.rows)
        return;

    token_list queries, grad;
    list_input_rows(&queries, tile, SB_Q);
    list_input_rows(&grad, tile, SB_ATTENDED);
    SB_KERNEL(sb_load_tokens)(forward, forward->queries, &queries);
    SB_KERNEL(sb_load_tokens)(forward, worker->grad, &grad);
    differentiate_scores(worker, tile, &block);

    uint64_t seen_by[SB_KEY_BLOCK];
    weighted_sum sum = {
        .weights = factor_at(forward->scratch + worker->plan->scratch.transposed, SB_ROW_BLOCK),
        .rows = transpose_seen(seen_by, &block),
        .seen = seen_by};
    transpose_block(sum.weights.values, worker->score_gradients.values);
    sum.tokens = &queries, sum.sums = sums.of_keys;
    SB_KERNEL(sb_add_tokens)(forward, &sum);
    transpose_block(sum.weights.values, forward->weights.values);
    sum.tokens = &grad, sum.sums = sums.of_values;
    SB_KERNEL(sb_add_tokens)(forward, &sum);
}

/* The chains start at the head's first query that is not idle. */
static void add_head(const backward_worker *worker, int64_t head, int64_t first_key,
                     key_sums sums) {
    const sb_attention *call = &worker->plan->forward.call;
    if (call->queries == 0)
        return;
    sb_query_tile whole = sb_open_tile(call, (sb_tile_shape){1, call->queries},
                                       worker->launch->data, worker->batch * call->heads + head);
    sb_query_tile tile = sb_take_sequence(&whole);
    for (const sb_query_statistics *statistics = statistics_of(worker, &tile, 0);
         tile.first_query < call->queries && statistics[tile.first_query].idle;)
        tile.first_query++;
    for (; tile.first_query < call->queries; tile.first_query += SB_ROW_BLOCK) {
        tile.queries = sb_min(call->queries - tile.first_query, SB_ROW_BLOCK);
        if (sb_keys_in_reach(&tile, 0).first >= first_key + SB_KEY_BLOCK)
            break;
        if (sb_keys_in_reach(&tile, tile.queries - 1).end > first_key)
            add_queries(worker, &tile, first_key, sums);
    }
}

/* Rounds one head's gradient of k or v, and joins it to the tree over its group. After the last
 * member, `sums` holds the group's sum. */
static void join_head(const backward_worker *worker, sb_role role, int64_t member, float *sums) {
    const sb_chain_backward *plan = worker->plan;
    const int64_t count = SB_KEY_BLOCK * plan->forward.pitch;
    const bool last = member == sb_head_group(&plan->forward.call) - 1;
    float *stack = (float *)(worker->forward.scratch +
                             (role == SB_K ? plan->scratch.key_stack : plan->scratch.value_stack));
    scale_row(sums, count, role == SB_K ? worker->scale : 1, plan->outputs[role].dtype);
    for (int64_t i = 0; i < count; i += LANES) {
        vec sum = vec_load(sums + i);
        for (uint64_t levels = sb_tree_merges(member, last); levels; levels &= levels - 1)
            sum = vec_load(stack + sb_first_member(levels) * count + i) + sum;
        if (last)
            vec_store(sums + i, sum + vec_zero());
        else
            vec_store(stack + sb_tree_level(member) * count + i, sum);
    }
}

static void run_key_block(const void *context, int64_t task, int worker_number) {
    const job *with = context;
    const sb_attention *call = &with->plan->forward.call;
    const int64_t blocks = sb_divide_up(call->keys, SB_KEY_BLOCK), group = sb_head_group(call);
    const int64_t first_key = task % blocks * SB_KEY_BLOCK,
                  kv_head = task / blocks % call->kv_heads;
    const backward_worker worker =
        start_worker(with, worker_number, task / blocks / call->kv_heads);
    const key_sums sums = {worker.forward.sums,
                           (float *)(worker.forward.scratch + with->plan->scratch.value_sums)};
    for (int64_t member = 0; member < group; member++) {
        clear_key_sums(&worker, sums);
        add_head(&worker, kv_head * group + member, first_key, sums);
        join_head(&worker, SB_K, member, sums.of_keys);
        join_head(&worker, SB_V, member, sums.of_values);
    }
    if (group == 0)
        clear_key_sums(&worker, sums);
    const sb_query_tile keys_as_rows = {.first_query = first_key,
                                        .queries = sb_min(call->keys - first_key, SB_KEY_BLOCK),
                                        .first_head = kv_head,
                                        .heads = 1};
    store_gradient(&worker, SB_K, &keys_as_rows, sums.of_keys);
    store_gradient(&worker, SB_V, &keys_as_rows, sums.of_values);
}

static void run(const sb_chain_backward *plan, const sb_launch *launch) {
    const int workers = (int)sb_min(plan->forward.workers, launch->threads);
    const job with = {plan, launch};
    sb_parallel(workers, plan->forward.tiles, run_query_tile, &with);
    sb_parallel(workers, plan->key_blocks, run_key_block, &with);
}

const sb_chain_backward_kernel SB_KERNEL(sb_chain_backward_kernels) = {run};
#endif
