#include "bench/compare.h"

#include "bench/config.h"
#include "bench/measure/statistics.h"
#include "bench/report/fields.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static json_t *finding(const json_t *result, const char *verdict, bool fails, const char *note) {
    return json_pack("{s:O,s:s,s:b,s:b,s:s}", "run_id", json_object_get(result, "run_id"),
                     "verdict", verdict, "fails", fails, "judged", fails, "note", note);
}

static bool same_at(const json_t *a, const json_t *b, const char *key) {
    const json_t *first = json_object_get(a, key), *second = json_object_get(b, key);
    return first == second || json_equal(first, second);
}

static const json_t *machine_of(const json_t *result) {
    return json_object_get(
        json_array_get(json_object_get(json_object_get(result, "environment"), "cluster"), 0),
        "machine");
}

static double log_at(const json_t *calibration, const char *kernel, const char *key) {
    return log(
        bench_number_at(json_object_get(json_object_get(calibration, "ratios"), kernel), key));
}

/* The logarithm of new time over old. A fastest round may be as far above the undisturbed time as
 * the next one is above it. */
static bench_estimate change_by(const json_t *before, const json_t *after, const char *kernel) {
    const double old = log_at(before, kernel, "best"), new = log_at(after, kernel, "best");
    return (bench_estimate){new - old, new - old - (log_at(after, kernel, "next") - new),
                            new - old + (log_at(before, kernel, "next") - old)};
}

/* If the loops changed speed against each other, the machine was not in the same state throughout
 * one of the runs. Only a clear change by all of them then counts. */
static bool is_blurred(const json_t *before, const json_t *after, double limit) {
    double least = INFINITY, most = -INFINITY;
    const char *kernel;
    json_t *ratio;
    json_object_foreach (json_object_get(before, "ratios"), kernel, ratio) {
        least = fmin(least, change_by(before, after, kernel).median);
        most = fmax(most, change_by(before, after, kernel).median);
    }
    return most - least > limit && least < 1.5 * limit && most > -1.5 * limit;
}

static const char *why_incomparable(const json_t *old, const json_t *new) {
    const json_t *before = json_object_get(old, "calibration"),
                 *after = json_object_get(new, "calibration");
    if (!after || !same_at(before, after, "version"))
        return "the calibration kernels differ";
    if (!same_at(machine_of(old), machine_of(new), "cpu_model") ||
        !same_at(machine_of(old), machine_of(new), "isa"))
        return "the processors differ";
    if (fmin(bench_number_at(before, "rounds"), bench_number_at(after, "rounds")) <
        BENCH_LEAST_FOR_INTERVAL)
        return "fewer than 6 rounds cannot show the noise";
    return NULL;
}

static json_t *judge_time(const json_t *old, const json_t *new, double threshold) {
    const json_t *before = json_object_get(old, "calibration"),
                 *after = json_object_get(new, "calibration");
    const bench_estimate change = change_by(before, after, io_text_at(before, "kernel"));
    const char *obstacle = why_incomparable(old, new);
    if (obstacle || !isfinite(change.low) || !isfinite(change.high))
        return finding(new, "inconclusive", false,
                       obstacle ? obstacle : "a calibration ratio is missing");
    const double limit = log1p(threshold);
    json_t *made;
    if (is_blurred(before, after, limit))
        made = finding(new, "inconclusive", false, "the machine was busier in one of the runs");
    else if (change.median > limit && change.low > limit / 2)
        made = finding(new, "slower", true, "");
    else if (change.median < -limit && change.high < -limit / 2)
        made = finding(new, "faster", false, "");
    else if (change.high > log1p(1.5 * threshold) || change.median > limit)
        made = finding(new, "inconclusive", false, "the noise is too large; use more rounds");
    else
        made = finding(new, "same", false, "");
    json_object_set_new(made, "change", json_real(expm1(change.median)));
    json_object_set_new(made, "low", json_real(expm1(change.low)));
    json_object_set_new(made, "high", json_real(expm1(change.high)));
    return made;
}

/* A copy without the keys that say where, how fast or how often the work is done, rather than
 * what it is. A model may lie elsewhere on another machine, so only its digest speaks for it. */
static json_t *work_in(json_t *config) {
    static const char *const incidental[] = {"output_dir",
                                             "command",
                                             "device",
                                             "device_used",
                                             "level",
                                             "arithmetic",
                                             "threads",
                                             "isa",
                                             "timeout_ms",
                                             "warmup_iterations",
                                             "measured_iterations",
                                             "iterations",
                                             "rounds",
                                             "min_sample_ms",
                                             "peers",
                                             "target",
                                             "max_memory_share",
                                             "model",
                                             "model_path",
                                             "model_config",
                                             "test_dataset",
                                             "request_trace",
                                             "concurrency",
                                             "stream",
                                             "prefill_chunk",
                                             "parallel",
                                             "fully_shard",
                                             "multi_node",
                                             "comment",
                                             "description",
                                             NULL};
    if (!json_is_object(config))
        return json_incref(config);
    json_t *work = json_object(), *value;
    const char *key;
    json_object_foreach (config, key, value) {
        if (key[0] != '_' && !json_is_null(value) && bench_find_name(key, incidental) < 0)
            json_object_set_new(work, key, work_in(value));
    }
    return work;
}

/* An operator's fingerprint covers all its work. A service's covers its trace. */
static bool is_same_work(const json_t *old, const json_t *new) {
    const json_t *before = io_get(old, "operator"), *after = io_get(new, "operator");
    if (io_get(before, "inputs"))
        return same_at(before, after, "fingerprint");
    json_t *old_work = work_in(io_get(old, "config")), *new_work = work_in(io_get(new, "config"));
    const bool is_same = (old_work == new_work || json_equal(old_work, new_work)) &&
                         same_at(before, after, "name") &&
                         (!io_get(before, "fingerprint") || !io_get(after, "fingerprint") ||
                          same_at(before, after, "fingerprint"));
    json_decref(old_work);
    json_decref(new_work);
    return is_same;
}

/* Results from before the key existed are all of version 1. */
static int numerics_of(const json_t *result) {
    return (int)fmin(fmax(bench_number_at(result, "numerics_version"), 1), INT16_MAX);
}

/* Results of format 1 lack the key. */
static const char *arithmetic_of(const json_t *result) {
    const char *name = io_text_at(result, "arithmetic");
    return *name ? name : "ieee";
}

typedef enum bits { BITS_UNKNOWN, BITS_EQUAL, BITS_DIFFERENT } bits;

/* An older result of a language model has only its first sequence's digest, in its contender. */
static bits compare_bits(const json_t *old, const json_t *new) {
    const json_t *before = io_get(old, "operator"), *after = io_get(new, "operator");
    if (bench_number_at(before, "level") != SB_LEVEL_BATCH ||
        bench_number_at(after, "level") != SB_LEVEL_BATCH)
        return BITS_UNKNOWN;
    if (!io_get(before, "digest") || !io_get(after, "digest")) {
        before = report_subject(old);
        after = report_subject(new);
    }
    if (!io_get(before, "digest") || !io_get(after, "digest"))
        return BITS_UNKNOWN;
    return same_at(before, after, "digest") &&
                   same_at(report_subject(old), report_subject(new), "digest")
               ? BITS_EQUAL
               : BITS_DIFFERENT;
}

static json_t *judge_pair(const json_t *old, const json_t *new, double threshold) {
    const bits found = compare_bits(old, new);
    if (found == BITS_DIFFERENT) {
        char note[128] = "the level-3 digest differs";
        if (strcmp(arithmetic_of(old), arithmetic_of(new)) != 0)
            snprintf(note, sizeof note,
                     "the level-3 digest differs, between the arithmetics %.20s and %.20s",
                     arithmetic_of(old), arithmetic_of(new));
        else if (numerics_of(old) != numerics_of(new))
            snprintf(note, sizeof note,
                     "the level-3 digest differs, between numerics versions %d and %d",
                     numerics_of(old), numerics_of(new));
        return finding(new, "bits changed", true, note);
    }
    json_t *made =
        io_get(old, "calibration")
            ? judge_time(old, new, threshold)
            : finding(new, "not timed", false,
                      found == BITS_EQUAL ? "its bits are the same"
                                          : "it has no calibration, and no level-3 digest");
    if (found == BITS_UNKNOWN && !*io_text_at(made, "note") &&
        io_get(report_subject(new), "digest"))
        json_object_set_new(made, "note", json_string("its bits are not compared below level 3"));
    json_object_set_new(made, "judged",
                        json_boolean(found == BITS_EQUAL || io_get(made, "change")));
    return made;
}

/* `new` is wrapped in a list if other results share its run_id. */
static json_t *judge(const json_t *old, const json_t *new, double threshold) {
    if (!new)
        return finding(old, "missing", true, "");
    if (json_is_array(new))
        return finding(json_array_get(new, 0), "failed", true,
                       "several results of the new run have this run_id");
    if (report_failed(new))
        return finding(new, "failed", true, io_text_at(new, "error_msg"));
    if (!old)
        return finding(new, "new", false, "");
    if (report_failed(old))
        return finding(new, "not timed", false, "it failed in the old run");
    if (!is_same_work(old, new))
        return finding(new, "inconclusive", false, "its operator, config or input data changed");
    return judge_pair(old, new, threshold);
}

json_t *bench_numerics_versions(const json_t *old_results, const json_t *new_results) {
    return json_pack("[i,i]", numerics_of(json_array_get(old_results, 0)),
                     numerics_of(json_array_get(new_results, 0)));
}

typedef struct run_name {
    char text[32];
} run_name;

/* The results that lack the key count as one run, before all others. */
static run_name run_of(const json_t *result) {
    run_name name;
    snprintf(name.text, sizeof name.text, "%.17g", bench_number_at(result, "run_started"));
    return name;
}

/* For each run among the old results, the start of the last run that repeated any of its tests. A
 * test that this last run left out has a stale result, or none. Going by the old runs lets both
 * folders be filled by several runs of different tests. */
static json_t *last_repeats(const json_t *old_results, const json_t *new_by_id) {
    json_t *starts = json_object(), *old;
    size_t i;
    json_array_foreach (old_results, i, old) {
        const json_t *new = json_object_get(new_by_id, io_text_at(old, "run_id"));
        const run_name run = run_of(old);
        json_object_set_new(starts, run.text,
                            json_real(fmax(bench_number_at(starts, run.text),
                                           bench_number_at(new, "run_started"))));
    }
    return starts;
}

json_t *bench_compare(const json_t *old_results, const json_t *new_results, double threshold,
                      bool mixes_runs) {
    json_t *by_id = json_object(), *findings = json_array(), *result;
    size_t i;
    json_array_foreach (new_results, i, result) {
        const char *id = io_text_at(result, "run_id");
        json_object_set_new(
            by_id, id, json_object_get(by_id, id) ? json_pack("[O]", result) : json_incref(result));
    }
    json_t *unmatched = json_copy(by_id), *repeats = last_repeats(old_results, by_id);
    json_array_foreach (old_results, i, result) {
        const char *id = io_text_at(result, "run_id");
        const json_t *new = json_object_get(by_id, id);
        const bool is_stale =
            !mixes_runs && json_is_object(new) &&
            bench_number_at(new, "run_started") < bench_number_at(repeats, run_of(result).text);
        json_array_append_new(
            findings, is_stale
                          ? finding(new, "stale", true,
                                    "a later run into its folder left it out; --mixed accepts that")
                          : judge(result, new, threshold));
        json_object_del(unmatched, id);
    }
    const char *id;
    json_object_foreach (unmatched, id, result)
        json_array_append_new(findings, judge(NULL, result, threshold));
    json_decref(repeats);
    json_decref(unmatched);
    json_decref(by_id);
    return findings;
}
