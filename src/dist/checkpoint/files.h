/* The names in a checkpoint's folder, and its index. docs/formats.md describes them. */
#ifndef SB_DIST_CHECKPOINT_FILES_H
#define SB_DIST_CHECKPOINT_FILES_H

#include "base/base.h"
#include "io/json.h"
#include "io/safetensors.h"

#include <limits.h>

#define DIST_CHECKPOINT_FORMAT "samebits checkpoint"
#define DIST_INDEX "checkpoint.json"
#define DIST_SAVE "save-%lld"
#define DIST_PART DIST_SAVE "/part-%d.safetensors"

enum { DIST_CHECKPOINT_VERSION = 2, DIST_MOST_WRITERS = 1 << 20 };

/* DIRECTORY/NAME */
sb_status dist_path(char path[PATH_MAX], const char *directory, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Refuses a file of another format, or of a later version. */
sb_status dist_load_index(const char *directory, json_t **index, int64_t *save);

/* One writer's file. Starts zeroed, and stays where it is. Close it after a failure too. */
typedef struct dist_part {
    char *path;
    io_mapping file;
    io_safetensors tensors;
} dist_part;

sb_status dist_open_part(dist_part *part, const char *directory, int64_t save, int writer);
void dist_close_part(dist_part *part);

/* False unless it is a list of `count` integers of 0 or more. */
bool dist_read_lengths(const json_t *list, int count, int64_t *lengths);

#endif
