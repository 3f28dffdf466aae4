/* A worked adapter: the time of one load that depends on the load before it.
 *
 *   samebits bench --plugin examples/adapters/latency.c examples/adapters/latency.json */
#include "samebits_bench.h"

#include <stdlib.h>

enum { LINE_WORDS = 8, LOADS = 1000 };

typedef struct chase {
    int64_t lines;
    uint64_t *next; /* the first word of each cache line holds the position of another */
    uint64_t position;
} chase;

/* Only reads the config, since --dry-run stops here. */
static sb_bench_code create(sb_bench_test *test, void **state) {
    chase *self = *state = calloc(1, sizeof *self);
    if (!self)
        return sb_bench_fail(SB_BENCH_SYSTEM, "out of memory");
    int64_t kib = 1024;
    const sb_bench_code code = sb_bench_integer(test, "size_kib", 1, 1 << 22, &kib);
    self->lines = kib * 1024 / LINE_WORDS / (int64_t)sizeof(uint64_t);
    return code;
}

/* One cycle through all the lines, in an order that no prefetcher can follow. */
static sb_bench_code setup(sb_bench_test *test, void *state) {
    chase *self = state;
    (void)test;
    uint64_t *next = self->next = calloc((size_t)self->lines * LINE_WORDS, sizeof *next);
    if (!next)
        return sb_bench_fail(SB_BENCH_SYSTEM, "no memory for size_kib");
    uint64_t random = 1;
    for (uint64_t line = 1; line < (uint64_t)self->lines; line++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        const uint64_t before = (random >> 32) % line * LINE_WORDS;
        next[line * LINE_WORDS] = next[before];
        next[before] = line * LINE_WORDS;
    }
    return SB_BENCH_OK;
}

static sb_bench_code follow(void *state, int64_t calls, double *seconds) {
    chase *self = state;
    (void)seconds; /* the harness's clock will do */
    uint64_t position = self->position;
    for (int64_t i = 0; i < calls * LOADS; i++)
        position = self->next[position];
    self->position = position;
    return SB_BENCH_OK;
}

static sb_bench_code process(sb_bench_test *test, void *state) {
    chase *self = state;
    sb_bench_scalar(test, "hardware.cache_lines", (double)self->lines, "lines");
    return sb_bench_time(test, "hardware.thousand_loads", follow, self);
}

/* It runs after a failure too, so it takes whatever state there is. */
static void teardown(sb_bench_test *test, void *state) {
    chase *self = state;
    (void)test;
    if (self)
        free(self->next);
    free(self);
}

static const sb_bench_adapter adapter = {
    .size = sizeof adapter,
    .category = "hardware",
    .framework = "latency",
    .summary = "dependent loads from size_kib of memory",
    .keys = (const char *const[]){"size_kib", NULL},
    .create = create,
    .setup = setup,
    .process = process,
    .teardown = teardown,
};

SB_BENCH_REGISTER(&adapter);
