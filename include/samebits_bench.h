/* Adapters for `samebits bench`. docs/adapters.md is the guide to this header.
 *
 * The samebits command supplies these functions, and those of samebits.h, to the plug-ins that it
 * loads. A plug-in therefore links against nothing. */
#ifndef SAMEBITS_BENCH_H
#define SAMEBITS_BENCH_H

#include "samebits.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A result's result_code. */
typedef enum sb_bench_code {
    SB_BENCH_OK = 0,
    SB_BENCH_CONFIG = 1,
    SB_BENCH_BACKEND = 2,      /* the thing under test failed, or gave wrong values */
    SB_BENCH_INCOMPATIBLE = 3, /* a sound request that this machine or adapter cannot serve */
    SB_BENCH_SYSTEM = 4,
    SB_BENCH_OTHER = 5,
    SB_BENCH_TIMEOUT = 6
} sb_bench_code;

/* Sets the message that goes with a failure, and returns `code`. */
SB_API sb_bench_code sb_bench_fail(sb_bench_code code, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The code for a status of the library, whose message stands. */
SB_API sb_bench_code sb_bench_code_of(sb_status status);

/* ---- Reading a test ----------------------------------------------------------------------- */

typedef struct sb_bench_test sb_bench_test;

/* The testcase after its category and framework: "Add" in "operator.InfiniCore.Add". */
SB_API const char *sb_bench_name(const sb_bench_test *test);

/* The settings in force. The process has them too. */
SB_API const sb_options *sb_bench_settings(const sb_bench_test *test);

/* Each reads one key of the config. An absent or null key leaves `value` as it is. A value of the
 * wrong type, or outside low to high, is SB_BENCH_CONFIG. Text lasts as long as the test. */
SB_API sb_bench_code sb_bench_integer(const sb_bench_test *test, const char *key, int64_t low,
                                      int64_t high, int64_t *value);
SB_API sb_bench_code sb_bench_number(const sb_bench_test *test, const char *key, double low,
                                     double high, double *value);
SB_API sb_bench_code sb_bench_text(const sb_bench_test *test, const char *key, const char **value);

/* The whole config as JSON, for nested values. */
SB_API const char *sb_bench_config(const sb_bench_test *test);

/* ---- Reporting ---------------------------------------------------------------------------- */

/* These copy their arguments. Text is UTF-8, and a number that is not finite is stored as null. */

SB_API void sb_bench_scalar(sb_bench_test *test, const char *name, double value, const char *unit);

/* `values` holds row after row. The series also becomes a CSV file beside the result. */
SB_API void sb_bench_series(sb_bench_test *test, const char *name, const char *unit,
                            const char *const *columns, int column_count, const double *values,
                            int64_t row_count);

SB_API void sb_bench_warn(sb_bench_test *test, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Does the work `calls` times. `*seconds` arrives negative. Set it only if the work is timed by a
 * clock of its own, such as a device's. */
typedef sb_bench_code sb_bench_work(void *state, int64_t calls, double *seconds);

/* Times `work` as the config's iteration counts say, and reports a call's milliseconds, with their
 * spread, as the metric `name`. `samebits compare` judges the test's first such metric. */
SB_API sb_bench_code sb_bench_time(sb_bench_test *test, const char *name, sb_bench_work *work,
                                   void *state);

/* ---- Running an operator in another library ----------------------------------------------- */

/* The harness owns this struct and may append fields. It lasts from `open` to `close`. */
typedef struct sb_bench_problem {
    const char *op; /* as in the operator table */
    int input_count;
    int output_count;
    sb_tensor operands[SB_MAX_INPUTS + SB_MAX_OUTPUTS]; /* strided, on the CPU; outputs last */
    const sb_attr *attrs;
    int attr_count;
    struct {
        size_t size;
        int level, threads, isa, device;
    } first_settings;   /* the start of `settings`, where a plug-in built on 0.1.0 reads them */
    uint32_t packed;    /* bit i: input i is constant, so it may be packed in `open` */
    int cached;         /* time the one-call form, not a plan made in `open` */
    const char *source; /* the peer's `library` or `callable`, or NULL */
    int replayed;       /* time the replay of a graph that holds the call */
    sb_options settings;
    int room_for_settings[6];
} sb_bench_problem;

enum {
    SB_BENCH_UNCHECKED = 1, /* a yardstick, such as memcpy, that does not compute the result */
    SB_BENCH_HEEDS_ISA = 2  /* the instruction set in force reaches it */
};

/* One library's form of the operators. With it, the harness makes the data, checks the values,
 * tests the invariances, and times the library as a test's subject or as a peer. */
typedef struct sb_bench_runner {
    size_t size; /* sizeof(sb_bench_runner) */
    unsigned flags;
    /* NULL, or names ending in NULL if it has several ways, such as gemm and gemv. Each is timed.
     */
    const char *const *ways;
    /* SB_BENCH_INCOMPATIBLE declines a problem or a way. After any failure, `close` is called if
     * `*state` was set. */
    sb_bench_code (*open)(const sb_bench_problem *problem, const char *way, void **state);
    sb_bench_work *run;
    /* May be NULL. Brings the latest outputs to the operands, if `run` leaves them elsewhere. */
    sb_bench_code (*fetch)(void *state);
    const char *(*version)(void *state); /* may be NULL */
    void (*close)(void *state);
} sb_bench_runner;

/* ---- Adapters ----------------------------------------------------------------------------- */

/* Each test has a process of its own, in which the stages run in order until one fails. Any stage
 * but `process` may be NULL. */
typedef struct sb_bench_adapter {
    size_t size; /* sizeof(sb_bench_adapter) */
    /* The first two parts of its testcases: letters, digits, '_' and '-', in any letter case. */
    const char *category;
    const char *framework;
    const char *summary;
    const char *const *keys; /* the config keys that it reads, ending in NULL */

    /* Reads and checks the config. --dry-run stops after it. */
    sb_bench_code (*create)(sb_bench_test *test, void **state);
    sb_bench_code (*setup)(sb_bench_test *test, void *state);
    sb_bench_code (*process)(sb_bench_test *test, void *state);
    /* Always runs, with whatever `create` stored in `*state`, which starts as NULL. After a crash
     * or at the time limit it runs in a signal handler, for at most three seconds. */
    void (*teardown)(sb_bench_test *test, void *state);

    /* In the category "operator", in place of the keys and the stages. */
    const sb_bench_runner *runner;
} sb_bench_adapter;

#ifndef SB_BENCH_SYMBOL
#define SB_BENCH_SYMBOL sb_bench_plugin_adapters
#endif
SB_API extern const sb_bench_adapter *const SB_BENCH_SYMBOL[];

/* Ends a file of adapters: SB_BENCH_REGISTER(&first, &second); */
#define SB_BENCH_REGISTER(...) const sb_bench_adapter *const SB_BENCH_SYMBOL[] = {__VA_ARGS__, NULL}

#ifdef __cplusplus
}
#endif

#endif
