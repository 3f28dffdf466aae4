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
    const llm_generation_config *generation;
    llm_mirror seeds, counters, temperatures;
    llm_mirror tokens, logprobs,
        logits;        /* in one piece, so that one copy fetches a step's results */
    llm_mirror scores; /* the logits after the processors, if the model has any */
    void *head_output; /* the logits in the model's dtype */
    void *log_softmax; /* in place of the logits, if those have been read by then */
} llm_chooser;

sb_status llm_prepare_chooser(llm_chooser *chooser, llm_model *model,
                              const llm_generation_config *generation);

/* Hands each row's result to its sequence, or fails that sequence if the row is not finite. */
sb_status llm_choose(const llm_chooser *chooser, llm_model *model, sb_tensor states,
                     const llm_choice *choices);

#endif
