#include "dist/checkpoint/files.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_INDEX_BYTES = 1 << 30 };

sb_status dist_path(char path[PATH_MAX], const char *directory, const char *format, ...) {
    char name[2 * NAME_MAX + 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    if (!directory || !*directory)
        return SB_INVALID("a checkpoint needs the name of a folder");
    if (snprintf(path, PATH_MAX, "%s/%s", directory, name) >= PATH_MAX)
        return SB_INVALID("the path %.100s... is too long", directory);
    return SB_OK;
}

sb_status dist_load_index(const char *directory, json_t **index, int64_t *save) {
    char path[PATH_MAX];
    const char *format;
    json_int_t version, number = 0;
    SB_TRY(dist_path(path, directory, DIST_INDEX));
    SB_TRY(io_json_load(path, MOST_INDEX_BYTES, index));
    sb_status status = SB_OK;
    if (json_unpack(*index, "{s:s,s:I}", "format", &format, "version", &version) ||
        strcmp(format, DIST_CHECKPOINT_FORMAT) != 0)
        status = SB_INVALID("%.400s is not the index of a samebits checkpoint", path);
    else if (version > DIST_CHECKPOINT_VERSION)
        status = SB_FAIL(SB_ERROR_UNSUPPORTED,
                         "%.400s has version %lld, but this samebits reads up to %d", path,
                         (long long)version, DIST_CHECKPOINT_VERSION);
    else if (json_unpack(*index, "{s:I}", "save", &number) || number < 1 || number == INT64_MAX)
        status = SB_INVALID("%.400s is damaged: it names no save", path);
    if (status != SB_OK) {
        json_decref(*index);
        *index = NULL;
    }
    *save = number;
    return status;
}

sb_status dist_open_part(dist_part *part, const char *directory, int64_t save, int writer) {
    char path[PATH_MAX];
    SB_TRY(dist_path(path, directory, DIST_PART, (long long)save, writer));
    if (!(part->path = strdup(path)))
        return SB_FAIL(SB_ERROR_MEMORY, "out of memory");
    SB_TRY(io_map(path, &part->file));
    return io_safetensors_open(part->path, &part->file, &part->tensors);
}

void dist_close_part(dist_part *part) {
    io_safetensors_close(&part->tensors);
    io_unmap(&part->file);
    free(part->path);
    *part = (dist_part){0};
}

bool dist_read_lengths(const json_t *list, int count, int64_t *lengths) {
    bool are_sound = json_is_array(list) && json_array_size(list) == (size_t)count;
    for (int i = 0; are_sound && i < count; i++) {
        lengths[i] = json_integer_value(json_array_get(list, (size_t)i));
        are_sound = json_is_integer(json_array_get(list, (size_t)i)) && lengths[i] >= 0;
    }
    return are_sound;
}
