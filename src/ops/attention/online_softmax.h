/* The online softmax of docs/numerics.md, for a tile. Internal to kernel files, and defined only in
 * their f32 builds. */
#ifndef SB_OPS_ATTENTION_ONLINE_SOFTMAX_H
#define SB_OPS_ATTENTION_ONLINE_SOFTMAX_H

#include "ops/attention/chain_products.h"

#include <float.h>

typedef struct softmax_state {
    uint64_t rows; /* those that saw any key */
    float tops[SB_ROW_BLOCK];
    float reciprocals[SB_ROW_BLOCK]; /* of the totals; NaN after a score of NaN or +inf */
    float sink_weights[SB_ROW_BLOCK];
} softmax_state;

/* Loads the tile's rows of q as the worker's queries. */
void SB_KERNEL(sb_load_queries)(const chain_worker *worker, const sb_query_tile *tile);

/* Leaves the scores t of the loaded queries in the worker's weights. */
void SB_KERNEL(sb_score_block)(const chain_worker *worker, const sb_query_tile *tile,
                               const sb_key_block *block);

/* Loads the queries, and leaves the results in the worker's sums. Only `rows` see any key. */
void SB_KERNEL(sb_online_softmax)(const chain_worker *worker, const sb_query_tile *tile,
                                  uint64_t rows, softmax_state *state);

/* [weight(x)]. Adding the shift rounds x to a whole number, which lands in the lowest bits. */
SB_INLINE vec vec_rounded_weight(vec x, sb_dtype dtype) {
    const vec shift = vec_splat(0x1.8p23F);
    x = vec_at_least(x, vec_splat(SB_LEAST_WEIGHT_EXPONENT));
    const vec shifted = x + shift, fraction = x - (shifted - shift);
    vec power = vec_fma(vec_splat(SB_WEIGHT_C3), fraction, vec_splat(SB_WEIGHT_C2));
    power = vec_fma(power, fraction, vec_splat(SB_WEIGHT_C1));
    power = vec_fma(power, fraction, vec_splat(1));
    const vec weight = from_bits(bits_of(power) + (bits_of(shifted) << (FLT_MANT_DIG - 1)));
    return vec_round_to(weight * vec_splat(dtype == SB_F16 ? SB_F16_WEIGHT_GAIN : 1), dtype);
}

#endif
