#include "bench/dispatch/keys.h"

#include "bench/config.h"
#include "bench/operator/contest.h"
#include "bench/registry.h"
#include "io/near_names.h"

#include <ctype.h>
#include <string.h>

static const char *const test_keys[] = {"run_id", "testcase", "config", "metrics",
                                        "time",   "success",  NULL};
static const char *const common_keys[] = {
    "device",     "level",         "arithmetic", "threads",           "isa",
    "output_dir", "timeout_ms",    "sweep",      "warmup_iterations", "measured_iterations",
    "rounds",     "min_sample_ms", NULL};

/* One holds the other, or a third of the key's letters are enough to make them equal. */
static bool resembles_one_of(const char *key, const char *const *names) {
    enum { LEAST_TELLING_LENGTH = 5 }; /* "isa" and "time" are parts of too many words */
    for (; names && *names; names++) {
        io_near_names near = {.wanted = key};
        io_near_names_offer(&near, *names);
        if ((size_t)near.distances[0] <= strlen(key) / 3 ||
            (strlen(*names) >= LEAST_TELLING_LENGTH && strstr(key, *names)))
            return true;
    }
    return false;
}

/* Of any adapter, so that a key in the wrong place or the wrong kind of test counts too. */
static bool resembles_a_key(const char *key) {
    char lower[IO_NEAR_NAME_BYTES] = "";
    for (size_t i = 0; key[i] && i + 1 < sizeof lower; i++)
        lower[i] = (char)tolower((unsigned char)key[i]);
    bool found = resembles_one_of(lower, test_keys) || resembles_one_of(lower, common_keys) ||
                 resembles_one_of(lower, bench_contest_stages.keys);
    const sb_bench_adapter *adapter;
    for (int i = 0; !found && (adapter = bench_adapter_at(i)); i++)
        found = resembles_one_of(lower, adapter->keys);
    return found;
}

/* Only the harness's own tests judge these, so a plug-in that does not list one would pass. */
static bool is_gate(const char *key, const json_t *value) {
    return !strcmp(key, "min_ratio") || (!strcmp(key, "target") && io_get(value, "set"));
}

/* A plug-in gets the whole config, and may read more of it than it lists. */
static sb_bench_code check(sb_bench_test *test, const char *where, json_t *object,
                           const char *const *own, const char *const *common, bool for_plugin) {
    const char *key, *nearest;
    json_t *value;
    json_object_foreach (object, key, value) {
        if (!(nearest = bench_nearest_key(key, value, own, common)))
            continue;
        if (for_plugin ? is_gate(key, value) || (own && *own && resembles_a_key(key))
                       : !json_is_string(value) || resembles_a_key(key))
            return bench_refuse_key(where, key, nearest);
        sb_bench_warn(test, "unknown key '%s' in %s is ignored; the nearest known one is '%s'", key,
                      where, nearest);
    }
    return SB_BENCH_OK;
}

sb_bench_code bench_check_outer_keys(sb_bench_test *test, json_t *given) {
    const sb_bench_adapter *adapter = test->adapter;
    BENCH_TRY(check(test, "the test", given, test_keys, NULL, false));
    if (adapter->runner)
        return check(test, "config", test->config, bench_contest_stages.keys, common_keys, false);
    return check(test, "config", test->config, adapter->keys, common_keys,
                 !bench_is_built_in(adapter));
}
