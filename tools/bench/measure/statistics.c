#include "bench/measure/statistics.h"

#include <math.h>
#include <stdlib.h>

static int compare(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double bench_percentile(const double *sorted, int64_t count, double share) {
    const double place = share * (double)(count - 1);
    const int64_t below = (int64_t)place, above = below + (below + 1 < count);
    return sorted[below] + (place - (double)below) * (sorted[above] - sorted[below]);
}

/* Each value falls below the true median like a fair coin. This is the largest k such that k or
 * fewer of them do so with a chance of at most 2.5%. */
static int64_t values_to_trim(int64_t count) {
    const double n = (double)count;
    double log_chance = -n * M_LN2, tail = exp(log_chance);
    for (int64_t k = 0;; k++) {
        log_chance += log((n - (double)k) / (double)(k + 1));
        tail += exp(log_chance);
        if (tail > 0.025)
            return k;
    }
}

bench_estimate bench_estimate_median(double *values, int64_t count) {
    qsort(values, (size_t)count, sizeof *values, compare);
    const int64_t trimmed = values_to_trim(count);
    return (bench_estimate){bench_percentile(values, count, 0.5), values[trimmed],
                            values[count - 1 - trimmed]};
}
