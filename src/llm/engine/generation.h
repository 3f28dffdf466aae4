/* What a model's folder says about generating: generation_config.json, or without that file the
 * same keys of config.json. Each key that can change transformers' text is heeded or refused,
 * except for do_sample, temperature, top_k and top_p, which only a request sets. */
#ifndef SB_LLM_ENGINE_GENERATION_H
#define SB_LLM_ENGINE_GENERATION_H

#include "llm/folder.h"
#include "samebits_llm.h"

enum { LLM_UNSET = -1 };

/* A failure that is kept for the requests that it concerns. */
typedef struct llm_refusal {
    sb_status status;
    char message[512];
} llm_refusal;

/* The names are transformers'. A length may be LLM_UNSET. */
typedef struct llm_generation_config {
    int64_t vocabulary;
    llm_ids end_tokens, suppress_tokens, begin_suppress_tokens;
    llm_ids bad_words; /* each is its length, and then its tokens */
    double repetition_penalty;
    int64_t no_repeat_ngram_size, min_length, min_new_tokens, max_length, max_new_tokens;
    llm_refusal of_generating, of_sampling;
} llm_generation_config;

/* It cannot fail, since scoring needs none of this: a fault in the file becomes a refusal. */
void llm_read_generation_config(const llm_path *folder, int64_t vocabulary, bool only_end_tokens,
                                llm_generation_config *config);
void llm_free_generation_config(llm_generation_config *config);

/* Resolves SB_LLM_MODEL_DEFAULT, and fails if the request would need a key that is refused. */
sb_status llm_apply_generation_config(const llm_generation_config *config, sb_llm_request *request);

bool llm_is_end_token(const llm_generation_config *config, int32_t token);

#endif
