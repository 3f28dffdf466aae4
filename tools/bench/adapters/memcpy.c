/* operator.memcpy: the time to copy the first input over the output, as a yardstick for moves.
 * On a GPU, it is a copy within the device that reads and writes as many bytes as the operator. */
#include "bench/elements.h"
#include "bench/measure/team.h"
#include "bench/operator/trial.h"
#include "io/resident.h"

#include <stdlib.h>
#include <string.h>

static void copy_share(const void *context, int thread, int threads) {
    const sb_bench_problem *problem = context;
    const sb_tensor *from = &problem->operands[0], *to = &problem->operands[problem->input_count];
    const bench_span span = bench_share_of(sb_tensor_bytes(to), thread, threads);
    memcpy(bench_lowest_byte(to) + span.first, bench_lowest_byte(from) + span.first, span.size);
}

typedef struct copy {
    bench_team team;
    io_resident resident;
    void *to, *from;
    size_t bytes;
} copy;

static sb_bench_code open_on_device(const sb_bench_problem *problem, copy *self) {
    sb_plan_info plan;
    BENCH_TRY(bench_describe(problem, &plan));
    self->bytes = (size_t)(plan.bytes / 2);
    BENCH_TRY(sb_bench_code_of(io_resident_allocate(&self->resident, self->bytes, &self->to)));
    return sb_bench_code_of(io_resident_allocate(&self->resident, self->bytes, &self->from));
}

static sb_bench_code open_copy(const sb_bench_problem *problem, const char *way, void **state) {
    const sb_tensor *from = &problem->operands[0], *to = &problem->operands[problem->input_count];
    copy *self = *state = malloc(sizeof *self);
    (void)way;
    if (!self)
        return BENCH_NO_MEMORY;
    *self = (copy){{problem->settings.threads, copy_share, problem},
                   .resident = {.device = (sb_device)problem->settings.device}};
    if (self->resident.device != SB_CPU)
        return open_on_device(problem, self);
    if (sb_tensor_bytes(from) != sb_tensor_bytes(to) || from->data == to->data)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                          "it needs a separate output of the first input's size");
    return SB_BENCH_OK;
}

static sb_bench_code run_copy(void *state, int64_t calls, double *seconds) {
    copy *self = state;
    if (self->resident.device == SB_CPU)
        return bench_team_work(&self->team, calls, seconds);
    while (calls--)
        BENCH_TRY(sb_bench_code_of(sb_device_copy(self->resident.device, SB_WITHIN_DEVICE, self->to,
                                                  self->from, self->bytes, NULL)));
    return SB_BENCH_OK;
}

static void close_copy(void *state) {
    io_resident_release(&((copy *)state)->resident);
    free(state);
}

static const sb_bench_runner runner = {.size = sizeof runner,
                                       .flags = SB_BENCH_UNCHECKED,
                                       .open = open_copy,
                                       .run = run_copy,
                                       .close = close_copy};

static const sb_bench_adapter adapter = {.size = sizeof adapter,
                                         .category = "operator",
                                         .framework = "memcpy",
                                         .summary = "a threaded copy of the same bytes",
                                         .runner = &runner};

SB_BENCH_REGISTER(&adapter);
