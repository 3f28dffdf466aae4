#include "llm/engine/processors.h"

#include "base/float_state.h"

#include <math.h>

bool llm_has_processors(const llm_generation_config *config) {
    return config->repetition_penalty != 1 || config->no_repeat_ngram_size ||
           config->bad_words.count || config->min_length || config->min_new_tokens > 0 ||
           config->suppress_tokens.count || config->begin_suppress_tokens.count;
}

/* It is not inlined, so that its arithmetic stays where the caller has set the rounding mode. */
static __attribute__((noinline)) void penalize(const llm_generation_config *config,
                                               const int32_t *tokens, int64_t count,
                                               const float *logits, float *scores) {
    const float penalty = (float)config->repetition_penalty;
    for (int64_t i = 0; i < count; i++) {
        const float logit = logits[tokens[i]];
        scores[tokens[i]] = logit < 0 ? logit * penalty : logit / penalty;
    }
}

static void forbid_all(const llm_ids *ids, float *scores) {
    for (size_t i = 0; i < ids->count; i++)
        scores[ids->at[i]] = -INFINITY;
}

/* Forbids the last token of a phrase, if the tokens so far end with the rest of it. */
static void forbid_phrase(const int32_t *phrase, int64_t length, const int32_t *tokens,
                          int64_t count, float *scores) {
    const int64_t lead = length - 1;
    if (lead <= count && !memcmp(phrase, tokens + count - lead, (size_t)lead * sizeof *tokens))
        scores[phrase[lead]] = -INFINITY;
}

void llm_process_logits(const llm_generation_config *config, const int32_t *tokens, int64_t count,
                        int64_t prompt_count, const float *logits, float *scores) {
    const llm_ids *words = &config->bad_words;
    const int64_t ngram = config->no_repeat_ngram_size;
    memcpy(scores, logits, (size_t)config->vocabulary * sizeof *scores);
    if (config->repetition_penalty != 1) {
        const sb_float_state callers = sb_float_state_enter();
        penalize(config, tokens, count, logits, scores);
        sb_float_state_leave(callers);
    }
    for (int64_t first = 0; ngram && first <= count - ngram; first++)
        forbid_phrase(tokens + first, ngram, tokens, count, scores);
    for (size_t at = 0; at < words->count; at += 1 + (size_t)words->at[at])
        forbid_phrase(words->at + at + 1, words->at[at], tokens, count, scores);
    if (config->min_new_tokens == LLM_UNSET ? count < config->min_length
                                            : count - prompt_count < config->min_new_tokens)
        forbid_all(&config->end_tokens, scores);
    forbid_all(&config->suppress_tokens, scores);
    if (count == prompt_count)
        forbid_all(&config->begin_suppress_tokens, scores);
}
