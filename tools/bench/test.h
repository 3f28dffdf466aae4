/* One test as its adapter sees it, in the test's own process. */
#ifndef SB_BENCH_TEST_H
#define SB_BENCH_TEST_H

#include "base/base.h"
#include "io/json.h"
#include "io/text.h"
#include "samebits_bench.h"

/* As sb_bench_fail, with a value that the static analyser can see is a failure. */
#define BENCH_FAIL(code, ...) (sb_fail(SB_ERROR_INVALID, __VA_ARGS__), (code))
#define BENCH_INVALID(...) BENCH_FAIL(SB_BENCH_CONFIG, __VA_ARGS__)
#define BENCH_NO_MEMORY BENCH_FAIL(SB_BENCH_SYSTEM, "out of memory")

#define BENCH_TRY(call)                                                                            \
    do {                                                                                           \
        const sb_bench_code tried = (call);                                                        \
        if (tried != SB_BENCH_OK)                                                                  \
            return tried;                                                                          \
    } while (0)

struct sb_bench_test {
    const sb_bench_adapter *adapter;
    const char *name;
    json_t *config;
    char *config_text;
    sb_options settings;
    json_t *metrics;
    json_t *warnings;
    json_t *details; /* further keys of the result */
};

/* Puts `context` before the message if `code` is a failure. */
sb_bench_code bench_blame(const char *context, sb_bench_code code);

/* Reports a scalar metric, and returns it for further keys. It takes over `value`. */
json_t *bench_metric(sb_bench_test *test, const char *name, json_t *value, const char *unit);

/* Null, where JSON has no such number. */
json_t *bench_json_number(double value);

#endif
