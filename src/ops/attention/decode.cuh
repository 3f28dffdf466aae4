/* What the decoding kernels share. A tile is one query for up to eight heads of a group, which all
 * see the same keys. Every other key is loaded as zeros, so no hidden value can reach a sum.
 *
 * The products are transposed, since mma.sync takes 16 rows but only 8 columns: keys, and then the
 * columns of v, lie along the rows, and heads along the columns. */
#ifndef SB_OPS_ATTENTION_DECODE_CUH
#define SB_OPS_ATTENTION_DECODE_CUH

#include "ops/attention/softmax.cuh"

enum { STEPS_OF_BLOCK = SB_KEY_BLOCK / MMA_DEPTH };

struct decode_tile {
    sequence of;
    int kv_head, first_head, heads;
    visible_keys keys;
    key_blocks blocks;

    /* The prefill kernel takes the other sequences of a mixed batch. */
    SB_METHOD bool is_decoded() const { return of.written_queries == 1; }

    SB_METHOD key_place locate(const tile_call &c, int block, int key) const {
        return locate_key(c, of, keys.span, blocks.start(block) + key);
    }
};

SB_INLINE decode_tile find_tile(const tile_call &c, unsigned number) {
    const tile_arguments &a = c.a;
    const unsigned line = number / a.tiles_of_group, sequence_number = line / a.kv_heads;
    const int skipped_heads = (number - line * a.tiles_of_group) * a.heads_of_tile;
    decode_tile tile;
    tile.of = read_sequence(c, sequence_number);
    tile.kv_head = line - sequence_number * a.kv_heads;
    tile.first_head = tile.kv_head * a.group + skipped_heads;
    tile.heads = min(a.heads_of_tile, a.group - skipped_heads);
    tile.keys = keys_seen_by(c, tile.of, tile.first_head, 0);
    tile.blocks = blocks_of(tile.keys.span, tile.keys.phase);
    return tile;
}

/* The head whose query and weights a lane holds, and the first of the two whose sums it holds. */
SB_INLINE int factor_head() { return own_lane() / 4; }
SB_INLINE int sum_head() { return own_lane() % 4 * 2; }

/* Each of a block's first four warps finds the dot products of the queries with 16 keys. */
struct warp_dots {
    float at[4];

    SB_INLINE int first_key() { return threadIdx.x / WARP * WARP_ROWS; }

    /* The block's dot products are a row for each of `heads`. */
    SB_METHOD void write(float *dots, int pitch, int heads) const {
        float *const own = dots + sum_head() * pitch + first_key() + own_lane() / 4;
        SB_UNROLL
        for (int i = 0; i < 4; i++)
            if (sum_head() + i % 2 < heads)
                own[i % 2 * pitch + i / 2 * 8] = at[i];
    }
};

/* The tile's queries, as the right factor. Absent heads and columns are zeros. */
template <int DTYPE, int HEAD_WIDTH> struct decode_queries {
    uint32_t pairs[HEAD_WIDTH / 8];

    SB_METHOD decode_queries(const tile_call &c, const decode_tile &tile) {
        const uint16_t *const own =
            c.q + query_offset(c.a.q, tile.of, tile.first_head + factor_head(), 0) +
            own_lane() % 4 * 2;
        const int columns = factor_head() < tile.heads ? c.a.depth : 0;
        SB_UNROLL
        for (int i = 0; i < HEAD_WIDTH / 8; i++)
            pairs[i] = 8 * i < columns ? *(const uint32_t *)(own + 8 * i) : 0;
    }

    SB_METHOD warp_dots multiply(shared_tile<SB_KEY_BLOCK, HEAD_WIDTH> keys) const {
        warp_dots dots = {};
        SB_UNROLL
        for (int step = 0; step < HEAD_WIDTH / MMA_DEPTH; step++) {
            uint32_t left[4];
            k_major(keys, warp_dots::first_key()).load_left(left, 0, step);
            mma<DTYPE>(dots.at, left, pairs + 2 * step);
        }
        return dots;
    }
};

/* A lane's 16 of a block's dot products. */
SB_INLINE void read_dots(float (&own)[16], const float *dots, int pitch, int heads) {
    const float2 *const pairs = (const float2 *)(dots + factor_head() * pitch) + own_lane() % 4;
    SB_UNROLL
    for (int i = 0; i < 8; i++) {
        const float2 pair = factor_head() < heads ? pairs[4 * i] : make_float2(0, 0);
        own[2 * i] = pair.x;
        own[2 * i + 1] = pair.y;
    }
}

SB_INLINE online_softmax<1> start_softmax(const tile_call &c, const decode_tile &tile) {
    online_softmax<1> softmax = {c.scale2(), {tile.keys.span}, tile.keys.span};
    softmax.start();
    return softmax;
}

/* A warp's COLUMNS of `out`, and the totals, for the two heads of each lane. */
template <int DTYPE, int COLUMNS> struct decode_sums {
    static constexpr int GROUPS = COLUMNS / WARP_ROWS;
    float sums[GROUPS][4] = {}, total[4] = {};

    SB_METHOD void rescale(float2 by) {
        SB_UNROLL
        for (int i = 0; i < 4; i++) {
            SB_UNROLL
            for (int group = 0; group < GROUPS; group++)
                sums[group][i] *= i % 2 ? by.y : by.x;
            total[i] *= i % 2 ? by.y : by.x;
        }
    }

    /* Continues the chains over one block. `load_values(left, column, step)` gives a left factor.
     */
    template <class Loader> SB_METHOD void add_block(const uint32_t *weights, Loader load_values) {
        const uint32_t ones[4] = {TWO_ONES<DTYPE>, TWO_ONES<DTYPE>, TWO_ONES<DTYPE>,
                                  TWO_ONES<DTYPE>};
        SB_UNROLL
        for (int step = 0; step < STEPS_OF_BLOCK; step++) {
            SB_UNROLL
            for (int group = 0; group < GROUPS; group++) {
                uint32_t left[4];
                load_values(left, group * WARP_ROWS, step);
                mma<DTYPE>(sums[group], left, weights + 2 * step);
            }
            mma<DTYPE>(total, ones, weights + 2 * step);
        }
    }

    SB_METHOD void finish(const tile_call &c, const decode_tile &tile, int first_column,
                          float2 tops) const {
        SB_UNROLL
        for (int which = 0; which < 2; which++) {
            if (sum_head() + which >= tile.heads)
                continue;
            const int head = tile.first_head + sum_head() + which;
            const float top = which ? tops.y : tops.x;
            const float by = tile.blocks.count ? normalizer(top, total[which]) : 0;
            const int64_t start = query_offset(c.a.out, tile.of, head, 0);
            SB_UNROLL
            for (int i = 0; i < 2 * GROUPS; i++) {
                const int column = first_column + 8 * i + own_lane() / 4;
                const float result = sums[i / 2][i % 2 * 2 + which] * by;
                if (column < c.a.value_depth && c.a.out_is_f32)
                    ((uint32_t *)c.out)[start + column] = f32_bits(result);
                else if (column < c.a.value_depth)
                    ((uint16_t *)c.out)[start + column] = (uint16_t)pack_result<DTYPE>(result, 0);
            }
            if (first_column == 0 && own_lane() < 4)
                record_row(c, row_number(c.a, tile.of, head, 0), top, total[which],
                           tile.keys.phase == IRREGULAR_ROW);
        }
    }
};

template <int DTYPE>
SB_INLINE void round_weights(uint32_t (&pairs)[8], const float (&weights)[16]) {
    SB_UNROLL
    for (int i = 0; i < 8; i++)
        pairs[i] = pack<DTYPE>(weights[2 * i], weights[2 * i + 1]);
}

#endif
