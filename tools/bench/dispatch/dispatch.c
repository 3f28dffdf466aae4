/* Each test forks this process, and a fork takes time in proportion to the memory in use. So while
 * the tests run, those to come are held as text, and the results so far in a temporary file. */
#include "bench/dispatch/dispatch.h"

#include "bench/config.h"
#include "bench/dispatch/console.h"
#include "bench/dispatch/store.h"
#include "bench/dispatch/targets.h"
#include "bench/isolate.h"
#include "bench/results.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LEAST_NAME_WIDTH = 18, MOST_NAME_WIDTH = 64 };

typedef struct session {
    const bench_request *request;
    FILE *outcomes; /* one {"result", "file"} after another */
    size_t outcome_count, result_count;
    double
        start_time; /* in seconds since 1970; it tells this run's results from an earlier one's */
    int name_width;
    bool sound; /* apart from the tests' own failures */
} session;

static const char *id_of(const json_t *entry) {
    return io_text_at(json_object_get(entry, "test"), "run_id");
}

/* It runs in a process of its own, which ends without freeing anything. A broken file stays in the
 * list, since it may have held a test that matches. */
static sb_bench_code list_entries(void *context, json_t *answer) {
    const bench_request *request = ((const session *)context)->request;
    json_t *entries = bench_load_entries(request), *entry;
    json_t *chosen = json_array(), *texts = json_array();
    int64_t width = LEAST_NAME_WIDTH;
    size_t i;
    if (json_array_size(entries) > BENCH_MAX_TESTS)
        return BENCH_INVALID("a run can have at most %d tests", BENCH_MAX_TESTS);
    bench_separate_run_ids(entries);
    json_array_foreach (entries, i, entry) {
        if (request->match && io_get(entry, "test") && !strstr(id_of(entry), request->match))
            continue;
        char *text = json_dumps(entry, JSON_COMPACT);
        const bool is_lost =
            json_array_append(chosen, entry) || json_array_append_new(texts, json_string(text));
        free(text);
        if (is_lost)
            return BENCH_NO_MEMORY;
        width = sb_max(width, (int64_t)strlen(id_of(entry)));
    }
    if (!json_array_size(chosen))
        return BENCH_INVALID("no test has '%s' in its run_id", request->match);
    json_object_set_new(answer, "entries", texts);
    json_object_set_new(answer, "name_width", json_integer(sb_min(width, MOST_NAME_WIDTH)));
    return request->dry_run ? SB_BENCH_OK : sb_bench_code_of(bench_check_outputs(request, chosen));
}

static void complain(session *self, const char *about) {
    bench_complain(about, sb_last_error());
    self->sound = false;
}

/* Takes over both. A write that fails shows when the outcomes are read back. */
static void keep_outcome(session *self, json_t *result, json_t *file) {
    json_t *outcome = json_pack("{s:o,s:o?}", "result", result, "file", file);
    json_dumpf(outcome, self->outcomes, JSON_COMPACT);
    json_decref(outcome);
    self->outcome_count++;
}

static void note_broken_file(session *self, const json_t *entry) {
    const char *file = io_text_at(entry, "file"), *error = io_text_at(entry, "error");
    bench_complain(NULL, error);
    keep_outcome(self,
                 json_pack("{s:s,s:s,s:i,s:s}", "run_id", file, "testcase", file, "result_code",
                           SB_BENCH_CONFIG, "error_msg", error),
                 NULL);
}

static void run_test(session *self, const json_t *entry) {
    json_t *result = bench_run_entry(self->request, entry), *file = NULL;
    json_object_set_new(result, "sequence", json_integer((json_int_t)self->result_count++));
    json_object_set_new(result, "run_started", json_real(self->start_time));
    if (!self->request->dry_run && bench_store_result(result, &file) != SB_OK)
        complain(self, io_text_at(result, "run_id"));
    bench_print_result(self->request, result, self->name_width);
    keep_outcome(self, result, file);
}

static void add_to_summary(const json_t *outcome, json_t *lines, json_t *failures) {
    const json_t *result = json_object_get(outcome, "result");
    const int code = (int)bench_number_at(result, "result_code");
    const char *id = io_text_at(result, "run_id"), *testcase = io_text_at(result, "testcase");
    const double duration = bench_number_at(result, "duration");
    json_array_append_new(lines, json_pack("{s:s,s:s,s:i,s:O?,s:b,s:f}", "run_id", id, "testcase",
                                           testcase, "result_code", code, "result_file",
                                           io_get(outcome, "file"), "skipped",
                                           !io_get(result, "config"), "duration", duration));
    if (code != SB_BENCH_OK)
        json_array_append_new(
            failures, json_pack("{s:s,s:s,s:s,s:i,s:s,s:f}", "test_name", testcase, "run_id", id,
                                "testcase", testcase, "result_code", code, "error",
                                io_text_at(result, "error_msg"), "duration", duration));
}

static void read_outcomes(session *self, json_t *results, json_t *lines, json_t *failures) {
    rewind(self->outcomes);
    for (json_t *outcome; (outcome = json_loadf(self->outcomes, JSON_DISABLE_EOF_CHECK, NULL));) {
        add_to_summary(outcome, lines, failures);
        if (io_get(io_get(outcome, "result"), "config")) /* which a broken file lacks */
            json_array_append(results, io_get(outcome, "result"));
        json_decref(outcome);
    }
    if (json_array_size(lines) == self->outcome_count)
        return;
    sb_fail(SB_ERROR_SYSTEM, "the summary lacks tests, since a temporary file was not written");
    complain(self, NULL);
}

static void conclude(session *self, double seconds) {
    const bench_request *request = self->request;
    json_t *results = json_array(), *lines = json_array(), *failures = json_array();
    read_outcomes(self, results, lines, failures);
    const int total = (int)json_array_size(lines), failed = (int)json_array_size(failures);
    json_t *targets = bench_judge_targets(results), *verdict;
    size_t i;
    self->sound &= !failed;
    json_array_foreach (targets, i, verdict) {
        self->sound &= !strcmp(io_text_at(verdict, "verdict"), "met");
        if (!request->json)
            bench_print_target(verdict);
    }
    char now[32];
    strftime(now, sizeof now, "%Y-%m-%dT%H:%M:%S", localtime(&(time_t){time(NULL)}));
    json_t *summary =
        json_pack("{s:i,s:i,s:i,s:i,s:o,s:s,s:f,s:o,s:o}", "format_version", BENCH_FORMAT_VERSION,
                  "total_tests", total, "successful_tests", total - failed, "failed_tests", failed,
                  "results", lines, "timestamp", now, "total_duration_seconds", seconds,
                  "failed_tests_details", failures, "targets", targets);
    if (!request->dry_run && bench_store_run(request, results, summary) != SB_OK)
        complain(self, NULL);
    if (request->json) {
        json_dumpf(summary, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        printf("%d %s, %d failed\n", total - failed, request->dry_run ? "valid" : "passed", failed);
    }
    json_decref(summary);
    json_decref(results);
}

static void run_entries(session *self, const json_t *texts) {
    const double start = sb_clock();
    for (size_t i = 0; i < json_array_size(texts) && !bench_interrupted(); i++) {
        json_t *entry = json_loads(json_string_value(json_array_get(texts, i)), 0, NULL);
        bench_print_progress(i, json_array_size(texts), id_of(entry));
        (json_object_get(entry, "test") ? run_test : note_broken_file)(self, entry);
        json_decref(entry);
    }
    conclude(self, sb_clock() - start);
}

bool bench_dispatch(const bench_request *request) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    session self = {request, tmpfile(), .sound = true,
                    .start_time = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec};
    json_t *listed = NULL;
    const sb_bench_code code =
        self.outcomes
            ? bench_isolate(list_entries, &self, 0, &listed)
            : BENCH_FAIL(SB_BENCH_SYSTEM, "cannot make a temporary file: %s", strerror(errno));
    self.name_width = (int)bench_number_at(listed, "name_width");
    if (code == SB_BENCH_OK)
        run_entries(&self, json_object_get(listed, "entries"));
    else
        complain(&self, NULL);
    json_decref(listed);
    if (self.outcomes)
        fclose(self.outcomes);
    return self.sound;
}
