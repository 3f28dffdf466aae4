/* One request, from its checks to its result. */
#ifndef SB_LLM_ENGINE_SEQUENCE_H
#define SB_LLM_ENGINE_SEQUENCE_H

#include "llm/engine/answer.h"
#include "llm/engine/cache.h"
#include "llm/engine/generation.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct llm_sequence {
    sb_llm_sequence shown;
    sb_llm *llm;            /* NULL once it has finished */
    sb_llm_request request; /* whose pointers are not followed again */
    llm_answer answer;
    char error[160];

    /* By position. The last token never goes through the model. */
    int32_t *tokens;
    float *logprobs;
    int64_t count, most;
    XXH3_state_t *logits;
    XXH64_state_t token_hash; /* of all `count` tokens, each as four little-endian bytes */

    bool has_models_limit; /* the request left max_tokens to the model */
    int64_t asked;         /* the last position whose logits were asked for */

    /* These start again if it is preempted. */
    bool is_running;
    int64_t promised; /* blocks */
    int64_t computed; /* the positions that are in the cache */
    int32_t *blocks;
    int64_t block_count;
    llm_prefix prefix; /* through its last full block */
    TAILQ_ENTRY(llm_sequence) link;
} llm_sequence;

sb_status llm_sequence_make(llm_sequence **sequence, const sb_llm_request *request,
                            const llm_config *config, const sb_tokenizer *tokenizer);
void llm_sequence_free(llm_sequence *sequence);

static inline int64_t llm_blocks_for(int64_t tokens) {
    return (tokens + LLM_BLOCK_TOKENS - 1) / LLM_BLOCK_TOKENS;
}
static inline int64_t llm_blocks_needed(const llm_sequence *sequence) {
    return llm_blocks_for(sequence->most - 1);
}

/* Whether there is nothing for the model to do. */
bool llm_sequence_is_idle(const llm_sequence *sequence);

/* The counter of the next token's draw. It hashes every token so far, so two prompts do not share
 * their random numbers, while an answer that is resumed goes on as it would have. */
int64_t llm_sequence_counter(const llm_sequence *sequence);

/* Takes the token at a position, which is new unless it is the prompt's. It may finish the
 * sequence. */
sb_status llm_sequence_accept(llm_sequence *sequence, const llm_generation_config *config,
                              int64_t position, int32_t token, float logprob);

sb_status llm_sequence_finish(llm_sequence *sequence, sb_llm_finish reason);

/* For a sequence that has filled a cache of so many tokens by itself. */
sb_status llm_sequence_outgrow(llm_sequence *sequence, int64_t cache_tokens);

/* `cause` says what is wrong with the logits for the token at that position. */
sb_status llm_sequence_fail(llm_sequence *sequence, int64_t position, const char *cause);

#endif
