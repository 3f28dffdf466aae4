/* One pass through a decoder, for a ragged batch of new tokens over a paged cache. */
#ifndef SB_LLM_MODEL_FORWARD_H
#define SB_LLM_MODEL_FORWARD_H

#include "llm/model/weights.h"

enum { LLM_BLOCK_TOKENS = 32 };

/* A row is one new token. The arrays hold i32. */
typedef struct llm_batch {
    int64_t rows, sequences, table_width;
    llm_twin ids, positions, slots; /* of each row */
    llm_twin starts, lengths,
        table; /* of each sequence: its first row, its keys, and their blocks */
    int64_t wanted_count;
    llm_twin wanted; /* the rows whose logits are needed, rising */

    /* [block, layer, keys and values, head, token, head_width], so that a block is in one piece. */
    char *cache;
    int64_t cache_blocks;
} llm_batch;

typedef struct llm_model {
    llm_runner runner;
    llm_config config;
    llm_weights weights;
    void *residual, *kept, *normed, *qkv, *attended, *raised, *activated, *cosines, *sines;
} llm_model;

/* Makes room for passes of that many rows. */
sb_status llm_prepare_model(llm_model *model, int64_t rows);

size_t llm_block_bytes(const llm_model *model);

/* Adds the rows to the cache, and gives the wanted ones' final states, [wanted_count, width]. */
sb_tensor llm_forward(llm_model *model, const llm_batch *batch);

#endif
