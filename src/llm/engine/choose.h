/* From final states to tokens and their log-probabilities, a few rows of logits at a time. */
#ifndef SB_LLM_ENGINE_CHOOSE_H
#define SB_LLM_ENGINE_CHOOSE_H

#include "llm/engine/sequence.h"

/* A row of logits is for the token at this position. */
typedef struct llm_choice {
    llm_sequence *sequence;
    int64_t position;
} llm_choice;

typedef struct llm_chooser {
    llm_twin logits, seeds, positions, tokens, temperatures, logprobs;
} llm_chooser;

sb_status llm_prepare_chooser(llm_chooser *chooser, llm_model *model);

/* Hands each row's result to its sequence. */
sb_status llm_choose(const llm_chooser *chooser, llm_model *model, sb_tensor states,
                     const llm_choice *choices);

#endif
