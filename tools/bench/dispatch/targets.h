/* Judges each set of tests that share a "target", for each thread count. */
#ifndef SB_BENCH_DISPATCH_TARGETS_H
#define SB_BENCH_DISPATCH_TARGETS_H

#include "bench/test.h"

/* A list of {set, threads, tests, geomean, credited_geomean, worst, worst_test, partial, target,
 * verdict}, where the verdict is "met", "missed" or "not judged". The last is partial, and has a
 * "reason". */
json_t *bench_judge_targets(const json_t *results);

#endif
