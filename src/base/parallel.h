/* The one way in which kernels use threads. */
#ifndef SB_BASE_PARALLEL_H
#define SB_BASE_PARALLEL_H

#include "base/thresholds.h"
#include "samebits_op.h"

/* Runs tasks 0 to count - 1 on at most `workers` threads, in no fixed order. The caller is in the
 * default floating-point state, and so is every task. */
void sb_parallel(int workers, int64_t count, sb_task *run, const void *context);

/* The most workers that a step launched by this thread has had. The profiler resets and reads it.
 * A step on one worker leaves it alone. */
extern _Thread_local int sb_widest_step;

/* How many of `threads` are worth waking for work that takes one core about `cycles`. */
static inline int sb_useful_workers(int threads, double cycles) {
    const double worth = cycles / sb_cycles_per_worker;
    return worth >= threads ? threads : worth < 1 ? 1 : (int)worth;
}

#endif
