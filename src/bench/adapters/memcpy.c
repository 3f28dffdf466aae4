/* operator.memcpy: the time to copy the first input over the output, as a yardstick for moves. */
#include "bench/elements.h"
#include "bench/measure/team.h"

#include <stdlib.h>
#include <string.h>

static void copy_share(const void *context, int thread, int threads) {
    const sb_bench_problem *problem = context;
    const sb_tensor *from = &problem->operands[0], *to = &problem->operands[problem->input_count];
    const bench_span span = bench_share_of(sb_tensor_bytes(to), thread, threads);
    memcpy(bench_lowest_byte(to) + span.first, bench_lowest_byte(from) + span.first, span.size);
}

static sb_bench_code open_copy(const sb_bench_problem *problem, const char *way, void **state) {
    const sb_tensor *from = &problem->operands[0], *to = &problem->operands[problem->input_count];
    (void)way;
    if (sb_tensor_bytes(from) != sb_tensor_bytes(to) || from->data == to->data)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                          "it needs a separate output of the first input's size");
    bench_team *team = *state = malloc(sizeof *team);
    if (!team)
        return BENCH_NO_MEMORY;
    *team = (bench_team){problem->settings.threads, copy_share, problem};
    return SB_BENCH_OK;
}

static const sb_bench_runner runner = {.size = sizeof runner,
                                       .flags = SB_BENCH_UNCHECKED,
                                       .open = open_copy,
                                       .run = bench_team_work,
                                       .close = free};

static const sb_bench_adapter adapter = {.size = sizeof adapter,
                                         .category = "operator",
                                         .framework = "memcpy",
                                         .summary = "a threaded copy of the same bytes",
                                         .runner = &runner};

SB_BENCH_REGISTER(&adapter);
