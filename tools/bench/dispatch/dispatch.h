/* From config files to result files. */
#ifndef SB_BENCH_DISPATCH_DISPATCH_H
#define SB_BENCH_DISPATCH_DISPATCH_H

#include "bench/test.h"

enum { BENCH_MAX_TESTS = 10000, BENCH_MAX_CONFIG_BYTES = 16 << 20 };

/* What the command line asks for. */
typedef struct bench_request {
    char *const *inputs;
    int input_count;
    const char *output;  /* NULL leaves it to each config */
    json_t *overrides;   /* config keys that win over each test's own */
    const char *against; /* another build, as one more peer */
    const char *match;
    double timeout_seconds; /* 0 leaves it to each config */
    bool dry_run, verbose, json;
} bench_request;

/* Runs the tests, and says whether all went well. It prints its findings and its failures. */
bool bench_dispatch(const bench_request *request);

/* Its steps. An entry is {"file", "test"}, with "sweep" for a point of one, and with "error" for
 * a failure that showed before the test could run. A file that is not read has no "test". If a
 * case of the sweep chooses the operator or the test_type, "name" holds that. */

json_t *bench_load_entries(const bench_request *request);

/* Appends the entry, or one for each point of its sweep. It changes the entry's test. */
void bench_expand(json_t *entry, const json_t *overrides, json_t *entries);

/* Returns the entry's result, which is not yet stored. */
json_t *bench_run_entry(const bench_request *request, const json_t *entry);

/* Runs the adapter's stages in a process of their own, and fills in the test's findings. */
sb_bench_code bench_run_stages(sb_bench_test *test, bool only_create, double limit_seconds);

/* The result's "environment". `replaced` is the framework that the config named, or NULL. */
/* `accelerator` has the `type` and `model` of the device that was used; NULL for the CPU. */
json_t *bench_environment(const char *framework, const char *version, const char *replaced,
                          json_t *accelerator);

#define BENCH_USE_THE_CPU "add --device cpu to run this test on the CPU"

#endif
