/* Finding a model's folder, and reading the JSON files in it. */
#ifndef SB_LLM_FOLDER_H
#define SB_LLM_FOLDER_H

#include "io/json.h"
#include "llm/list.h"

#include <limits.h>

typedef struct llm_path {
    char text[PATH_MAX];
} llm_path;

sb_status llm_find_folder(const char *model, llm_path *folder);

/* One that is too long comes back empty, which names no file. */
llm_path llm_path_in(const llm_path *folder, const char *name);
bool llm_has_file(const llm_path *folder, const char *name);

/* The file must hold an object. */
sb_status llm_load_json(const llm_path *folder, const char *name, json_t **object);

/* Puts the file's path before the message of a failure. */
sb_status llm_blame(const llm_path *folder, const char *name, sb_status status);

#endif
