/* A benchmark's config, as far as a dry run reads it. That loads no peer and starts no program. */
#include "bench/dispatch/dispatch.h"
#include "bench/dispatch/store.h"
#include "bench/operator/contest.h"
#include "fuzz.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's name for it
sb_bench_code __wrap_bench_run_stages(sb_bench_test *test, bool only_create, double seconds);

sb_bench_code __wrap_bench_run_stages(sb_bench_test *test, bool only_create, double seconds) {
    const sb_bench_adapter *stages = test->adapter->runner ? &bench_contest_stages : test->adapter;
    void *state = NULL;
    FUZZ_REQUIRE(only_create && seconds > 0);
    test->settings.device = SB_CPU;
    const sb_bench_code code = stages->create ? stages->create(test, &state) : SB_BENCH_OK;
    if (stages->teardown)
        stages->teardown(test, state);
    return code;
}
// NOLINTEND(bugprone-reserved-identifier)

void fuzz_config(const char *data, size_t size) {
    fuzz_write("config.json", data, size);
    const bench_request request = {(char *[]){"config.json"}, 1, "output", json_object(),
                                   .dry_run = true};
    json_t *entries = bench_load_entries(&request);
    if (json_array_size(entries) <= BENCH_MAX_TESTS)
        bench_separate_run_ids(entries);
    for (size_t i = 0; i < json_array_size(entries) && i < 3; i++)
        if (json_object_get(json_array_get(entries, i), "test"))
            json_decref(bench_run_entry(&request, json_array_get(entries, i)));
    json_decref(entries);
    json_decref(request.overrides);
}
