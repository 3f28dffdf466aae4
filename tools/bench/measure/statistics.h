/* Order statistics, which assume nothing about the shape of the noise. Each sorts its values. */
#ifndef SB_BENCH_MEASURE_STATISTICS_H
#define SB_BENCH_MEASURE_STATISTICS_H

#include <stdint.h>

/* The fewest values whose range covers their true median 95 times in 100. */
enum { BENCH_LEAST_FOR_INTERVAL = 6 };

typedef struct bench_estimate {
    double median;
    double low, high; /* at least 95% confidence; the whole range if there are too few values */
} bench_estimate;

bench_estimate bench_estimate_median(double *values, int64_t count);

/* Of sorted values, interpolating between neighbours. `share` is from 0 to 1. */
double bench_percentile(const double *sorted, int64_t count, double share);

#endif
