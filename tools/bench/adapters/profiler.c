/* profiler.samebits: what recording adds to each operator, and what an export costs. */
#include "bench/config.h"
#include "bench/measure/ceilings.h"
#include "bench/measure/memory.h"
#include "bench/measure/race.h"
#include "bench/python/process.h"
#include "bench/support.h"
#include "prof/export.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LENGTH = 8, GRAPH_TASKS = 16, EXPORTED_SHAPES = 64, TASKS_PER_RANGE = 100, OFF = -1 };

typedef struct profiled {
    sb_bench_test *test;
    bool exports;
    bench_call_form form;
    int level;
    int64_t tasks;
    double most_seconds, most_megabytes;
    bench_schedule schedule;

    bench_path folder;
    float data[3][EXPORTED_SHAPES];
    sb_tensor tensors[3];
    sb_plan *plan;
    sb_graph *graph;
} profiled;

static sb_bench_code check(sb_status status) {
    return status == SB_OK ? SB_BENCH_OK : sb_bench_code_of(status);
}

static sb_bench_code create(sb_bench_test *test, void **state) {
    profiled *self = *state = calloc(1, sizeof *self);
    if (!self)
        return BENCH_NO_MEMORY;
    *self = (profiled){.test = test,
                       .exports = !strcasecmp(test->name, "Export"),
                       .form = BENCH_CACHED,
                       .level = SB_PROF_L1,
                       .tasks = 1000000};
    if (!self->exports && strcasecmp(test->name, "Overhead") != 0)
        return BENCH_INVALID("the profiler's tests are Overhead and Export, not '%s'", test->name);
    if (test->settings.device != SB_CPU)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                          "the profiler is measured on the CPU only; add --device cpu");
    if (!self->exports)
        BENCH_TRY(bench_forbid_keys(test->config, "Overhead",
                                    BENCH_NAMES("tasks", "max_seconds", "max_megabytes")));
    BENCH_TRY(bench_read_call_form(test->config, &self->form));
    BENCH_TRY(
        bench_read_choice(test->config, "task_time", BENCH_NAMES("l0", "l1", "l2"), &self->level));
    BENCH_TRY(sb_bench_integer(test, "tasks", 1, 1000000000, &self->tasks));
    BENCH_TRY(sb_bench_number(test, "max_seconds", 1e-9, 1e9, &self->most_seconds));
    BENCH_TRY(sb_bench_number(test, "max_megabytes", 1e-9, 1e9, &self->most_megabytes));
    BENCH_TRY(bench_read_target(test, !self->exports));
    return bench_read_schedule(test->config, &self->schedule);
}

static sb_status add(profiled *self, sb_stream *stream) {
    return sb_add(&self->tensors[0], &self->tensors[1], &self->tensors[2], stream);
}

static sb_status capture(profiled *self, sb_stream *stream) {
    SB_TRY(sb_capture_begin(stream, NULL, 0));
    for (int i = 0; i < GRAPH_TASKS; i++)
        SB_TRY(add(self, stream));
    return sb_capture_end(stream, &self->graph);
}

static sb_bench_code setup(sb_bench_test *test, void *state) {
    profiled *self = state;
    sb_tensor *tensors = self->tensors;
    sb_stream *stream;
    (void)test;
    if (getenv("SAMEBITS_PROF"))
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "the profiler cannot be measured under itself");
    self->folder = bench_support_path("profile");
    for (int i = 0; i < 3; i++)
        BENCH_TRY(
            check(sb_tensor_init(&tensors[i], self->data[i], SB_F32, 1, (int64_t[]){LENGTH})));
    BENCH_TRY(check(sb_plan_op(&self->plan, "add",
                               (const sb_tensor *[]){tensors, tensors + 1, tensors + 2}, 3, NULL, 0,
                               NULL)));
    BENCH_TRY(check(sb_stream_create(&stream, SB_CPU, 0)));
    const sb_bench_code code = check(capture(self, stream));
    sb_stream_destroy(stream);
    return code;
}

/* Returns how many it ran: whole graphs only. */
static int64_t run_adds(profiled *self, int64_t count, sb_status *status) {
    void *const data[] = {self->data[0], self->data[1], self->data[2]};
    int64_t done = 0;
    for (; done < count && *status == SB_OK; done += self->form == BENCH_REPLAYED ? GRAPH_TASKS : 1)
        *status = self->form == BENCH_CACHED ? add(self, NULL)
                  : self->form == BENCH_PLANNED
                      ? sb_run(self->plan, data, NULL, NULL)
                      : sb_graph_run(self->graph, NULL, 0, NULL, 0, NULL, NULL);
    return done;
}

/* ---- Overhead ---- */

typedef struct contender {
    profiled *self; /* NULL for PyTorch */
    int level;
} contender;

static sb_bench_code time_torch(bool is_profiled, int64_t calls, double *seconds) {
    json_t *reply;
    BENCH_TRY(bench_ask_python(json_pack("{s:s,s:b,s:I}", "do", "profile", "profiled", is_profiled,
                                         "calls", (json_int_t)calls),
                               NULL, 0, &reply));
    *seconds = bench_number_at(reply, "seconds");
    json_decref(reply);
    return SB_BENCH_OK;
}

/* Starting and stopping are left out on both sides. Writing the records to their file is not. */
static sb_bench_code time_adds(void *state, int64_t calls, double *seconds) {
    const contender *who = state;
    if (!who->self)
        return time_torch(who->level != OFF, calls, seconds);
    sb_status status = who->level == OFF
                           ? SB_OK
                           : sb_prof_start(who->self->folder.text, (sb_prof_level)who->level);
    const double start = sb_clock();
    const int64_t done = run_adds(who->self, calls, &status);
    *seconds = (sb_clock() - start) * (double)calls / (double)sb_max(done, 1);
    if (who->level != OFF && status == SB_OK)
        status = sb_prof_stop();
    bench_remove_tree(who->self->folder.text);
    return check(status);
}

static void report_estimate(sb_bench_test *test, const char *name, bench_estimate estimate,
                            const char *unit) {
    json_t *spread = bench_estimate_json(estimate);
    json_object_update(bench_metric(test, name, bench_json_number(estimate.median), unit), spread);
    json_decref(spread);
}

/* Reports a pair of lanes, without and with a profiler, and returns what that adds. */
static bench_estimate report_pair(sb_bench_test *test, const bench_lane pair[2], const char *plain,
                                  const char *name) {
    double values[BENCH_MAX_ROUNDS];
    for (int64_t round = 0; round < pair->round_count; round++)
        values[round] = 1e9 * (pair[1].rounds[round] - pair[0].rounds[round]);
    const bench_estimate added = bench_estimate_median(values, pair->round_count);
    report_estimate(test, plain, bench_lane_ratio(pair, NULL, 1e9), "ns");
    report_estimate(test, name, added, "ns");
    return added;
}

/* Of the medians, since one round's difference can be all noise. Ours counts as at least 1 ns. */
static void report_ratio(sb_bench_test *test, bench_estimate theirs, bench_estimate ours) {
    const bench_estimate ratio = {theirs.median / fmax(ours.median, 1),
                                  theirs.low / fmax(ours.high, 1), theirs.high / fmax(ours.low, 1)};
    json_t *entry = bench_estimate_json(ratio);
    json_object_set_new(entry, "peer", json_string("torch.profiler"));
    json_object_set_new(test->details, "ratio", entry);
    report_estimate(test, "profiler.torch_added_over_ours", ratio, "x");
}

static sb_bench_code measure_overhead(profiled *self) {
    contender contenders[] = {{self, OFF}, {self, self->level}, {NULL, OFF}, {NULL, SB_PROF_L0}};
    bench_lane lanes[4] = {0}, *entered[4];
    for (int i = 0; i < 4; i++) {
        lanes[i] = (bench_lane){.name = "add", .work = time_adds, .state = &contenders[i]};
        entered[i] = &lanes[i];
    }
    sb_bench_code code = time_torch(false, 1, &(double){0});
    const bool has_torch = code == SB_BENCH_OK;
    if (code == SB_BENCH_INCOMPATIBLE)
        sb_bench_warn(self->test, "torch.profiler is left out: %s", sb_last_error());
    if (has_torch || code == SB_BENCH_INCOMPATIBLE)
        code = bench_race(self->test, &self->schedule, entered, has_torch ? 4 : 2);
    if (code == SB_BENCH_OK) {
        json_object_set_new(self->test->details, "operator",
                            json_pack("{s:s,s:i}", "name", "add", "threads", 1));
        const bench_estimate ours =
            report_pair(self->test, lanes, "profiler.unprofiled", "profiler.added");
        if (has_torch)
            report_ratio(self->test,
                         report_pair(self->test, lanes + 2, "profiler.torch_unprofiled",
                                     "profiler.torch_added"),
                         ours);
    }
    for (int i = 0; i < 4; i++)
        bench_lane_release(&lanes[i]);
    return code;
}

/* ---- Export ---- */

/* Every range has a name of its own, and the one-call form changes its shape with each. */
static sb_status record_tasks(profiled *self) {
    SB_TRY(sb_prof_start(self->folder.text, (sb_prof_level)self->level));
    sb_status status = SB_OK;
    for (int64_t done = 0, step = 0; done < self->tasks && status == SB_OK; step++) {
        char name[32];
        snprintf(name, sizeof name, "step %lld", (long long)step);
        for (int i = 0; i < 3; i++)
            self->tensors[i].shape[0] = 1 + step % EXPORTED_SHAPES;
        SB_TRY(sb_range_push(name));
        done += run_adds(self, sb_min(TASKS_PER_RANGE, self->tasks - done), &status);
        SB_TRY(sb_range_pop());
    }
    SB_TRY(status);
    return sb_prof_stop();
}

static void export_and_exit(const profiled *self) {
    json_t *summary;
    if (prof_export(self->folder.text, bench_measure_ceilings, &summary) != SB_OK)
        fprintf(stderr, "samebits: %s\n", sb_last_error());
    _exit(bench_number_at(summary, "tasks") >= (double)self->tasks ? 0 : 1);
}

/* In a process of its own, whose peak memory is then the export's. */
static sb_bench_code measure_export(profiled *self) {
    struct rusage usage;
    int status;
    BENCH_TRY(check(record_tasks(self)));
    const double start = sb_clock();
    const pid_t child = fork();
    if (child == 0)
        export_and_exit(self);
    if (child < 0 || wait4(child, &status, 0, &usage) < 0)
        return BENCH_FAIL(SB_BENCH_SYSTEM, "cannot run the export: %s", strerror(errno));
    const double seconds = sb_clock() - start;
    if (status != 0)
        return BENCH_FAIL(SB_BENCH_BACKEND, "the export failed, or lost tasks");
    const double megabytes = bench_resident_bytes(&usage) / 1e6;
    sb_bench_scalar(self->test, "profiler.export_time", seconds, "s");
    sb_bench_scalar(self->test, "profiler.export_memory", megabytes, "MB");
    const bool missed = (self->most_seconds && seconds > self->most_seconds) ||
                        (self->most_megabytes && megabytes > self->most_megabytes);
    if (self->most_seconds || self->most_megabytes)
        bench_metric(self->test, "profiler.export_target", json_string(missed ? "missed" : "met"),
                     "");
    return missed ? BENCH_FAIL(SB_BENCH_OTHER,
                               "the export took %.3g s and %.0f MB, which is over max_seconds or "
                               "max_megabytes",
                               seconds, megabytes)
                  : SB_BENCH_OK;
}

static sb_bench_code process(sb_bench_test *test, void *state) {
    profiled *self = state;
    (void)test;
    return self->exports ? measure_export(self) : measure_overhead(self);
}

static void teardown(sb_bench_test *test, void *state) {
    profiled *self = state;
    (void)test;
    if (!self)
        return;
    if (*self->folder.text)
        bench_remove_tree(self->folder.text);
    sb_graph_release(self->graph);
    sb_plan_release(self->plan);
    free(self);
}

static const sb_bench_adapter adapter = {
    .size = sizeof adapter,
    .category = "profiler",
    .framework = "samebits",
    .summary = "Overhead, beside torch.profiler's; or the time and memory of an Export",
    .keys = (const char *const[]){"call", "task_time", "target", "tasks", "max_seconds",
                                  "max_megabytes", NULL},
    .create = create,
    .setup = setup,
    .process = process,
    .teardown = teardown};

SB_BENCH_REGISTER(&adapter);
