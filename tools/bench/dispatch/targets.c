#include "bench/dispatch/targets.h"

#include "bench/config.h"

#include <math.h>

/* No library can be much faster than one that is this near the machine's ceiling. */
static const double at_ceiling = 0.9;

/* For each judged peer of the set, whether it ran in any test. One that lacks only some of the
 * problems is no rival on those, but one that never ran may have been the fastest. */
static json_t *find_peers(const json_t *members) {
    json_t *peers = json_object(), *result, *contender;
    size_t i, j;
    json_array_foreach (members, i, result) {
        json_array_foreach (json_object_get(result, "contenders"), j, contender) {
            const char *name = io_text_at(contender, io_get(contender, "peer") ? "peer" : "name");
            if (json_is_true(io_get(contender, "judged")) && !json_is_true(io_get(peers, name)))
                json_object_set_new(peers, name, json_boolean(!io_get(contender, "unavailable")));
        }
    }
    return peers;
}

/* NULL if the set can be judged. */
static json_t *find_obstacle(const json_t *members) {
    json_t *peers = find_peers(members), *obstacle = NULL, *value;
    const char *name;
    size_t i;
    json_object_foreach (peers, name, value) {
        if (!obstacle && json_is_false(value))
            obstacle = json_sprintf("%s did not run; install it, or take it out of peers", name);
    }
    json_decref(peers);
    json_array_foreach (members, i, value) {
        if (!obstacle && !io_get(value, "ratio"))
            obstacle = json_sprintf("no peer ran in %s", io_text_at(value, "run_id"));
        if (!obstacle &&
            !json_equal(io_get(value, "target"), io_get(json_array_get(members, 0), "target")))
            obstacle = json_sprintf("%s gives the set another geomean or floor than its first test",
                                    io_text_at(value, "run_id"));
    }
    return obstacle;
}

static json_t *judge_set(const json_t *members) {
    json_t *result, *first = json_array_get(members, 0), *target = json_object_get(first, "target");
    const double wanted = bench_number_at(target, "geomean"),
                 floor = bench_number_at(target, "floor");
    double logs = 0, credited_logs = 0, worst = INFINITY;
    const char *worst_test = "";
    bool above_floor = true;
    int count = 0;
    size_t i;
    json_array_foreach (members, i, result) {
        const double ratio = bench_number_at(json_object_get(result, "ratio"), "median");
        if (!ratio)
            continue;
        /* A peer that beats the measured ceiling shows that the true one is at least that high. */
        const double share =
            fmin(bench_number_at(json_object_get(result, "ceiling"), "share"), ratio);
        const double credited = share >= at_ceiling ? fmax(ratio, fmax(wanted, floor)) : ratio;
        logs += log(ratio);
        credited_logs += log(credited);
        above_floor &= credited >= floor;
        count++;
        if (ratio < worst) {
            worst = ratio;
            worst_test = io_text_at(result, "run_id");
        }
    }
    const double credited = exp(credited_logs / count);
    json_t *obstacle = find_obstacle(members);
    const char *verdict = obstacle                                   ? "not judged"
                          : above_floor && credited >= wanted - 1e-9 ? "met"
                                                                     : "missed";
    return json_pack(
        "{s:s,s:O,s:i,s:o,s:o,s:o,s:s,s:b,s:o*,s:O,s:s}", "set", io_text_at(target, "set"),
        "threads", json_object_get(json_object_get(first, "operator"), "threads"), "tests", count,
        "geomean", bench_json_number(exp(logs / count)), "credited_geomean",
        bench_json_number(credited), "worst", bench_json_number(worst), "worst_test", worst_test,
        "partial", obstacle != NULL, "reason", obstacle, "target", target, "verdict", verdict);
}

json_t *bench_judge_targets(const json_t *results) {
    json_t *sets = json_object(), *verdicts = json_array(), *value;
    size_t i;
    json_array_foreach (results, i, value) {
        const json_t *target = io_get(value, "target"), *operation = io_get(value, "operator");
        if (!target || !operation)
            continue;
        json_t *key =
            json_sprintf("%g %s", bench_number_at(operation, "threads"), io_text_at(target, "set"));
        if (!json_object_get(sets, json_string_value(key)))
            json_object_set_new(sets, json_string_value(key), json_array());
        json_array_append(json_object_get(sets, json_string_value(key)), value);
        json_decref(key);
    }
    const char *key;
    json_object_foreach (sets, key, value)
        json_array_append_new(verdicts, judge_set(value));
    json_decref(sets);
    return verdicts;
}
