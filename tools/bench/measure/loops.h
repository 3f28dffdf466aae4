/* The loops that measure the machine itself, in its widest instruction set. */
#ifndef SB_BENCH_MEASURE_LOOPS_H
#define SB_BENCH_MEASURE_LOOPS_H

#include "base/base.h"

/* STREAM's four kernels: to = x, to = 3x, to = x + y, to = x + 3y. */
typedef enum bench_stream { BENCH_COPY, BENCH_SCALE, BENCH_ADD, BENCH_TRIAD } bench_stream;

typedef struct bench_peak {
    void (*run)(void); /* independent multiply-adds in registers, for some tens of microseconds */
    double flops;      /* of one run */
} bench_peak;

typedef struct bench_loops {
    bench_peak fma;
    bench_peak pair_dot; /* vdpbf16ps; zeroed if the instruction set has none */
    void (*read)(const void *memory, size_t bytes);
    void (*stream)(bench_stream kernel, void *to, const void *x, const void *y, size_t bytes);
} bench_loops;

/* For f64, or else for f32. */
const bench_loops *bench_widest_loops(sb_dtype dtype);

/* The fastest multiply-add that serves `*dtype`, which it changes to the dtype of that loop. */
const bench_peak *bench_find_peak(sb_dtype *dtype);

/* The `share` of a bench_team whose context is a bench_peak. */
void bench_peak_share(const void *peak, int thread, int threads);

int bench_widest_isa(void);

#endif
