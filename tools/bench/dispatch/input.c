/* Reads the config files, and the folders of them. */
#include "bench/config.h"
#include "bench/dispatch/dispatch.h"
#include "io/failure.h"
#include "io/mapping.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

static void add_failure(json_t *entries, const char *path) {
    json_array_append_new(entries, json_pack("{s:o,s:o}", "file", io_json_text(path), "error",
                                             io_json_text(sb_last_error())));
}

static sb_status parse(const char *path, const io_mapping *file, json_t **document) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (file->size > BENCH_MAX_CONFIG_BYTES)
        return IO_INVALID("%s is larger than the limit of %d MiB", path,
                          BENCH_MAX_CONFIG_BYTES >> 20);
    if (file->size == 0)
        return IO_INVALID("%s is empty", path);
    if (memchr(file->bytes, 0, file->size))
        return IO_INVALID("%s is not UTF-8 text, as JSON must be; save it as UTF-8", path);
    const size_t skipped = file->size >= 3 && !memcmp(file->bytes, byte_order_mark, 3) ? 3 : 0;
    json_error_t error;
    *document = json_loadb((const char *)file->bytes + skipped, file->size - skipped,
                           JSON_REJECT_DUPLICATES, &error);
    return *document ? SB_OK
                     : IO_INVALID("%s, line %d, column %d: %s", path, error.line, error.column,
                                  error.text);
}

static sb_status read_tests(const char *path, json_t **tests) {
    io_mapping file = {0};
    IO_TRY(io_map(path, &file));
    const sb_status status = parse(path, &file, tests);
    io_unmap(&file);
    IO_TRY(status);
    if (json_is_object(*tests))
        *tests = io_json_append(json_array(), *tests);
    return json_array_size(*tests) ? SB_OK : IO_INVALID("%s holds no tests", path);
}

static void load_file(const bench_request *request, const char *path, json_t *entries) {
    json_t *tests = NULL, *test;
    size_t i;
    if (read_tests(path, &tests) != SB_OK)
        add_failure(entries, path);
    json_array_foreach (tests, i, test) {
        if (json_array_size(entries) > BENCH_MAX_TESTS)
            break;
        if (!*io_text_at(test, "testcase")) {
            sb_fail(SB_ERROR_INVALID,
                    "%s: test %zu has no testcase, such as \"operator.samebits.Add\"", path, i + 1);
            add_failure(entries, path);
            continue;
        }
        json_t *entry = json_pack("{s:o,s:O}", "file", io_json_text(path), "test", test);
        bench_expand(entry, request->overrides, entries);
        json_decref(entry);
    }
    json_decref(tests);
}

static int is_config(const struct dirent *entry) {
    const char *extension = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && extension && !strcasecmp(extension, ".json");
}

static void load_folder(const bench_request *request, const char *folder, json_t *entries) {
    struct dirent **names = NULL;
    const int count = scandir(folder, &names, is_config, alphasort);
    if (count <= 0) {
        sb_fail(SB_ERROR_INVALID, "%s: %s", folder,
                count ? strerror(errno) : "it has no .json files");
        add_failure(entries, folder);
    }
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX + NAME_MAX + 2];
        snprintf(path, sizeof path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/",
                 names[i]->d_name);
        load_file(request, path, entries);
        free(names[i]);
    }
    free(names);
}

json_t *bench_load_entries(const bench_request *request) {
    json_t *entries = json_array();
    for (int i = 0; i < request->input_count; i++) {
        struct stat status;
        if (!stat(request->inputs[i], &status) && S_ISDIR(status.st_mode))
            load_folder(request, request->inputs[i], entries);
        else
            load_file(request, request->inputs[i], entries);
    }
    return entries;
}
