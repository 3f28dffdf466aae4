#include "bench/results.h"

#include "io/failure.h"
#include "io/json.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static sb_status no_memory(void) { return IO_FAIL(SB_ERROR_MEMORY, "no memory for the results"); }

static sb_status cannot_read(const char *path, int error) {
    return IO_FAIL(SB_ERROR_SYSTEM, "cannot read %s: %s", path, strerror(error));
}

static sb_status add_result(const char *path, json_t *result, json_t *found) {
    /* First, because a newer format may differ in anything else. */
    const double version = json_number_value(json_object_get(result, "format_version"));
    if (version > BENCH_FORMAT_VERSION)
        return IO_FAIL(SB_ERROR_UNSUPPORTED,
                       "%s has format_version %g, and this release reads up to %d: use a newer one",
                       path, version, BENCH_FORMAT_VERSION);
    if (!json_is_string(json_object_get(result, "run_id")))
        return IO_INVALID("%s is not a result: it has no string \"run_id\"", path);
    if (!json_is_string(json_object_get(result, "testcase")))
        return IO_INVALID("%s is not a result: it has no string \"testcase\"", path);
    return json_array_append(found, result) ? no_memory() : SB_OK;
}

static sb_status add_document(const char *path, json_t *document, json_t *found) {
    if (!json_is_array(document))
        return add_result(path, document, found);
    for (size_t i = 0; i < json_array_size(document); i++) {
        const sb_status status = add_result(path, json_array_get(document, i), found);
        if (status != SB_OK)
            return IO_FAIL(status, "entry %zu of %s", i + 1, sb_last_error());
    }
    return SB_OK;
}

static sb_status read_file(const char *path, json_t *found) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return cannot_read(path, errno);
    json_error_t problem;
    json_t *document = json_loadf(file, JSON_DECODE_ANY, &problem);
    fclose(file);
    if (!document)
        return IO_INVALID("%s is not valid JSON: line %d: %s", path, problem.line, problem.text);
    const sb_status status = add_document(path, document, found);
    json_decref(document);
    return status;
}

static bool is_folder(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static sb_status read_folder(const char *path, int levels_below, json_t *found);

static sb_status read_entry(const char *folder, const char *name, int levels_below, json_t *found) {
    char path[PATH_MAX];
    const char *separator = folder[strlen(folder) - 1] == '/' ? "" : "/";
    if (snprintf(path, sizeof path, "%s%s%s", folder, separator, name) >= (int)sizeof path)
        return cannot_read(folder, ENAMETOOLONG);
    if (is_folder(path))
        return levels_below > 0 && name[0] != '.' ? read_folder(path, levels_below - 1, found)
                                                  : SB_OK;
    return fnmatch("*_results.json", name, 0) == 0 ? read_file(path, found) : SB_OK;
}

/* macOS keeps a file's attributes beside it, under its name with "._" in front. */
static int is_content(const struct dirent *entry) { return strncmp(entry->d_name, "._", 2) != 0; }

/* Not glob, which would read a pattern into the folder's own name. */
static sb_status read_folder(const char *path, int levels_below, json_t *found) {
    struct dirent **entries;
    const int count = scandir(path, &entries, is_content, alphasort);
    if (count < 0)
        return cannot_read(path, errno);
    sb_status status = SB_OK;
    for (int i = 0; i < count; i++) {
        if (status == SB_OK)
            status = read_entry(path, entries[i]->d_name, levels_below, found);
        free(entries[i]);
    }
    free(entries);
    return status;
}

typedef struct sort_key {
    json_int_t sequence;
    const char *run_id;
    size_t index; /* breaks ties, which qsort would leave to the C library */
} sort_key;

static int compare_keys(const void *left, const void *right) {
    const sort_key *a = left, *b = right;
    if (a->sequence != b->sequence)
        return a->sequence < b->sequence ? -1 : 1;
    const int order = strcmp(a->run_id, b->run_id);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

static sort_key key_at(const json_t *found, size_t index) {
    const json_t *result = json_array_get(found, index);
    const json_t *sequence = json_object_get(result, "sequence");
    return (sort_key){json_is_integer(sequence) ? json_integer_value(sequence) : LLONG_MAX,
                      json_string_value(json_object_get(result, "run_id")), index};
}

static sb_status sort_results(const char *path, const json_t *found, json_t **results) {
    const size_t count = json_array_size(found);
    if (count == 0)
        return IO_INVALID("no results found in %s%s", path,
                          is_folder(path) ? ": it has no *_results.json, nor do its folders" : "");
    sort_key *keys = calloc(count, sizeof *keys);
    if (!keys)
        return no_memory();
    for (size_t i = 0; i < count; i++)
        keys[i] = key_at(found, i);
    qsort(keys, count, sizeof *keys, compare_keys);
    *results = json_array();
    for (size_t i = 0; i < count; i++)
        *results = io_json_append(*results, json_incref(json_array_get(found, keys[i].index)));
    free(keys);
    return *results ? SB_OK : no_memory();
}

sb_status bench_load_results(const char *path, json_t **results) {
    *results = NULL;
    json_t *found = json_array();
    if (!found)
        return no_memory();
    sb_status status = is_folder(path) ? read_folder(path, 1, found) : read_file(path, found);
    if (status == SB_OK)
        status = sort_results(path, found, results);
    json_decref(found);
    return status;
}
