/* Attention's two kinds of product on tensor cores, for up to 64 rows and 64 tokens. Internal to
 * kernel files, and defined only in their f32 builds. */
#ifndef SB_OPS_ATTENTION_CHAIN_PRODUCTS_H
#define SB_OPS_ATTENTION_CHAIN_PRODUCTS_H

#include "kernels/chain/chain.h"
#include "kernels/strided/convert.h"
#include "ops/attention/chain_plan.h"

/* A worker, with its scratch. */
typedef struct chain_worker {
    const sb_chain_attention *plan;
    char *scratch;
    sb_dtype dtype; /* of every factor */
    float scale2, softcap2;
    sb_chain_rows queries; /* the tile's rows of q */
    sb_chain_rows weights; /* a row of scores for each, which turn into weights */
    float *sums;           /* rows of the plan's pitch */
    float *slopes;         /* of a soft cap at each score, if the gradients want them */
} chain_worker;

/* Some rows of an operand, each of them one head of one token. */
typedef struct token_list {
    char *data;
    sb_dtype dtype;
    int64_t width, column_stride;
    int count;
    sb_place places[SB_ROW_BLOCK];
} token_list;

/* `scalars` are the launch's. */
chain_worker SB_KERNEL(sb_chain_worker)(const sb_chain_attention *plan, char *workspace, int worker,
                                        const double *scalars);

/* Over sb_factor_bytes(pitch) of a worker's scratch. */
SB_INLINE sb_chain_rows factor_at(char *scratch, int64_t pitch) {
    return (sb_chain_rows){(float *)scratch, (uint32_t *)(scratch + sb_sums_bytes(pitch)), pitch};
}

/* The tile's rows of a view that is shaped as q or as the output is, at `data` for its batch. */
void SB_KERNEL(sb_list_rows)(token_list *list, const sb_query_tile *tile, const sb_tensor *view,
                             char *data);

/* The block's keys or values. */
void SB_KERNEL(sb_list_keys)(token_list *list, const sb_query_tile *tile, sb_role role,
                             const sb_key_block *block);

/* Widens and prepares the tokens as the rows of a factor. */
void SB_KERNEL(sb_load_tokens)(const chain_worker *worker, sb_chain_rows factor,
                               const token_list *tokens);

/* Rounds rows of the plan's pitch into the tokens. */
void SB_KERNEL(sb_store_tokens)(const chain_worker *worker, const token_list *tokens,
                                const float *rows);

/* dots[r * 64 + j] = chain(factor[r], token j, width, +0), for each j in seen[r]. Any other dot in
 * the set's rows means nothing. `rows` has the r whose seen[r] is not empty. */
void SB_KERNEL(sb_dot_tokens)(const chain_worker *worker, sb_chain_rows factor, uint64_t rows,
                              const uint64_t *seen, const token_list *tokens, float *dots);

/* Continues the chains in each row r of `sums` with weights[r][j] * token j, for rising j. A token
 * that is not in seen[r] has no effect, and neither has its weight, which is overwritten. */
typedef struct weighted_sum {
    sb_chain_rows weights; /* of pitch 64, not yet prepared */
    uint64_t rows;
    const uint64_t *seen;
    const token_list *tokens;
    bool with_total; /* a column of ones follows the tokens' own */
    float *sums;     /* rows of the plan's pitch */
} weighted_sum;

void SB_KERNEL(sb_add_tokens)(const chain_worker *worker, const weighted_sum *sum);

/* Overwrites those of a row's 64 values that are not in the set. */
SB_INLINE void fill_unseen(float *row, uint64_t seen, float value) {
    for (uint64_t unseen = ~seen; unseen; unseen &= unseen - 1)
        row[sb_first_member(unseen)] = value;
}

/* Rounds to bf16 or f16, and leaves x as it is for any wider dtype. */
SB_INLINE vec vec_round_to(vec x, sb_dtype dtype) {
    if (dtype != SB_F16)
        return dtype == SB_BF16 ? vec_high_halves(vec_round_bf16(x)) : x;
    uint16_t halves[LANES];
    vec_store_f16(halves, x);
    return vec_load_f16(halves);
}

/* Multiplies the first `count` values of a row of sums, and any others in their vectors. */
SB_INLINE void scale_row(float *row, int64_t count, float factor, sb_dtype rounded_to) {
    for (int64_t i = 0; i < count; i += LANES)
        vec_store(row + i, vec_round_to(vec_load(row + i) * vec_splat(factor), rounded_to));
}

#endif
