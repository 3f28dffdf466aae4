#include "bench/dispatch/dispatch.h"

#include "bench/config.h"
#include "bench/dispatch/console.h"
#include "bench/dispatch/store.h"
#include "bench/dispatch/targets.h"
#include "bench/isolate.h"
#include "bench/results.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

typedef struct session {
    const bench_request *request;
    json_t *results;
    json_t *lines, *failures; /* of the summary */
    int name_width;
    bool sound; /* apart from the tests' own failures */
} session;

static void add_line(session *self, const json_t *result, json_t *file) {
    const int code = (int)bench_number_at(result, "result_code");
    const char *id = io_text_at(result, "run_id"), *testcase = io_text_at(result, "testcase");
    const double duration = bench_number_at(result, "duration");
    json_array_append_new(self->lines,
                          json_pack("{s:s,s:s,s:i,s:o?,s:b,s:f}", "run_id", id, "testcase",
                                    testcase, "result_code", code, "result_file", file, "skipped",
                                    !io_get(result, "config"), "duration", duration));
    if (code != SB_BENCH_OK)
        json_array_append_new(
            self->failures, json_pack("{s:s,s:s,s:s,s:i,s:s,s:f}", "test_name", testcase, "run_id",
                                      id, "testcase", testcase, "result_code", code, "error",
                                      io_text_at(result, "error_msg"), "duration", duration));
}

static void note_broken_file(session *self, const json_t *entry) {
    const char *file = io_text_at(entry, "file"), *error = io_text_at(entry, "error");
    json_t *stand_in = json_pack("{s:s,s:s,s:i,s:s}", "run_id", file, "testcase", file,
                                 "result_code", SB_BENCH_CONFIG, "error_msg", error);
    bench_complain(NULL, error);
    add_line(self, stand_in, NULL);
    json_decref(stand_in);
}

static void run_test(session *self, const json_t *entry) {
    json_t *result = bench_run_entry(self->request, entry), *file = NULL;
    json_object_set_new(result, "sequence",
                        json_integer((json_int_t)json_array_size(self->results)));
    if (!self->request->dry_run && bench_store_result(result, &file) != SB_OK) {
        bench_complain(io_text_at(result, "run_id"), sb_last_error());
        self->sound = false;
    }
    bench_print_result(self->request, result, self->name_width);
    add_line(self, result, file);
    json_array_append_new(self->results, result);
}

static const char *id_of(const json_t *entry) {
    return io_text_at(json_object_get(entry, "test"), "run_id");
}

/* Takes over `entries`. A broken file stays, since it may have held a test that matches. */
static json_t *choose(session *self, json_t *entries) {
    json_t *chosen = json_array(), *entry;
    size_t i;
    json_array_foreach (entries, i, entry) {
        if (!self->request->match || !json_object_get(entry, "test") ||
            strstr(id_of(entry), self->request->match)) {
            json_array_append(chosen, entry);
            self->name_width =
                (int)sb_min(sb_max(self->name_width, (int64_t)strlen(id_of(entry))), 64);
        }
    }
    json_decref(entries);
    return chosen;
}

static void conclude(session *self, double seconds) {
    const bench_request *request = self->request;
    const int total = (int)json_array_size(self->lines),
              failed = (int)json_array_size(self->failures);
    json_t *targets = bench_judge_targets(self->results), *verdict;
    size_t i;
    json_array_foreach (targets, i, verdict) {
        self->sound &= strcmp(io_text_at(verdict, "verdict"), "missed") != 0;
        if (!request->json)
            bench_print_target(verdict);
    }
    char now[32];
    strftime(now, sizeof now, "%Y-%m-%dT%H:%M:%S", localtime(&(time_t){time(NULL)}));
    json_t *summary =
        json_pack("{s:i,s:i,s:i,s:i,s:O,s:s,s:f,s:O,s:o}", "format_version", BENCH_FORMAT_VERSION,
                  "total_tests", total, "successful_tests", total - failed, "failed_tests", failed,
                  "results", self->lines, "timestamp", now, "total_duration_seconds", seconds,
                  "failed_tests_details", self->failures, "targets", targets);
    if (!request->dry_run && json_array_size(self->results) &&
        bench_store_run(self->results, summary) != SB_OK) {
        bench_complain(NULL, sb_last_error());
        self->sound = false;
    }
    if (request->json) {
        json_dumpf(summary, stdout, JSON_COMPACT);
        putchar('\n');
    } else {
        printf("%d %s, %d failed\n", total - failed, request->dry_run ? "valid" : "passed", failed);
    }
    json_decref(summary);
}

bool bench_dispatch(const bench_request *request) {
    const double start = sb_clock();
    session self = {request,      json_array(),     json_array(),
                    json_array(), .name_width = 18, .sound = true};
    json_t *entries = bench_load_entries(request), *entry;
    if (json_array_size(entries) > BENCH_MAX_TESTS) {
        sb_fail(SB_ERROR_INVALID, "a run can have at most %d tests", BENCH_MAX_TESTS);
        json_array_clear(entries);
    } else {
        bench_separate_run_ids(entries);
        entries = choose(&self, entries);
        if (!json_array_size(entries))
            sb_fail(SB_ERROR_INVALID, "no test has '%s' in its run_id", request->match);
    }
    size_t i;
    json_array_foreach (entries, i, entry) {
        if (bench_interrupted())
            break;
        bench_print_progress(i, json_array_size(entries), id_of(entry));
        (json_object_get(entry, "test") ? run_test : note_broken_file)(&self, entry);
    }
    if (json_array_size(entries))
        conclude(&self, sb_clock() - start);
    else
        bench_complain(NULL, sb_last_error());
    const bool passed = self.sound && json_array_size(entries) && !json_array_size(self.failures);
    json_t *const held[] = {entries, self.results, self.lines, self.failures};
    for (int each = 0; each < SB_COUNT(held); each++)
        json_decref(held[each]);
    return passed;
}
