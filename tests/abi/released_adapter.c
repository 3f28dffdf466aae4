/* A benchmark adapter on the first release's headers, which reports what it finds in its problem.
 */
#include "released/samebits_bench.h"

static sb_bench_code describe(const sb_bench_problem *problem, const char *way, void **state) {
    (void)way;
    (void)state;
    return sb_bench_fail(SB_BENCH_BACKEND, "%s size, level %d, %d threads, packed %u, cached %d",
                         problem->settings.size == sizeof(sb_options) ? "my" : "another",
                         problem->settings.level, problem->settings.threads, problem->packed,
                         problem->cached);
}

static sb_bench_code never_runs(void *state, int64_t calls, double *seconds) {
    (void)state;
    *seconds = (double)calls;
    return SB_BENCH_OTHER;
}

static const sb_bench_runner runner = {.size = sizeof runner, .open = describe, .run = never_runs};
static const sb_bench_adapter released = {
    .size = sizeof released, .category = "operator", .framework = "released", .runner = &runner};

SB_BENCH_REGISTER(&released);
