/* test.faults: fails as its config says, and writes each stage that it reaches to stages.log.
 * operator.careless: an f32 add that misses its last element.
 * operator.steady: an add that always claims a minute, which is far from any ceiling. */
#include "samebits_bench.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sb_bench_code reach(sb_bench_test *test, const char *stage) {
    FILE *log = fopen("stages.log", "a");
    fprintf(log, "%s\n", stage);
    fclose(log);
    const char *at = "", *how = "";
    sb_bench_text(test, "at", &at);
    sb_bench_text(test, "how", &how);
    if (strcmp(at, stage) != 0)
        return SB_BENCH_OK;
    if (!strcmp(how, "crash"))
        raise(SIGSEGV);
    if (!strcmp(how, "exit"))
        exit(0);
    while (!strcmp(how, "hang"))
        pause();
    return sb_bench_fail(SB_BENCH_BACKEND, "it failed in %s", stage);
}

static sb_bench_code create(sb_bench_test *test, void **state) {
    return (void)state, reach(test, "create");
}
static sb_bench_code setup(sb_bench_test *test, void *state) {
    return (void)state, reach(test, "setup");
}
static void teardown(sb_bench_test *test, void *state) { (void)state, reach(test, "teardown"); }

static sb_bench_code process(sb_bench_test *test, void *state) {
    (void)state;
    puts("chatter");
    sb_bench_series(test, "odd/name", "", (const char *const[]){"=1+1", "a,\"b\""}, 2,
                    (const double[]){1, 2, 3, 4.5}, 2);
    return reach(test, "process");
}

static const sb_bench_adapter faults = {.size = sizeof faults,
                                        .category = "test",
                                        .framework = "faults",
                                        .keys = (const char *const[]){"at", "how", NULL},
                                        .create = create,
                                        .setup = setup,
                                        .process = process,
                                        .teardown = teardown};

static sb_bench_code open_add(const sb_bench_problem *problem, const char *way, void **state) {
    (void)way;
    *state = (void *)problem;
    return SB_BENCH_OK;
}

static sb_bench_code add_but_the_last(void *state, int64_t calls, double *seconds) {
    const sb_tensor *operands = ((const sb_bench_problem *)state)->operands;
    const float *a = operands[0].data, *b = operands[1].data;
    for (int64_t i = 0; i < sb_tensor_count(operands) - 1; i++)
        ((float *)operands[2].data)[i] = a[i] + b[i];
    *seconds = 1e-3 * (double)calls;
    return SB_BENCH_OK;
}

/* Its clock is its own, so that a gate against it has one answer on any machine. */
static sb_bench_code add_in_a_minute(void *state, int64_t calls, double *seconds) {
    const sb_tensor *operands = ((const sb_bench_problem *)state)->operands;
    *seconds = 60 * (double)calls;
    return sb_bench_code_of(sb_add(&operands[0], &operands[1], &operands[2], NULL));
}

static const sb_bench_runner careless_runner = {
    .size = sizeof(sb_bench_runner), .open = open_add, .run = add_but_the_last};
static const sb_bench_runner steady_runner = {
    .size = sizeof(sb_bench_runner), .open = open_add, .run = add_in_a_minute};
static const sb_bench_adapter careless = {.size = sizeof careless,
                                          .category = "operator",
                                          .framework = "careless",
                                          .runner = &careless_runner};
static const sb_bench_adapter steady = {
    .size = sizeof steady, .category = "operator", .framework = "steady", .runner = &steady_runner};

SB_BENCH_REGISTER(&faults, &careless, &steady);
