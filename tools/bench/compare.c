#include "bench/compare.h"

#include "bench/config.h"
#include "bench/measure/statistics.h"

#include <math.h>
#include <string.h>

static json_t *finding(const json_t *result, const char *verdict, bool fails, const char *note) {
    return json_pack("{s:O,s:s,s:b,s:s}", "run_id", json_object_get(result, "run_id"), "verdict",
                     verdict, "fails", fails, "note", note);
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

static json_t *judge(const json_t *old, const json_t *new, double threshold) {
    if (!new)
        return finding(old, "missing", true, "");
    if (bench_number_at(new, "result_code"))
        return finding(new, "failed", true, io_text_at(new, "error_msg"));
    if (!old)
        return finding(new, "new", false, "");
    if (bench_number_at(old, "result_code"))
        return finding(new, "not timed", false, "it failed in the old run");
    const json_t *before = json_object_get(old, "operator"),
                 *after = json_object_get(new, "operator");
    if (before && !same_at(before, after, "fingerprint"))
        return finding(new, "inconclusive", false,
                       "its operator, attributes or input data changed");
    if (bench_number_at(before, "level") == SB_LEVEL_BATCH &&
        bench_number_at(after, "level") == SB_LEVEL_BATCH && !same_at(before, after, "digest"))
        return finding(new, "bits changed", true, "the level-3 digest differs");
    return io_get(old, "calibration") ? judge_time(old, new, threshold)
                                      : finding(new, "not timed", false, "it has no calibration");
}

json_t *bench_compare(const json_t *old_results, const json_t *new_results, double threshold) {
    json_t *by_id = json_object(), *findings = json_array(), *result;
    size_t i;
    json_array_foreach (new_results, i, result)
        json_object_set(by_id, io_text_at(result, "run_id"), result);
    json_t *unmatched = json_copy(by_id);
    json_array_foreach (old_results, i, result) {
        const char *id = io_text_at(result, "run_id");
        json_array_append_new(findings, judge(result, json_object_get(by_id, id), threshold));
        json_object_del(unmatched, id);
    }
    const char *id;
    json_object_foreach (unmatched, id, result)
        json_array_append_new(findings, judge(NULL, result, threshold));
    json_decref(unmatched);
    json_decref(by_id);
    return findings;
}
