#include "ops/attention/chain_plan.h"
#include "simd/simd.h"

#ifndef SB_IN_F32
const sb_chain_attention_kernel SB_KERNEL(sb_chain_attention_kernels) = {0};
#else
#include "base/parallel.h"
#include "ops/attention/online_softmax.h"
#include "simd/elementary/exp.h"

void SB_KERNEL(sb_load_queries)(const chain_worker *worker, const sb_query_tile *tile) {
    token_list queries;
    SB_KERNEL(sb_list_rows)(&queries, tile, &tile->call->views[SB_Q], tile->data[SB_Q]);
    SB_KERNEL(sb_load_tokens)(worker, worker->queries, &queries);
}

/* Of biases, or of a sink. */
SB_INLINE vec in_base_2(vec x) {
    const vec product = x * vec_splat(SB_LOG2_E_F32), least = vec_splat(SB_LEAST_BIAS);
    return vec_select(is_less(product, least), least, product);
}

static void cap_scores(const chain_worker *worker, int row) {
    const vec cap = vec_splat(worker->softcap2);
    for (int at = row * SB_KEY_BLOCK; at < (row + 1) * SB_KEY_BLOCK; at += LANES) {
        const vec h = vec_tanh(vec_load(worker->weights.values + at) / cap);
        vec_store(worker->weights.values + at, h * cap);
        if (worker->slopes)
            vec_store(worker->slopes + at, vec_splat(1) - h * h);
    }
}

static void add_biases(float *scores, const sb_query_tile *tile, int row,
                       const sb_key_block *block) {
    const sb_tensor *view = &tile->call->views[SB_MASK];
    const char *mask = sb_row_start(tile, SB_MASK, row);
    const int64_t stride = sb_last_strides(view)[2], *positions = block->positions;
    const bool adjacent =
        stride == 1 && positions[block->count - 1] - positions[0] == block->count - 1;
    float biases[SB_KEY_BLOCK] = {0};
    if (adjacent)
        SB_KERNEL(sb_widen)
    (biases, sb_offset(mask, view->dtype, positions[0]), view->dtype, block->count);
    for (int key = 0; !adjacent && key < block->count; key++)
        biases[key] =
            real_load_as(sb_offset(mask, view->dtype, positions[key] * stride), view->dtype);
    for (int key = 0; key < SB_KEY_BLOCK; key += LANES)
        vec_store(scores + key, vec_load(scores + key) + in_base_2(vec_load(biases + key)));
}

void SB_KERNEL(sb_score_block)(const chain_worker *worker, const sb_query_tile *tile,
                               const sb_key_block *block) {
    const bool biased = tile->data[SB_MASK] && tile->call->views[SB_MASK].dtype != SB_BOOL;
    token_list keys;
    SB_KERNEL(sb_list_keys)(&keys, tile, SB_K, block);
    SB_KERNEL(sb_dot_tokens)
    (worker, worker->queries, block->rows, block->seen, &keys, worker->weights.values);
    for (uint64_t rows = block->rows; rows; rows &= rows - 1) {
        const int row = sb_first_member(rows);
        float *scores = worker->weights.values + row * SB_KEY_BLOCK;
        scale_row(scores, SB_KEY_BLOCK, worker->scale2, SB_F32);
        if (worker->softcap2 != 0)
            cap_scores(worker, row);
        if (biased)
            add_biases(scores, tile, row, block);
        fill_unseen(scores, block->seen[row], -INFINITY);
    }
}

/* The ceiling of the largest of a block's scores. Any NaN wins. */
static float top_of(const float *scores) {
    vec largest = vec_load(scores);
    for (int key = LANES; key < SB_KEY_BLOCK; key += LANES)
        largest = vec_maximum(largest, vec_load(scores + key));
    for (int level = 0; level < LANE_LEVELS; level++)
        largest =
            vec_maximum(vec_evens(level, largest, largest), vec_odds(level, largest, largest));
    return vec_first_lane(vec_ceil(largest));
}

static float fade(float x) {
    if (x < SB_LEAST_F32_EXPONENT)
        return 0;
    return sb_bits_float((uint32_t)((int)x + FLT_MAX_EXP - 1) << (FLT_MANT_DIG - 1));
}

/* Raises a row's top to at least `wanted`, and rescales its sums. Returns false, having done
 * nothing, if that is NaN or +inf. */
SB_INLINE bool raise_top(const chain_worker *worker, int row, float *top, float wanted) {
    const sb_chain_attention *plan = worker->plan;
    if (!(wanted < INFINITY))
        return false;
    if (wanted > *top) {
        scale_row(worker->sums + row * plan->pitch, plan->call.value_depth + 1, fade(*top - wanted),
                  SB_F32);
        *top = wanted;
    }
    return true;
}

/* Adds the weight of a row's sink to its total. Returns false if the sink is NaN or +inf. */
static bool add_sink(const chain_worker *worker, const sb_query_tile *tile, int row,
                     softmax_state *state) {
    const vec sink = in_base_2(
        vec_splat(real_load_as(sb_sink_start(tile, row), tile->call->views[SB_SINKS].dtype)));
    state->sink_weights[row] = NAN;
    if (!raise_top(worker, row, &state->tops[row], vec_first_lane(vec_ceil(sink))))
        return false;
    state->sink_weights[row] =
        vec_first_lane(vec_rounded_weight(sink - vec_splat(state->tops[row]), worker->dtype));
    worker->sums[row * worker->plan->pitch + tile->call->value_depth] += state->sink_weights[row];
    return true;
}

/* Raises a row's top, and turns its scores into weights. Returns false, having done nothing, if a
 * score is NaN or +inf. */
static bool weigh_row(const chain_worker *worker, int row, float *top) {
    float *scores = worker->weights.values + row * SB_KEY_BLOCK;
    if (!raise_top(worker, row, top, top_of(scores)))
        return false;
    const vec tops = vec_splat(*top);
    for (int key = 0; key < SB_KEY_BLOCK; key += LANES)
        vec_store(scores + key, vec_rounded_weight(vec_load(scores + key) - tops, worker->dtype));
    return true;
}

void SB_KERNEL(sb_online_softmax)(const chain_worker *worker, const sb_query_tile *tile,
                                  uint64_t rows, softmax_state *state) {
    const int64_t pitch = worker->plan->pitch, width = tile->call->value_depth;
    sb_key_walk walk;
    sb_start_key_walk(&walk, tile, rows);
    state->rows = walk.waiting;
    for (int row = 0; row < SB_ROW_BLOCK; row++)
        state->tops[row] = -FLT_MAX;
    memset(worker->sums, 0, (size_t)(sb_tile_rows(tile) * pitch) * sizeof(float));
    SB_KERNEL(sb_load_queries)(worker, tile);

    uint64_t not_a_number = 0;
    for (sb_key_block block; sb_next_key_block(&walk, &block);) {
        SB_KERNEL(sb_score_block)(worker, tile, &block);
        for (uint64_t left = block.rows; left; left &= left - 1) {
            const int row = sb_first_member(left);
            not_a_number |= (uint64_t)!weigh_row(worker, row, &state->tops[row]) << row;
        }
        token_list values;
        SB_KERNEL(sb_list_keys)(&values, tile, SB_V, &block);
        const weighted_sum sum = {.weights = worker->weights,
                                  .rows = block.rows & ~not_a_number,
                                  .seen = block.seen,
                                  .tokens = &values,
                                  .with_total = true,
                                  .sums = worker->sums};
        SB_KERNEL(sb_add_tokens)(worker, &sum);
    }

    for (uint64_t left = state->rows; left; left &= left - 1) {
        const int row = sb_first_member(left);
        float *sums = worker->sums + row * pitch;
        if (tile->data[SB_SINKS])
            not_a_number |= (uint64_t)!add_sink(worker, tile, row, state) << row;
        state->reciprocals[row] = not_a_number >> row & 1 ? NAN : 1 / sums[width];
        scale_row(sums, width, state->reciprocals[row], SB_F32);
    }
}

typedef struct job {
    const sb_chain_attention *plan;
    const sb_launch *launch;
} job;

static void attend_tile(const void *context, int64_t task, int worker_number) {
    const job *with = context;
    const sb_chain_attention *plan = with->plan;
    const sb_launch *launch = with->launch;
    const chain_worker worker =
        SB_KERNEL(sb_chain_worker)(plan, launch->workspace, worker_number, launch->scalars);
    sb_query_tile rest = sb_open_tile(&plan->call, plan->shape, launch->data, task);
    while (rest.queries) {
        const sb_query_tile tile = sb_take_sequence(&rest);
        softmax_state state;
        SB_KERNEL(sb_online_softmax)(&worker, &tile, sb_first_bits(sb_tile_rows(&tile)), &state);
        token_list results;
        SB_KERNEL(sb_list_rows)
        (&results, &tile, &plan->call.views[SB_ATTENDED], tile.data[SB_ATTENDED]);
        SB_KERNEL(sb_store_tokens)(&worker, &results, worker.sums);
    }
}

static void run(const sb_chain_attention *plan, const sb_launch *launch) {
    sb_parallel((int)sb_min(plan->workers, launch->threads), plan->tiles, attend_tile,
                &(job){plan, launch});
}

const sb_chain_attention_kernel SB_KERNEL(sb_chain_attention_kernels) = {run};
#endif
