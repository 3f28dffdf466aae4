/* A model with its cache and its sequences. open.c makes one, and schedule.c runs it. */
#ifndef SB_LLM_ENGINE_ENGINE_H
#define SB_LLM_ENGINE_ENGINE_H

#include "llm/engine/choose.h"

struct sb_llm {
    sb_llm_info info;
    llm_path folder;
    sb_llm_options options;
    sb_tokenizer *tokenizer;
    llm_generation_config generation;
    llm_model model;
    llm_cache cache;
    llm_chooser chooser;
    llm_batch batch;
    llm_choice *choices; /* of the batch's wanted rows */
    int running_count;
    TAILQ_HEAD(, llm_sequence) unfinished; /* the running ones first */
};

/* Takes a sequence out of the engine, and cancels it unless it has finished. */
void llm_retire(llm_sequence *sequence);

#endif
