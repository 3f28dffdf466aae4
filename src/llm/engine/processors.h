/* The logits processors that a generation config asks for. They change which token is chosen, and
 * never the logits behind its log-probability. */
#ifndef SB_LLM_ENGINE_PROCESSORS_H
#define SB_LLM_ENGINE_PROCESSORS_H

#include "llm/engine/generation.h"

bool llm_has_processors(const llm_generation_config *config);

/* Writes the scores from which the token after these `count` is chosen. */
void llm_process_logits(const llm_generation_config *config, const int32_t *tokens, int64_t count,
                        int64_t prompt_count, const float *logits, float *scores);

#endif
