/* Decoding a few long sequences, on more blocks than there are tiles. Splitting the keys would
 * split the chains, so it takes two kernels. The first finds all the dot products with the keys at
 * once. The second gives each block 16 columns of the values, whose chains run over every key. */
#include "gpu/cuda_kernel.cuh"
#include "ops/attention/decode.cuh"

/* The workspace holds [tile, block of keys, head, key]. */
SB_INLINE float *dots_of(const tile_call &c, int block) {
    const int64_t blocks_of_tile = (c.a.keys + SB_KEY_BLOCK - 1) / SB_KEY_BLOCK;
    return (float *)(c.workspace + c.a.scores_place) +
           (blockIdx.x * blocks_of_tile + block) * c.a.heads_of_tile * SB_KEY_BLOCK;
}

/* The grid's y runs across the blocks of keys. */
template <int DTYPE, int HEAD_WIDTH> SB_INLINE void find_dots(const tile_call &c) {
    const decode_tile tile = find_tile(c, blockIdx.x);
    if (!tile.is_decoded())
        return;
    const shared_tile<SB_KEY_BLOCK, HEAD_WIDTH> keys{shared_address(shared_memory())};
    const decode_queries<DTYPE, HEAD_WIDTH> queries(c, tile);
    ROLLED
    for (int block = blockIdx.y; block < tile.blocks.count; block += gridDim.y) {
        copy_block(keys, rows_of(c, false, tile.of, tile.kv_head),
                   tile.locate(c, block, own_key_in_block()), tile.keys.span,
                   tile.blocks.start(block));
        commit_copies();
        wait_copies<0>();
        sync_warp(); /* a warp multiplies only the keys that it copied */
        queries.multiply(keys).write(dots_of(c, block), SB_KEY_BLOCK, tile.heads);
        sync_warp();
    }
}

/* ---- The values. In each round, eight warps find the weights of a block of keys each, while one
 * more runs the chains over the blocks of the round before. ---- */

enum {
    VALUE_PITCH = 2 * SPLIT_COLUMNS,
    VALUE_ROUNDS = 4, /* one in use, the next, and two on their way */
    WEIGHING_BARRIER = 1,
    ROUND_BARRIER
};

struct weighed_block {
    uint4 weights[2][WARP];
    float fades[DECODE_HEADS], tops[DECODE_HEADS];
};

struct split_memory {
    char values[VALUE_ROUNDS][SPLIT_WARPS][SB_KEY_BLOCK * VALUE_PITCH];
    weighed_block blocks[2][SPLIT_WARPS];
    float largest[SPLIT_WARPS][DECODE_HEADS];

    /* Every other four keys swap their two pieces, which spreads ldmatrix over all the banks. */
    SB_METHOD uint32_t piece(int round, int block, unsigned key, unsigned half) const {
        return shared_address(values[round % VALUE_ROUNDS][block]) + key * VALUE_PITCH +
               (half ^ key / 4 % 2) * 16;
    }
};
static_assert(sizeof(split_memory) <= SPLIT_SHARED_BYTES);

/* A block past the last one has values and weights of zero, and changes nothing. */
template <int DTYPE>
SB_INLINE void weigh_rounds(const tile_call &c, const decode_tile &tile, split_memory &memory,
                            int warp, int rounds) {
    const key_rows v = rows_of(c, true, tile.of, tile.kv_head);
    const int half = own_lane() % 2, column = blockIdx.y * SPLIT_COLUMNS + half * PIECE;
    const auto fetch_values = [&](int round) {
        const int block = round * SPLIT_WARPS + warp;
        key_place places[STEPS_OF_BLOCK];
        SB_UNROLL
        for (int step = 0; step < STEPS_OF_BLOCK; step++)
            places[step] = tile.locate(c, block, step * MMA_DEPTH + own_lane() / 2);
        SB_UNROLL
        for (int step = 0; step < STEPS_OF_BLOCK; step++) {
            const int row = step * MMA_DEPTH + own_lane() / 2, key = tile.blocks.start(block) + row;
            const bool is_real =
                key >= tile.keys.span.first && key < tile.keys.span.end && column < v.columns;
            copy_async(memory.piece(round, warp, row, half), v.at(places[step]) + column,
                       is_real ? 16 : 0);
        }
        commit_copies();
    };
    float next_dots[16];
    const auto fetch_dots = [&](int round) {
        const int block = round * SPLIT_WARPS + warp;
        read_dots(next_dots, dots_of(c, block), SB_KEY_BLOCK,
                  block < tile.blocks.count ? tile.heads : 0);
    };

    fetch_dots(0);
    for (int round = 0; round < VALUE_ROUNDS - 2; round++)
        fetch_values(round);
    online_softmax<1> softmax = start_softmax(c, tile);
    float top_of_round = ATTENTION_LOWEST_TOP;
    ROLLED
    for (int round = 0; round < rounds; round++) {
        const int first_key = tile.blocks.start(round * SPLIT_WARPS + warp);
        float scores[16], largest[1];
        SB_UNROLL
        for (int i = 0; i < 16; i++)
            scores[i] = next_dots[i];
        softmax.score(scores, first_key, largest);
        if (own_lane() % 4 == 0)
            memory.largest[warp][factor_head()] = largest[0];
        fetch_dots(round + 1);
        fetch_values(round + VALUE_ROUNDS - 2);
        sync_threads(WEIGHING_BARRIER, SPLIT_WARPS * WARP);

        SB_UNROLL
        for (int other = 0; other < SPLIT_WARPS; other++) {
            softmax.top[0] = other == warp ? top_of_round : softmax.top[0];
            top_of_round = maximum(top_of_round, memory.largest[other][factor_head()]);
        }
        softmax.raise_top(0, largest[0]);
        softmax.weigh<DTYPE>(scores, first_key);
        uint32_t pairs[8];
        round_weights<DTYPE>(pairs, scores);
        weighed_block &weighed = memory.blocks[round % 2][warp];
        weighed.weights[0][own_lane()] = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
        weighed.weights[1][own_lane()] = make_uint4(pairs[4], pairs[5], pairs[6], pairs[7]);
        if (own_lane() % 4 == 0) {
            weighed.fades[factor_head()] = softmax_fade(softmax.drop[0]);
            weighed.tops[factor_head()] = softmax.top[0];
        }
        wait_copies<VALUE_ROUNDS - 2>();
        sync_threads(ROUND_BARRIER, SPLIT_THREADS);
    }
    wait_copies<0>();
}

template <int DTYPE>
SB_INLINE void sum_rounds(const tile_call &c, const decode_tile &tile, const split_memory &memory,
                          int rounds) {
    decode_sums<DTYPE, SPLIT_COLUMNS> sums;
    float2 tops = make_float2(ATTENTION_LOWEST_TOP, ATTENTION_LOWEST_TOP);
    ROLLED
    for (int round = 0; round < rounds; round++) {
        sync_threads(ROUND_BARRIER, SPLIT_THREADS);
        SB_UNROLL
        for (int block = 0; block < SPLIT_WARPS; block++) {
            const weighed_block &weighed = memory.blocks[round % 2][block];
            const uint4 low = weighed.weights[0][own_lane()], high = weighed.weights[1][own_lane()];
            const uint32_t pairs[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
            tops = *(const float2 *)&weighed.tops[sum_head()];
            sums.rescale(*(const float2 *)&weighed.fades[sum_head()]);
            sums.add_block(pairs, [&](uint32_t *left, int, int step) {
                const unsigned key = own_lane() / 16 * 8 + own_lane() % 8;
                load_matrices_transposed(left, memory.piece(round, block, key, own_lane() / 8 % 2) +
                                                   step * MMA_DEPTH * VALUE_PITCH);
            });
        }
    }
    sums.finish(c, tile, blockIdx.y * SPLIT_COLUMNS, tops);
}

/* The grid's y runs across the columns. */
template <int DTYPE> SB_INLINE void sum_values(const tile_call &c) {
    const decode_tile tile = find_tile(c, blockIdx.x);
    if (!tile.is_decoded())
        return;
    split_memory &memory = *(split_memory *)shared_memory();
    const int warp = own_warp(), rounds = (tile.blocks.count + SPLIT_WARPS - 1) / SPLIT_WARPS;
    if (warp == SPLIT_WARPS)
        sum_rounds<DTYPE>(c, tile, memory, rounds);
    else if (rounds)
        weigh_rounds<DTYPE>(c, tile, memory, warp, rounds);
}

#define DOTS_KERNEL(name, dtype, suffix, width)                                                    \
    CUDA_KERNEL(name##_##suffix##_##width, tile_arguments, TILE_THREADS, width <= 128 ? 8 : 4) {   \
        find_dots<dtype, width>(TILE_CALL);                                                        \
    }
EACH_TILE_KERNEL(DOTS_KERNEL, split_scores)

CUDA_KERNEL(split_values_bf16, tile_arguments, SPLIT_THREADS, 2) {
    sum_values<GPU_BF16>(TILE_CALL);
}
CUDA_KERNEL(split_values_f16, tile_arguments, SPLIT_THREADS, 2) { sum_values<GPU_F16>(TILE_CALL); }
