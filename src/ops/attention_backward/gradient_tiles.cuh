/* Attention's gradients on tensor cores: all that wgmma's kernels and mma.sync's share.
 *
 * No chain can be split, so each row of a gradient stays in one warp's registers while the other
 * side's tokens stream past. The two kernels mirror each other:
 *
 *                  own rows    streamed    scores     u          sums
 *     of queries   q, grad     k, v        q k'       grad v'    d k
 *     of keys      k, v        q, grad     k q'       v grad'    d' q  and  p' grad
 *
 * "Left" is q or k, and "right" is grad or v. Four warps are a group, which owns 64 rows. Two sums
 * of 256 columns would not fit in its registers, so there two groups share the rows, and each takes
 * half of the columns.
 *
 * A hidden pair's p is made +0. Its terms are then zeros, which change no chain, unless one of the
 * other factors is not finite. In that case the row becomes NaN. The kernel raises a flag for any
 * NaN, and the plain kernel computes every such row again. */
#ifndef SB_OPS_ATTENTION_BACKWARD_GRADIENT_TILES_CUH
#define SB_OPS_ATTENTION_BACKWARD_GRADIENT_TILES_CUH

#include "gpu/kernels/chain.h"
#include "ops/attention_backward/gradient_sides.cuh"

#include <type_traits>

template <int DTYPE_, int WIDTH_, bool OF_KEYS_, bool HAS_WGMMA> struct gradient_shape {
    static constexpr int DTYPE = DTYPE_, HEAD_WIDTH = WIDTH_;
    static constexpr bool OF_KEYS = OF_KEYS_;
    static constexpr int ROW_GROUPS = GRADIENT_ROW_GROUPS(WIDTH_), ROWS = ROW_GROUPS * GROUP_ROWS;
    static constexpr int COLUMN_GROUPS = GRADIENT_COLUMN_GROUPS(WIDTH_, OF_KEYS);
    static constexpr int GROUPS = ROW_GROUPS * COLUMN_GROUPS, COLUMNS = WIDTH_ / COLUMN_GROUPS;
    static constexpr int STREAMED = GRADIENT_STREAMED_ROWS(WIDTH_, HAS_WGMMA);
    static constexpr int STAGES = GRADIENT_STAGES(WIDTH_, HAS_WGMMA);
    static constexpr int OWN_LEFT = OF_KEYS ? IN_K : IN_Q, OWN_RIGHT = OF_KEYS ? IN_V : IN_GRAD;
    static constexpr int LEFT = OF_KEYS ? IN_Q : IN_K, RIGHT = OF_KEYS ? IN_GRAD : IN_V;

    /* Own rows in registers spare shared memory's bandwidth, where the sums leave room for them. */
    static constexpr bool HOLDS_OWN_ROWS = WIDTH_ <= (OF_KEYS ? 64 : 128);

    using side = std::conditional_t<OF_KEYS, rows_are_keys<STREAMED>, rows_are_queries<STREAMED>>;
    using own_tile = shared_tile<GROUP_ROWS, WIDTH_>;
    using streamed_tile = shared_tile<STREAMED, WIDTH_>;

    /* The layout of shared memory. */
    static constexpr int RECORD_BYTES = STREAMED * (sizeof(query_terms) + sizeof(query_reach));
    static constexpr int STAGES_AT = 2 * ROW_GROUPS * own_tile::BYTES;
    static constexpr int RECORDS_AT = STAGES_AT + 2 * STAGES * streamed_tile::BYTES;
    static constexpr int BARRIERS_AT = RECORDS_AT + STAGES * RECORD_BYTES;
    static_assert(BARRIERS_AT + pipeline<STAGES>::BYTES + 8 <=
                  GRADIENT_SHARED_BYTES(WIDTH_, HAS_WGMMA));

    SB_INLINE uint32_t at(uint32_t offset) { return shared_address(shared_memory()) + offset; }
    SB_INLINE own_tile own(int row_group, bool is_right) {
        return {at((2 * row_group + is_right) * own_tile::BYTES)};
    }
    SB_INLINE streamed_tile streamed(int stage, bool is_right) {
        return {at(STAGES_AT + (2 * stage + is_right) * streamed_tile::BYTES)};
    }
    SB_INLINE uint32_t records(int stage) { return at(RECORDS_AT + stage * RECORD_BYTES); }
};

/* A block's head and rows. */
struct block_place {
    query_head of;
    int first_row;
};

/* Blocks go through a few heads at a time, so that what they stream stays in the L2 cache. Among
 * those, the tiles that have most to do under the causal rule go first. */
template <class Shape> SB_INLINE block_place place_of(const gradient_arguments &p, unsigned block) {
    const unsigned tiles = p.tiles, together = p.heads_together;
    const unsigned first_head = block / (tiles * together) * together;
    const unsigned within = block - first_head * tiles;
    const unsigned heads = min(together, (unsigned)(p.batches * p.heads) - first_head);
    const unsigned tile = Shape::OF_KEYS ? within / heads : tiles - 1 - within / heads;
    return {find_head(&p, first_head + within % heads), (int)tile * Shape::ROWS};
}

/* Calls `body(pass, span)` for each of the block's passes over the streamed tokens. */
template <class Shape, class Body>
SB_INLINE void for_each_pass(const head_records &records, int first_row, Body body) {
    using side = typename Shape::side;
    ROLLED
    for (uint32_t left = side::template passes<Shape::ROWS>(records, first_row); left;
         left &= left - 1) {
        const int pass = __ffs(left) - 1;
        body(pass, side::template span<Shape::ROWS>(records, first_row, pass));
    }
}

/* ---- From scores to p and d ---- */

template <int DTYPE, int STREAMED, class Tile>
SB_INLINE void scores_to_p(accumulator<STREAMED> &scores, float scale2, const Tile &tile) {
    SB_UNROLL
    for (int i = 0; i < scores.COUNT; i += 2) {
        const float2 even = tile.top_and_reciprocal(i), odd = tile.top_and_reciprocal(i + 1);
        const uint32_t weights =
            pack<DTYPE>(softmax_weight(DTYPE, scores.at[i] * scale2 - even.x),
                        softmax_weight(DTYPE, scores.at[i + 1] * scale2 - odd.x));
        scores.at[i] = unpack_low<DTYPE>(weights) * even.y;
        scores.at[i + 1] = unpack_high<DTYPE>(weights) * odd.y;
    }
}

template <int STREAMED, class Tile>
SB_INLINE void u_to_d(accumulator<STREAMED> &u, const accumulator<STREAMED> &p, const Tile &tile) {
    SB_UNROLL
    for (int i = 0; i < u.COUNT; i++)
        u.at[i] = p.at[i] * (u.at[i] - tile.delta(i));
}

template <int STREAMED, class Tile>
SB_INLINE void hide(accumulator<STREAMED> &p, const Tile &tile) {
    SB_UNROLL
    for (int i = 0; i < p.COUNT; i++)
        p.at[i] = tile.is_visible(i) ? p.at[i] : 0;
}

/* ---- The epilogue ---- */

/* Each of four lanes has two columns of four pieces, and gets one whole piece. */
SB_INLINE uint4 gather_piece(uint32_t (&words)[4]) {
    SB_UNROLL
    for (int bit = 1; bit <= 2; bit *= 2) {
        const bool is_upper = own_lane() & bit;
        SB_UNROLL
        for (int low = 0; low < 4; low++) {
            if (low & bit)
                continue;
            const uint32_t other = shuffle_xor(is_upper ? words[low] : words[low + bit], bit);
            words[low] = is_upper ? other : words[low];
            words[low + bit] = is_upper ? words[low + bit] : other;
        }
    }
    return make_uint4(words[0], words[1], words[2], words[3]);
}

/* Makes +0 of each half that is -0. The sum carries into a half's sign unless its other bits are 0.
 */
SB_INLINE uint32_t without_negative_zeros(uint32_t pair) {
    constexpr uint32_t MAGNITUDES = 0x7fff7fff;
    return pair & (((pair & MAGNITUDES) + MAGNITUDES) | MAGNITUDES);
}

/* These write the first `count` columns of one of a lane's two rows. A head's share of a sum is
 * never -0. */
template <bool IS_SHARE, int COLUMNS>
SB_INLINE void write_f32_row(const accumulator<COLUMNS> &sums, int half, int count, float *row) {
    SB_UNROLL
    for (int i = 2 * half; i < sums.COUNT; i += 4) {
        const float low = sums.at[i], high = sums.at[i + 1];
        if (i / 4 * PIECE < count)
            *(float2 *)(row + sums.column_of(i)) =
                IS_SHARE ? make_float2(low + 0, high + 0) : make_float2(low, high);
    }
}

template <int DTYPE, bool IS_SHARE, int COLUMNS>
SB_INLINE void write_rounded_row(const accumulator<COLUMNS> &sums, int half, int count,
                                 uint16_t *row) {
    SB_UNROLL
    for (int column = 0; column < COLUMNS; column += 4 * PIECE) {
        uint32_t words[4];
        SB_UNROLL
        for (int piece = 0; piece < 4; piece++) {
            const int i = column / 2 + 4 * piece + 2 * half;
            const uint32_t word = pack<DTYPE>(sums.at[i], sums.at[i + 1]);
            words[piece] = IS_SHARE ? without_negative_zeros(word) : word;
        }
        const uint4 piece = gather_piece(words);
        const int first = column + own_lane() % 4 * PIECE;
        if (first < count)
            *(uint4 *)(row + first) = piece;
    }
}

/* ---- A warp that computes ----
 *
 * `Products` has `start(sums, left, right, adds)`, which may return before the product is done,
 * and `finish<PENDING>(...)`, after which all but the latest PENDING are. */
template <class Shape, class Products> struct gradient_warp {
    static constexpr int DTYPE = Shape::DTYPE, STREAMED = Shape::STREAMED;

    const gradient_arguments &arguments;
    const block_place place;
    const int row_group, line, first_column; /* `line` is the warp's first row within its group */
    const double scale;
    const float scale2;

    typename Shape::side side;
    token_span span; /* what this group's rows need of the present pass */
    fragment<Shape::HEAD_WIDTH> held_left, held_right;
    accumulator<Shape::COLUMNS> left_sums, right_sums; /* the second only for v's gradient */

    SB_METHOD gradient_warp(const gradient_arguments &p, block_place place, int warp, double given)
        : arguments(p), place(place), row_group(warp / 4 % Shape::ROW_GROUPS),
          line(warp % 4 * WARP_ROWS), first_column(warp / 4 / Shape::ROW_GROUPS * Shape::COLUMNS),
          scale(scale_of(&p, given)), scale2(scale_in_base_2(scale)) {
        left_sums.clear();
        right_sums.clear();
    }

    SB_METHOD int group_row() const { return place.first_row + row_group * GROUP_ROWS; }

    /* Once the own rows are in shared memory. */
    SB_METHOD void hold_own_rows() {
        if constexpr (Shape::HOLDS_OWN_ROWS) {
            SB_UNROLL
            for (int step = 0; step < Shape::HEAD_WIDTH / MMA_DEPTH; step++) {
                k_major(Shape::own(row_group, false), line)
                    .load_left(held_left.at + 4 * step, 0, step);
                k_major(Shape::own(row_group, true), line)
                    .load_left(held_right.at + 4 * step, 0, step);
            }
        }
    }

    SB_METHOD void begin_pass(const head_records &records, int pass) {
        span = Shape::side::template span<GROUP_ROWS>(records, group_row(), pass);
        side.begin_pass(records, group_row() + line, pass);
    }

    /* The product of the own rows with a stage's, across the head's width. */
    SB_METHOD void start_dots(accumulator<STREAMED> &dots, int stage, bool is_right) const {
        const auto streamed = k_major(Shape::streamed(stage, is_right));
        if constexpr (Shape::HOLDS_OWN_ROWS)
            Products::template start<DTYPE>(dots, is_right ? held_right : held_left, streamed,
                                            false);
        else
            Products::template start<DTYPE>(
                dots, k_major(Shape::own(row_group, is_right), Products::IS_FOR_GROUP ? 0 : line),
                streamed, false);
    }

    /* Continues the chains over the stage's tokens, which start at `first`. With wgmma, u is
     * multiplied while p is computed, and v's gradient while d is. */
    SB_METHOD void take_stage(int stage, int first) {
        if (!span.overlaps(first, STREAMED))
            return;
        const auto tile = side.tile_at(first, Shape::records(stage));
        accumulator<STREAMED> p, d;
        fragment<STREAMED> rounded_p;
        start_dots(p, stage, false);
        start_dots(d, stage, true);
        const bool hides_any = tile.hides_any();

        Products::template finish<1>(p.at);
        scores_to_p<DTYPE>(p, scale2, tile);
        /* Few tiles take this branch. It also keeps ptxas from hoisting the wait for u. */
        if (hides_any)
            hide(p, tile);
        if constexpr (Shape::OF_KEYS) {
            rounded_p = rounded<DTYPE>(p);
            Products::template start<DTYPE>(
                right_sums, rounded_p, mn_major(Shape::streamed(stage, true), first_column), true);
        }

        Products::template finish<Shape::OF_KEYS>(d.at);
        u_to_d(d, p, tile);
        fragment<STREAMED> rounded_d = rounded<DTYPE>(d);
        Products::template start<DTYPE>(
            left_sums, rounded_d, mn_major(Shape::streamed(stage, false), first_column), true);

        if constexpr (Shape::OF_KEYS)
            Products::template finish<0>(left_sums.at, rounded_d.at, right_sums.at, rounded_p.at);
        else
            Products::template finish<0>(left_sums.at, rounded_d.at);
    }

    /* Returns whether this lane wrote a NaN. */
    SB_METHOD bool write(const accumulator<Shape::COLUMNS> &sums, int output, char *data) const {
        const int width = output == FIRST_OUTPUT ? arguments.width : arguments.value_width;
        bool has_nan = false;
        SB_UNROLL
        for (int half = 0; half < 2; half++) {
            const int row = group_row() + line + sums.row_of(2 * half);
            const bool exists = row < (Shape::OF_KEYS ? arguments.keys : arguments.queries);
            const int64_t at = row_start(&arguments, output, place.of, row) + first_column;
            const int count = exists ? width - first_column : 0;
            if (arguments.views[output].dtype != GPU_F32)
                write_rounded_row<DTYPE, Shape::OF_KEYS>(sums, half, count, (uint16_t *)data + at);
            else
                write_f32_row<Shape::OF_KEYS>(sums, half, count, (float *)data + at);
            SB_UNROLL
            for (int i = 2 * half; i < sums.COUNT; i += 4)
                has_nan |= exists & (is_nan(sums.at[i]) | is_nan(sums.at[i + 1]));
        }
        return has_nan;
    }

    SB_METHOD void write_gradients(char *first_output, char *second_output, char *workspace) {
        SB_UNROLL
        for (int i = 0; i < left_sums.COUNT; i++)
            left_sums.at[i] *= (float)scale;
        bool has_nan = write(left_sums, FIRST_OUTPUT, first_output);
        if constexpr (Shape::OF_KEYS)
            has_nan |= write(right_sums, SECOND_OUTPUT, second_output);
        if (ptx::any_lane(has_nan) && own_lane() == 0)
            atomicOr((int *)(workspace + arguments.nan_flag_at), 1);
    }
};

/* X(name, dtype, width, of keys) for each kernel of a program. */
#define GRADIENT_KERNELS_OF(X, suffix, dtype, width)                                               \
    X(dq_##suffix##_##width, dtype, width, false) X(dkv_##suffix##_##width, dtype, width, true)
#define GRADIENT_KERNELS_IN(X, suffix, dtype)                                                      \
    GRADIENT_KERNELS_OF(X, suffix, dtype, 64)                                                      \
    GRADIENT_KERNELS_OF(X, suffix, dtype, 128) GRADIENT_KERNELS_OF(X, suffix, dtype, 256)
#define GRADIENT_KERNELS(X)                                                                        \
    GRADIENT_KERNELS_IN(X, bf16, GPU_BF16) GRADIENT_KERNELS_IN(X, f16, GPU_F16)

#endif
