/* A thread pool spins for a while after its last call, on cores that the next one needs. */
#ifndef SB_BENCH_MEASURE_IDLE_H
#define SB_BENCH_MEASURE_IDLE_H

#include "bench/test.h"

#include <sys/types.h>

/* Waits until no other thread of this process, or of the watched one, is running. If that takes
 * two seconds, it warns and never waits again. */
void bench_wait_until_idle(sb_bench_test *test);

void bench_watch_process(pid_t process);

#endif
