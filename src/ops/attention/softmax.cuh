/* The contract's online softmax, on a block of 64 scores for each row, in a warp's registers. */
#ifndef SB_OPS_ATTENTION_SOFTMAX_CUH
#define SB_OPS_ATTENTION_SOFTMAX_CUH

#include "ops/attention/sequences.cuh"

/* The four lanes that share a row all get its maximum. Any NaN wins. */
SB_INLINE float row_maximum(float x) {
    x = maximum(x, shuffle_xor(x, 1));
    return maximum(x, shuffle_xor(x, 2));
}

/* A thread holds 16 scores of each of ROWS rows. With two rows they are laid out as an accumulator,
 * and with one, as the right factor of mma.sync.
 *
 * A visible score that is NaN or +inf stays in `top`, where the epilogue finds it. */
template <int ROWS> struct online_softmax {
    static constexpr int COUNT = 16 * ROWS;
    using scores = float[COUNT];

    float scale2;
    key_span seen[ROWS];
    key_span seen_by_all; /* in the warp, so that the blocks within it need no masking */
    float top[ROWS];
    float drop[ROWS]; /* the contract's before - top */

    SB_INLINE int row_of(int i) { return i / 2 % ROWS; }

    SB_METHOD void start() {
        SB_UNROLL
        for (int row = 0; row < ROWS; row++)
            top[row] = ATTENTION_LOWEST_TOP;
    }

    SB_METHOD void replace_hidden(scores &t, int first_key, float with) const {
        if (first_key >= seen_by_all.first && first_key + SB_KEY_BLOCK <= seen_by_all.end)
            return;
        const int own_key = first_key + own_lane() % 4 * 2;
        SB_UNROLL
        for (int i = 0; i < COUNT; i++) {
            const key_span span = seen[row_of(i)];
            const int ahead = i / (2 * ROWS) * 8 + i % 2;
            t[i] = ahead >= span.first - own_key && ahead < span.end - own_key ? t[i] : with;
        }
    }

    /* Turns dot products into scores, and gives each row's largest visible one, rounded up. */
    SB_METHOD void score(scores &t, int first_key, float (&largest)[ROWS]) const {
        SB_UNROLL
        for (int i = 0; i < COUNT; i++)
            t[i] *= scale2;
        replace_hidden(t, first_key, LOWEST);
        SB_UNROLL
        for (int row = 0; row < ROWS; row++) {
            float halves[2] = {t[2 * row], t[2 * row + 1]};
            SB_UNROLL
            for (int i = 2 * ROWS; i < COUNT; i++)
                if (row_of(i) == row)
                    halves[i % 2] = maximum(halves[i % 2], t[i]);
            largest[row] = ceilf(row_maximum(maximum(halves[0], halves[1])));
        }
    }

    SB_METHOD void raise_top(int row, float largest) {
        const float before = top[row];
        top[row] = maximum(before, largest);
        drop[row] = before - top[row];
    }

    /* Turns scores into weights, which have yet to be rounded. */
    template <int DTYPE> SB_METHOD void weigh(scores &t, int first_key) const {
        SB_UNROLL
        for (int i = 0; i < COUNT; i++)
            t[i] = softmax_weight(DTYPE, t[i] - top[row_of(i)]);
        replace_hidden(t, first_key, 0);
    }

    /* All of the above, for the next block. */
    template <int DTYPE> SB_METHOD void take_block(scores &t, int first_key) {
        float largest[ROWS];
        score(t, first_key, largest);
        SB_UNROLL
        for (int row = 0; row < ROWS; row++)
            raise_top(row, largest[row]);
        weigh<DTYPE>(t, first_key);
    }
};

/* 1 in both halves of a register. A product with these gives the total weight. */
template <int DTYPE> constexpr uint32_t TWO_ONES = DTYPE == GPU_F16 ? 0x3c003c00 : 0x3f803f80;

/* What a row's sums are multiplied by at the end. */
SB_INLINE float normalizer(float top, float total) {
    return top < HIGHEST ? 1 / total : as_float(0x7fc00000);
}

#endif
