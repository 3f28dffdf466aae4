#include "bench/dispatch/store.h"

#include "bench/config.h"
#include "bench/results.h"
#include "bench/support.h"
#include "io/failure.h"
#include "io/foreign.h"
#include "io/output.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

typedef struct file_name {
    char text[NAME_MAX];
} file_name;

/* Each run of characters outside Python's [\w.-] becomes one '_'. A name of more than `limit`
 * bytes is cut there. */
static file_name name_for(const char *text, size_t length, size_t limit) {
    static locale_t unicode;
    unicode = unicode ? unicode : newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    const locale_t before = uselocale(unicode);
    file_name name = {""};
    bool in_run = false;
    for (size_t used = 0, size = 1; length && used < limit; text += size, length -= size) {
        wchar_t letter = 0;
        size = mbrtowc(&letter, text, length, &(mbstate_t){0});
        size = size && size <= length ? size : 1;
        const bool kept =
            iswalnum((wint_t)letter) || letter == '_' || letter == '.' || letter == '-';
        if (kept || !in_run) {
            memcpy(name.text + used, kept ? text : "_", kept ? size : 1);
            used += kept ? size : 1;
        }
        in_run = !kept;
    }
    uselocale(before);
    return name;
}

enum { STEM_BYTES = 160, PART_BYTES = 60 };

static file_name stem_of(const json_t *test) {
    const char *id = io_text_at(test, "run_id");
    return name_for(id, strlen(id), STEM_BYTES);
}

void bench_separate_run_ids(json_t *entries) {
    json_t *uses = json_object(), *entry;
    size_t i;
    json_array_foreach (entries, i, entry) {
        json_t *test = json_object_get(entry, "test");
        if (!test)
            continue;
        json_t *id = json_incref(json_object_get(test, "run_id"));
        const file_name first = stem_of(test);
        /* A stem that was cut short would lose a number at its end. */
        const char *format = strlen(first.text) + 8 < STEM_BYTES ? "%2$s.%1$d" : "%1$d.%2$s";
        int number = (int)bench_number_at(uses, first.text);
        while (json_object_get(uses, stem_of(test).text))
            json_object_set_new(test, "run_id",
                                json_sprintf(format, ++number, json_string_value(id)));
        json_object_set_new(uses, first.text, json_integer(number));
        json_object_set_new(uses, stem_of(test).text, json_integer(1));
        json_decref(id);
    }
    json_decref(uses);
}

__attribute__((format(printf, 2, 3))) static sb_status path_of(bench_path *path, const char *format,
                                                               ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    return length < PATH_MAX ? SB_OK : IO_INVALID("the path %.80s... is too long", path->text);
}

static sb_status make_folders(bench_path path) {
    for (char *slash = path.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path.text, 0777) && errno != EEXIST)
            return IO_FAIL(SB_ERROR_SYSTEM, "cannot make the folder %s: %s", path.text,
                           strerror(errno));
        *slash = '/';
    }
    return SB_OK;
}

/* Takes over `text`, which is NULL if memory ran out. */
static sb_status write_text(const bench_path *path, char *text) {
    sb_status status = text ? make_folders(*path) : IO_FAIL(SB_ERROR_MEMORY, "out of memory");
    if (status == SB_OK)
        status = io_write_file(path->text, (io_piece[]){{text, strlen(text)}, {"\n", 1}}, 2);
    free(text);
    return status;
}

static sb_status write_json(const bench_path *path, const json_t *value) {
    return write_text(path, json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(15)));
}

static char *csv_of(const json_t *metric) {
    char *text = NULL;
    size_t size, i, j;
    json_t *row, *cell;
    FILE *csv = open_memstream(&text, &size);
    if (!csv)
        return NULL;
    json_array_foreach (json_object_get(metric, "columns"), j, cell) {
        fputs(j ? "," : "", csv);
        io_print_csv_cell(csv, json_string_value(cell));
    }
    json_array_foreach (json_object_get(metric, "rows"), i, row) {
        json_array_foreach (row, j, cell) {
            fputc(j ? ',' : '\n', csv);
            if (json_is_number(cell))
                fprintf(csv, "%.15g", json_number_value(cell));
        }
    }
    fclose(csv);
    return text;
}

const char *bench_output_folder(const bench_request *request, const json_t *config) {
    const char *named = io_text_at(config, "output_dir");
    return request->output ? request->output : *named ? named : "./output";
}

static const char *folder_of(const json_t *result) {
    return io_text_at(json_object_get(result, "config"), "output_dir");
}

static file_name category_of(const json_t *test) {
    const char *testcase = io_text_at(test, "testcase");
    file_name name = name_for(testcase, strcspn(testcase, "."), PART_BYTES);
    for (char *letter = name.text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return *name.text ? name : (file_name){"unknown"};
}

static sb_status result_path(bench_path *path, const char *folder, const json_t *test) {
    return path_of(path, "%s/%s/%s_results.json", folder, category_of(test).text,
                   stem_of(test).text);
}

static void add_urls(json_t *urls, const json_t *metrics) {
    json_t *metric;
    size_t i;
    json_array_foreach (metrics, i, metric)
        json_object_set_new(urls, io_text_at(metric, "raw_data_url"), json_true());
}

/* Fails unless the file is absent, or holds results of ours. InfiniMetrics' own have the same
 * names, but lack two keys. The CSV files that ours name become keys of `urls`, unless it is NULL.
 */
static sb_status check_earlier_results(const bench_path *path, json_t *urls) {
    json_t *results, *result;
    size_t i;
    if (!io_is_taken(path->text))
        return SB_OK;
    bool are_ours = bench_load_results(path->text, &results) == SB_OK;
    json_array_foreach (results, i, result) {
        are_ours &= io_get(result, "format_version") && io_get(result, "sequence");
        add_urls(urls, io_get(result, "metrics"));
        add_urls(urls, io_get(result, "other_metrics"));
    }
    json_decref(results);
    return are_ours ? SB_OK : io_refuse_foreign(path->text);
}

static sb_status check_test_outputs(const char *folder, const json_t *test, json_t *seen_folders) {
    bench_path path;
    IO_TRY(result_path(&path, folder, test));
    IO_TRY(check_earlier_results(&path, NULL));
    if (json_object_get(seen_folders, folder))
        return SB_OK;
    json_object_set_new_nocheck(seen_folders, folder, json_true());
    IO_TRY(path_of(&path, "%s/metrics.json", folder));
    return check_earlier_results(&path, NULL);
}

sb_status bench_check_outputs(const bench_request *request, const json_t *entries) {
    json_t *seen_folders = json_object();
    sb_status status = SB_OK;
    for (size_t i = 0; i < json_array_size(entries) && status == SB_OK; i++) {
        const json_t *test = json_object_get(json_array_get(entries, i), "test");
        if (test)
            status = check_test_outputs(bench_output_folder(request, io_get(test, "config")), test,
                                        seen_folders);
    }
    json_decref(seen_folders);
    return status;
}

/* The files are numbered, and skip a name that is taken by anything but this test's earlier
 * result. */
static sb_status store_series(const json_t *result, const char *key, const json_t *earlier_urls,
                              int *count) {
    json_t *metric;
    size_t i;
    json_array_foreach (json_object_get(result, key), i, metric) {
        const char *name = io_text_at(metric, "name");
        bench_path url, path;
        if (!json_object_get(metric, "rows"))
            continue;
        do {
            IO_TRY(path_of(&url, "./%s/%s_%d_%s.csv", category_of(result).text,
                           stem_of(result).text, ++*count,
                           name_for(name, strlen(name), PART_BYTES).text));
            IO_TRY(path_of(&path, "%s/%s", folder_of(result), url.text + 2));
        } while (io_is_taken(path.text) && !json_object_get(earlier_urls, url.text));
        IO_TRY(write_text(&path, csv_of(metric)));
        json_object_set_new(metric, "raw_data_url", json_string(url.text));
    }
    return SB_OK;
}

static sb_status store_result(json_t *result, json_t *earlier_urls, json_t **path) {
    bench_path file;
    int series = 0;
    IO_TRY(result_path(&file, folder_of(result), result));
    IO_TRY(check_earlier_results(&file, earlier_urls));
    IO_TRY(store_series(result, "metrics", earlier_urls, &series));
    IO_TRY(store_series(result, "other_metrics", earlier_urls, &series));
    IO_TRY(write_json(&file, result));
    *path = io_json_text(file.text);
    return SB_OK;
}

sb_status bench_store_result(json_t *result, json_t **path) {
    json_t *earlier_urls = json_object();
    const sb_status status = store_result(result, earlier_urls, path);
    json_decref(earlier_urls);
    return status;
}

/* InfiniMetrics' dashboard looks for the summary beside the folder, but nothing may leave a folder
 * that --output names. The file's name holds only the second, so a run waits rather than replace
 * the one before it. */
static sb_status store_summary(const bench_request *request, const char *folder,
                               const json_t *summary, json_t *written) {
    bench_path parent, path;
    IO_TRY(path_of(&path, "%s%s", folder, request->output ? "" : "/.."));
    if (!realpath(path.text, parent.text))
        return IO_FAIL(SB_ERROR_SYSTEM, "cannot find %s: %s", path.text, strerror(errno));
    if (json_object_get(written, parent.text))
        return SB_OK;
    json_object_set_new_nocheck(written, parent.text, json_true());
    do {
        char now[32];
        strftime(now, sizeof now, "%Y%m%d_%H%M%S", localtime(&(time_t){time(NULL)}));
        IO_TRY(path_of(&path, "%s/summary_output/dispatcher_summary_%s.json", parent.text, now));
    } while (!access(path.text, F_OK) && !usleep(50000));
    return write_json(&path, summary);
}

static sb_status store_list(const char *folder, const json_t *results) {
    bench_path path;
    IO_TRY(path_of(&path, "%s/metrics.json", folder));
    IO_TRY(check_earlier_results(&path, NULL));
    return write_json(&path, results);
}

sb_status bench_store_run(const bench_request *request, const json_t *results,
                          const json_t *summary) {
    json_t *folders = json_object(), *parents = json_object(), *value;
    const char *folder;
    size_t i;
    json_array_foreach (results, i, value) {
        if (!json_object_get(folders, folder_of(value)))
            json_object_set_new(folders, folder_of(value), json_array());
        json_array_append(json_object_get(folders, folder_of(value)), value);
    }
    sb_status status = SB_OK;
    json_object_foreach (folders, folder, value) {
        sb_status own = store_list(folder, value);
        own = own == SB_OK ? store_summary(request, folder, summary, parents) : own;
        status = own == SB_OK ? status : own;
    }
    json_decref(folders);
    json_decref(parents);
    return status;
}
