/* Judges one run against another, by each test's time in units of its calibration kernel. */
#ifndef SB_BENCH_COMPARE_H
#define SB_BENCH_COMPARE_H

#include "bench/test.h"

/* A list of {run_id, verdict, fails, change, low, high, note}, in the old run's order and then the
 * new one's. The verdict is one of same, faster, slower, inconclusive, missing, failed, bits
 * changed, not timed and new. `threshold` and the changes are shares of the old time. */
json_t *bench_compare(const json_t *old_results, const json_t *new_results, double threshold);

#endif
