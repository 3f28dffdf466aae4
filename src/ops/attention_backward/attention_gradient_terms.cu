/* Prepares each query for the tensor-core kernels of attention's gradients: its terms, its reach,
 * and a summary of each 64 queries. A warp takes 16 queries, whose deltas are the diagonal of one
 * product of `grad` with the forward result. */
#include "gpu/kernels/tiles.cuh"
#include "ops/attention_backward/gpu_operands.h"

struct two_deltas {
    float delta[2];
    bool has_gradient[2];
};

/* Of the queries `query` and `query + 8`, in all four lanes that share them. Zeros stand in for
 * queries and columns past the last. */
template <int DTYPE>
SB_INLINE two_deltas find_deltas(const gradient_arguments &p, const uint16_t *grad,
                                 const uint16_t *result, int query) {
    const int width = (int)p.value_width, lane = own_lane();
    float products[2][4] = {};
    uint32_t bits[2] = {};
    for (int panel = 0; panel < width; panel += BOX_COLUMNS) {
        uint32_t g[4][4], o[4][4];
        SB_UNROLL
        for (int i = 0; i < 16; i++) {
            const int row = query + i % 2 * 8, column = panel + i / 2 * PIECE + lane % 4 * 2;
            const uint16_t *of_g = grad + row * p.views[IN_GRAD].row + column,
                           *of_o = result + (int64_t)row * width + column;
            const bool exists = row < p.queries && column < width;
            g[i / 4][i % 4] = exists ? __ldg((const uint32_t *)of_g) : 0;
            o[i / 4][i % 2 * 2 + i / 2 % 2] = exists ? __ldg((const uint32_t *)of_o) : 0;
            bits[i % 2] |= g[i / 4][i % 4];
        }
        SB_UNROLL
        for (int step = 0; step < 4; step++) {
            mma<DTYPE>(products[0], g[step], o[step]);
            mma<DTYPE>(products[1], g[step], o[step] + 2);
        }
    }
    const int row = lane / 4, diagonal_lane = 4 * row + row / 2;
    two_deltas found;
    SB_UNROLL
    for (int half = 0; half < 2; half++) {
        const float own = row % 2 ? products[half][2 * half + 1] : products[half][2 * half];
        found.delta[half] = shuffle(own, diagonal_lane);
        found.has_gradient[half] = lanes_where((bits[half] & 0x7fff7fff) != 0) >> 4 * row & 15;
    }
    return found;
}

SB_INLINE attention_run run_of(const gradient_arguments &p, const char *workspace, query_head of,
                               int query) {
    if (!p.has_mask)
        return {0, (int)p.keys};
    const int64_t at = of.batch * p.runs.batch + of.head * p.runs.head + query * p.runs.query;
    return ((const attention_run *)(workspace + p.runs.offset))[at];
}

SB_INLINE query_summary joined(query_summary a, query_summary b) {
    return {min(a.first_query, b.first_query), max(a.end_query, b.end_query),
            min(a.first_key, b.first_key), max(a.end_key, b.end_key)};
}

/* Each lane gives the summary of its own query. */
SB_INLINE void summarize(query_summary own, query_summary *of_block) {
    query_summary *of_warps = (query_summary *)shared_memory();
    const query_summary of_warp = {warp_min(own.first_query), warp_max(own.end_query),
                                   warp_min(own.first_key), warp_max(own.end_key)};
    if (own_lane() == 0)
        of_warps[threadIdx.x / WARP] = of_warp;
    sync_block();
    if (threadIdx.x == 0)
        *of_block = joined(joined(of_warps[0], of_warps[1]), joined(of_warps[2], of_warps[3]));
}

template <int DTYPE>
SB_INLINE void prepare_queries(const gradient_arguments &p, int64_t block, const char *grad,
                               char *workspace) {
    const int64_t summaries = p.query_pitch / SUMMARY_QUERIES;
    const query_head of = find_head(&p, quotient(block, summaries));
    const int upper_query = (int)(block - of.number * summaries) * SUMMARY_QUERIES +
                            threadIdx.x / WARP * WARP_ROWS + own_lane() / 4;
    const uint16_t *result =
        (const uint16_t *)(workspace + p.result_at) + of.number * p.queries * p.value_width;
    const two_deltas deltas = find_deltas<DTYPE>(
        p, (const uint16_t *)grad + row_start(&p, IN_GRAD, of, 0), result, upper_query);

    /* From here on, a lane has one of its two queries. */
    const bool is_lower = own_lane() % 2;
    const int query = upper_query + 8 * is_lower;
    query_terms terms = {0, 0, 0, true};
    query_reach reach = {};
    query_summary summary = {INT32_MAX, 0, INT32_MAX, 0};
    if (is_lower ? deltas.has_gradient[1] : deltas.has_gradient[0]) {
        const attention_statistics softmax =
            ((const attention_statistics *)(workspace +
                                            p.statistics_at))[of.number * p.queries + query];
        const attention_run run = run_of(p, workspace, of, query);
        if (sees_a_key(softmax, unpack_low<DTYPE>(result[query * p.value_width]))) {
            const bool is_regular = run.first != ATTENTION_IRREGULAR;
            const int origin = is_regular ? run.first : 0;
            terms = {softmax.top, is_regular ? 1 / softmax.total : NAN,
                     is_lower ? deltas.delta[1] : deltas.delta[0], false};
            reach.first = (int)most(first_key_of(&p, query), origin);
            reach.end = (int)least(end_key_of(&p, query), is_regular ? run.end : p.keys);
            reach.start = reach.first - (reach.first - origin) % MMA_DEPTH;
            summary = {query, query + 1, reach.first, reach.end};
        }
    }
    if (own_lane() % 4 < 2) {
        ((query_terms *)(workspace + p.terms_at))[of.number * p.query_pitch + query] = terms;
        ((query_reach *)(workspace + p.reaches_at))[of.number * p.query_pitch + query] = reach;
    }
    summarize(summary, (query_summary *)(workspace + p.summaries_at) + block);
    if (block == 0 && threadIdx.x == 0)
        *(int32_t *)(workspace + p.nan_flag_at) = 0;
}

CUDA_KERNEL(query_terms_bf16, gradient_arguments, TERMS_THREADS, 4) {
    prepare_queries<GPU_BF16>(*ARGUMENTS, BLOCK, BUFFER(0), BUFFER(7));
}

CUDA_KERNEL(query_terms_f16, gradient_arguments, TERMS_THREADS, 4) {
    prepare_queries<GPU_F16>(*ARGUMENTS, BLOCK, BUFFER(0), BUFFER(7));
}
