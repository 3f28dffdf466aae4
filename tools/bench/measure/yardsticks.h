/* Fixed loops that run in a race beside the subject: its ceilings, and its calibration. */
#ifndef SB_BENCH_MEASURE_YARDSTICKS_H
#define SB_BENCH_MEASURE_YARDSTICKS_H

#include "bench/measure/loops.h"
#include "bench/measure/race.h"
#include "bench/measure/team.h"

enum { BENCH_CALIBRATION_VERSION = 1 };

enum { BENCH_FMA, BENCH_READ, BENCH_SCALAR, BENCH_YARDSTICK_COUNT };

/* The caller fills in the first six fields, and zeroes the rest. */
typedef struct bench_yardsticks {
    int threads;
    double flops, bytes; /* of the subject's call */
    sb_dtype dtype;
    const sb_tensor *operands; /* the memory that the subject touches, if that is known */
    int operand_count;

    const bench_peak *peak;
    bench_team teams[BENCH_YARDSTICK_COUNT];
    bench_lane lanes[BENCH_YARDSTICK_COUNT];
} bench_yardsticks;

/* Appends the yardsticks' lanes to a race of `count`, and returns its new size. */
int bench_enter_yardsticks(bench_yardsticks *yardsticks, bench_lane **lanes, int count);

/* After the race, adds "calibration" to the result, and "ceiling" if the operands are known. */
void bench_report_yardsticks(sb_bench_test *test, const bench_yardsticks *yardsticks,
                             const bench_lane *subject);

void bench_release_yardsticks(bench_yardsticks *yardsticks);

/* Reports a lane's time as a metric in milliseconds: the mean, with the spread beside it. */
void bench_report_latency(sb_bench_test *test, const char *name, bench_lane *lane);

#endif
