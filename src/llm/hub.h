/* Finding a model by its name in the local Hugging Face cache. */
#ifndef SB_LLM_HUB_H
#define SB_LLM_HUB_H

#include "llm/folder.h"

/* Gives the snapshot of the branch main, or else the only snapshot that was fetched. */
sb_status llm_find_in_hub_cache(const char *model, llm_path *folder);

#endif
