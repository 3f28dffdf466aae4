/* Threads for the harness's own loops, which must not depend on the library that they judge. */
#ifndef SB_BENCH_MEASURE_TEAM_H
#define SB_BENCH_MEASURE_TEAM_H

#include "bench/test.h"

typedef struct bench_team {
    int threads;
    void (*share)(const void *context, int thread, int threads);
    const void *context;
} bench_team;

/* An sb_bench_work over a bench_team: each thread does its share `calls` times. The time to start
 * the threads is left out, as it is for a library with a pool. */
sb_bench_code bench_team_work(void *team, int64_t calls, double *seconds);

typedef struct bench_span {
    size_t first, size;
} bench_span;

/* A thread's part of `bytes`. Parts start at multiples of a cache line. */
bench_span bench_share_of(size_t bytes, int thread, int threads);

#endif
