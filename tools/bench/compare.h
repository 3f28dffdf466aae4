/* Judges one run against another, by each test's time in units of its calibration kernel. */
#ifndef SB_BENCH_COMPARE_H
#define SB_BENCH_COMPARE_H

#include "bench/test.h"

/* A list of {run_id, verdict, fails, judged, change, low, high, note}, in the old run's order and
 * then the new one's. The verdict is one of same, faster, slower, inconclusive, missing, stale,
 * failed, bits changed, not timed and new. `threshold` and the changes are shares of the old time.
 * A test is judged if it fails, or if its time or its bits were compared. With `mixes_runs`, no
 * result is stale. */
json_t *bench_compare(const json_t *old_results, const json_t *new_results, double threshold,
                      bool mixes_runs);

/* A list of the two runs' numerics versions. */
json_t *bench_numerics_versions(const json_t *old_results, const json_t *new_results);

#endif
