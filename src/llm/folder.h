/* Finding a model's folder, and reading the JSON files in it. */
#ifndef SB_LLM_FOLDER_H
#define SB_LLM_FOLDER_H

#include "io/json.h"
#include "io/mapping.h"
#include "llm/list.h"

#include <limits.h>

typedef struct llm_path {
    char text[PATH_MAX];
} llm_path;

sb_status llm_find_folder(const char *model, llm_path *folder);

/* One that is too long comes back empty, which names no file. */
llm_path llm_path_in(const llm_path *folder, const char *name);
bool llm_has_file(const llm_path *folder, const char *name);

/* As io_map, but it names a Git LFS pointer for what it is. */
sb_status llm_map_file(const llm_path *path, io_mapping *file);

/* The file must hold an object. The second gives NULL for a file that is absent. */
sb_status llm_load_json(const llm_path *folder, const char *name, json_t **object);
sb_status llm_load_json_if_present(const llm_path *folder, const char *name, json_t **object);

/* `otherwise` stands for a key that is absent or null. */
sb_status llm_read_switch(const json_t *file, const char *key, bool otherwise, bool *is_on);

/* Whether Python takes the value for true: it is neither null, false, zero nor empty. */
bool llm_is_in_use(const json_t *value);

/* Puts the file's path before the message of a failure. */
sb_status llm_blame(const llm_path *folder, const char *name, sb_status status);

#endif
