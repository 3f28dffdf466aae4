/* Which files of a folder hold the weights that transformers would load. */
#ifndef SB_LLM_MODEL_WEIGHT_FILES_H
#define SB_LLM_MODEL_WEIGHT_FILES_H

#include "llm/folder.h"

/* Gives the object `files` a key for each safetensors file, by its path within the folder. Refuses
 * by name a folder whose weights, or some of them, are in another form. */
sb_status llm_list_weight_files(const llm_path *folder, json_t *files);

#endif
