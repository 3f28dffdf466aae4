/* One test: from its entry to its adapter and settings, and from its findings to its result. */
#include "bench/config.h"
#include "bench/dispatch/dispatch.h"
#include "bench/dispatch/keys.h"
#include "bench/dispatch/store.h"
#include "bench/registry.h"
#include "bench/results.h"
#include "io/json_settings.h"
#include "io/near_names.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

typedef struct run {
    const bench_request *request;
    json_t *given; /* the test, as its file has it */
    json_t *result;
    char category[80], framework[80];
    sb_bench_test test;
} run;

static void lower_case(char *text) {
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

static sb_bench_code find_adapter(run *self) {
    const char *testcase = io_text_at(self->given, "testcase");
    int end = 0;
    if (sscanf(testcase, "%79[^.].%79[^.]%n", self->category, self->framework, &end) != 2 ||
        (testcase[end] && testcase[end] != '.'))
        return BENCH_INVALID("the testcase '%s' must read category.framework.name", testcase);
    self->test.name = testcase + end + (testcase[end] == '.');
    lower_case(self->category);
    return bench_find_adapter(self->category, self->framework, &self->test.adapter);
}

static sb_bench_code apply_overrides(run *self) {
    const bench_request *request = self->request;
    json_t *config = self->test.config, *device = io_get(request->overrides, "device");
    if (!self->test.adapter->runner && (request->against || io_get(request->overrides, "library") ||
                                        io_get(request->overrides, "min_ratio")))
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                          "--library, --against and --min-ratio apply to operator tests only; "
                          "leave this test out, with --match for example");
    if (device && io_get(config, "device") && !json_equal(io_get(config, "device"), device))
        json_object_set(self->result, "original_device", io_get(config, "device"));
    json_object_update(config, request->overrides);
    if (!request->against)
        return SB_BENCH_OK;
    if (!io_get(config, "peers"))
        json_object_set_new(config, "peers", json_array());
    json_array_append_new(json_object_get(config, "peers"),
                          json_pack("{s:o}", "library", io_json_text(request->against)));
    return SB_BENCH_OK;
}

/* A plug-in's name and shapes mean what it likes, so only the harness's own tests are touched. */
static sb_bench_code apply_sweep_point(sb_bench_test *test, const json_t *entry) {
    const bool is_operator = test->adapter->runner != NULL;
    if (!is_operator && !bench_is_built_in(test->adapter))
        return SB_BENCH_OK;
    if (*io_text_at(entry, "name"))
        test->name = io_text_at(entry, "name");
    return !is_operator && io_get(io_get(io_get(entry, "sweep"), "point"), "shape")
               ? BENCH_INVALID("only an operator test can sweep over shape")
               : SB_BENCH_OK;
}

/* InfiniMetrics names a vendor, as text or as {gpu_platform, device_ids, cpu_only}. Its inference
 * tests write accelerator for gpu_platform. */
static sb_bench_code read_device(const json_t *config, int *device) {
    json_t *value = io_get(config, "device");
    const char *name = getenv("SAMEBITS_DEVICE");
    *device = SB_CPU;
    if (!value)
        return name && *name ? sb_bench_code_of(sb_setting_parse(SB_SETTING_DEVICE, name, device))
                             : SB_BENCH_OK;
    BENCH_TRY(bench_check_keys("device", value,
                               BENCH_NAMES("gpu_platform", "accelerator", "device_ids", "cpu_only"),
                               NULL));
    const char *vendor = io_get(value, "gpu_platform") ? "gpu_platform" : "accelerator";
    name = json_is_true(json_object_get(value, "cpu_only")) ? "cpu"
           : json_is_object(value)                          ? io_text_at(value, vendor)
                                                            : json_string_value(value);
    if (!name || !*name)
        return bench_refuse("device", value, "a name such as \"cpu\" or \"nvidia\"");
    char spelled[32];
    const double ordinal = json_number_value(json_array_get(io_get(value, "device_ids"), 0));
    if (!strcasecmp(name, "nvidia") || !strcasecmp(name, "cuda"))
        snprintf(spelled, sizeof spelled, "cuda:%g", ordinal);
    else
        snprintf(spelled, sizeof spelled, "%s", name);
    lower_case(spelled);
    if (sb_setting_parse(SB_SETTING_DEVICE, spelled, device) == SB_OK)
        return SB_BENCH_OK;
    return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "the device '%s' is not available; " BENCH_USE_THE_CPU,
                      name);
}

/* A GPU does not survive a fork, so only the test's own process may open it. */
static sb_bench_code resolve_settings(sb_bench_test *test) {
    int device;
    BENCH_TRY(read_device(test->config, &device));
    BENCH_TRY(bench_read_settings(test->config, &test->settings));
    test->settings.device = SB_CPU;
    BENCH_TRY(sb_bench_code_of(sb_options_resolve(&test->settings)));
    test->settings.device = device;
    return SB_BENCH_OK;
}

static sb_bench_code check_metric_list(const json_t *given) {
    json_t *asked, *metric;
    size_t i;
    BENCH_TRY(bench_read_list(given, "metrics", &asked));
    json_array_foreach (asked, i, metric) {
        if (!json_is_string(metric) && !*io_text_at(metric, "name"))
            return bench_refuse("a metric", metric, "an object with a name");
        BENCH_TRY(bench_check_keys(
            "metrics", metric, BENCH_NAMES("name", "type", "value", "unit", "raw_data_url"), NULL));
    }
    return SB_BENCH_OK;
}

static sb_bench_code prepare_and_run(run *self, const json_t *entry) {
    sb_bench_test *test = &self->test;
    BENCH_TRY(apply_overrides(self));
    BENCH_TRY(apply_sweep_point(test, entry));
    BENCH_TRY(bench_check_outer_keys(test, self->given));
    double limit_ms = 600e3;
    const char *output = NULL;
    BENCH_TRY(check_metric_list(self->given));
    BENCH_TRY(sb_bench_text(test, "output_dir", &output));
    BENCH_TRY(sb_bench_number(test, "timeout_ms", 1, 1e12, &limit_ms));
    BENCH_TRY(resolve_settings(test));
    json_object_set_new(self->result, "arithmetic",
                        io_json_setting(SB_SETTING_ARITHMETIC, test->settings.arithmetic));
    test->config_text = json_dumps(test->config, JSON_COMPACT);
    const double limit = self->request->timeout_seconds;
    return bench_run_stages(test, self->request->dry_run, limit ? limit : limit_ms / 1e3);
}

/* Those asked for, in that order, and the rest apart. */
static void sort_metrics(run *self, bool complete) {
    json_t *asked = io_get(self->given, "metrics"), *rest = self->test.metrics, *wanted;
    json_t *chosen = json_array_size(asked) ? json_array() : json_copy(rest);
    if (!json_array_size(asked))
        json_array_clear(rest);
    size_t i;
    json_array_foreach (asked, i, wanted) {
        io_near_names near = {.wanted = json_is_string(wanted) ? json_string_value(wanted)
                                                               : io_text_at(wanted, "name")};
        size_t at = 0;
        for (; at < json_array_size(rest) &&
               strcmp(io_text_at(json_array_get(rest, at), "name"), near.wanted) != 0;
             at++)
            io_near_names_offer(&near, io_text_at(json_array_get(rest, at), "name"));
        if (json_array_append(chosen, json_array_get(rest, at)) == 0)
            json_array_remove(rest, at);
        else if (complete)
            sb_bench_warn(&self->test, "this test gives no metric '%s'%s%s", near.wanted,
                          near.count ? "; it also has " : "", io_near_names_text(&near));
    }
    json_object_set_new(self->result, "metrics", chosen);
    json_object_set(self->result, "other_metrics", rest);
}

/* A dashboard takes the framework from the testcase, so that must name whoever did the work. */
static void record_framework(run *self) {
    const sb_bench_adapter *adapter = self->test.adapter;
    const char *framework = adapter ? adapter->framework : "samebits", *name = self->test.name;
    const bool replaced = name && strcasecmp(framework, self->framework) != 0 &&
                          (adapter || bench_is_replaced(self->framework));
    if (name && (adapter || replaced))
        json_object_set_new(
            self->result, "testcase",
            json_sprintf("%s.%s%s%s", self->category, framework, *name ? "." : "", name));
    json_object_set_new(self->result, "framework", json_string(framework));
    if (replaced) {
        json_object_set_new(self->result, "original_framework", json_string(self->framework));
        json_object_set(self->result, "original_testcase",
                        json_object_get(self->given, "testcase"));
    }
    const json_t *subject = json_array_get(json_object_get(self->test.details, "contenders"), 0);
    const char *version = io_text_at(subject, "version");
    json_object_set_new(
        self->result, "environment",
        bench_environment(
            framework, *version || strcmp(framework, "samebits") != 0 ? version : sb_version(),
            replaced ? self->framework : NULL, io_get(self->test.details, "accelerator")));
    json_object_del(self->test.details, "accelerator");
}

/* InfiniMetrics' results have these keys in their config. */
static void record_config(run *self, const char *file) {
    json_t *config = self->test.config;
    json_object_set_new(config, "output_dir",
                        io_json_text(bench_output_folder(self->request, config)));
    if (!strcmp(self->category, "hardware"))
        json_object_set_new(config, "command", json_sprintf("samebits bench %s", file));
    json_object_set(config, "_testcase", json_object_get(self->result, "testcase"));
    json_object_set(config, "_run_id", json_object_get(self->result, "run_id"));
    json_object_set(config, "_time", json_object_get(self->result, "time"));
    json_object_set(self->result, "config", config);
}

json_t *bench_run_entry(const bench_request *request, const json_t *entry) {
    json_t *given = json_object_get(entry, "test");
    const json_t *config = json_object_get(given, "config");
    char now[32];
    strftime(now, sizeof now, "%Y-%m-%d %H:%M:%S", localtime(&(time_t){time(NULL)}));
    run self = {request, given,
                json_pack("{s:i,s:i,s:O,s:s,s:O}", "format_version", BENCH_FORMAT_VERSION,
                          "numerics_version", SB_NUMERICS_VERSION, "run_id",
                          json_object_get(given, "run_id"), "time", now, "testcase",
                          json_object_get(given, "testcase")),
                .test = {.config = json_is_object(config) ? json_deep_copy(config) : json_object(),
                         .settings = SB_OPTIONS_INIT,
                         .metrics = json_array(),
                         .warnings = json_array(),
                         .details = json_object()}};
    const double start = sb_clock();
    sb_bench_code code = find_adapter(&self);
    if (code == SB_BENCH_OK)
        code = io_get(entry, "error") ? BENCH_INVALID("%s", io_text_at(entry, "error"))
                                      : prepare_and_run(&self, entry);

    json_object_set_new(self.result, "success", json_integer(code != SB_BENCH_OK));
    json_object_set_new(self.result, "result_code", json_integer(code));
    if (code != SB_BENCH_OK)
        json_object_set_new(self.result, "error_msg", io_json_text(sb_last_error()));
    json_object_set_new(self.result, "duration", json_real(sb_clock() - start));
    record_framework(&self);
    record_config(&self, io_text_at(entry, "file"));
    sort_metrics(&self, code == SB_BENCH_OK && !request->dry_run);
    json_object_set(self.result, "warnings", self.test.warnings);
    json_object_set(self.result, "sweep", json_object_get(entry, "sweep"));
    json_object_update(self.result, self.test.details);

    free(self.test.config_text);
    json_t *const held[] = {self.test.config, self.test.metrics, self.test.warnings,
                            self.test.details};
    for (int i = 0; i < SB_COUNT(held); i++)
        json_decref(held[i]);
    return self.result;
}
