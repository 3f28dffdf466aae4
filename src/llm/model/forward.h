/* One pass through a decoder, for a ragged batch of new tokens over a paged cache. */
#ifndef SB_LLM_MODEL_FORWARD_H
#define SB_LLM_MODEL_FORWARD_H

#include "llm/model/weights.h"

enum { LLM_BLOCK_TOKENS = 32 };

/* A row is one new token. The arrays hold i32. */
typedef struct llm_batch {
    int64_t rows, sequences, table_width;
    llm_mirror ids, positions, slots; /* of each row */
    llm_mirror starts, lengths,
        table; /* of each sequence: its first row, its keys, and their blocks */
    int64_t wanted_count;
    llm_mirror wanted; /* the rows whose logits are needed, rising */

    /* [block, layer, keys and values, head, token, head_width], so that a block is in one piece. */
    char *cache;
    int64_t cache_blocks;
} llm_batch;

typedef struct llm_model {
    llm_runner runner;
    llm_config config;
    llm_share share;
    llm_weights weights;
    void *residual, *kept, *normed, *qkv, *attended, *raised, *activated;
    void *angles, *rope_table, *rope_products;
    llm_mirror one;             /* the number, in f32 */
    llm_mirror own_ids, places; /* for llm_embed_tokens, as is the next */
    int64_t *row_counts;
} llm_model;

/* Makes room for passes of that many rows. */
sb_status llm_prepare_model(llm_model *model, int64_t rows);

size_t llm_block_bytes(const llm_model *model);

/* [rows, width] at `to`, in the table's dtype. `spare` has as much room. */
sb_tensor llm_embed_tokens(llm_model *model, const llm_batch *batch, void *to, void *spare);

/* This rank's columns of a matrix whose columns are split so. */
sb_tensor llm_own_columns(const llm_model *model, llm_division split, sb_tensor all);

/* Brings in the other ranks' columns. */
void llm_gather_columns(llm_model *model, llm_division split, sb_tensor all);

/* Adds the rows to the cache, and gives the wanted ones' final states, [wanted_count, width]. */
sb_tensor llm_forward(llm_model *model, const llm_batch *batch);

#endif
