/* Buffers for timing: aligned, and on huge pages where the system allows, as NumPy's are. */
#ifndef SB_BENCH_MEASURE_MEMORY_H
#define SB_BENCH_MEASURE_MEMORY_H

#include "bench/test.h"

#include <sys/resource.h>

enum { BENCH_HUGE_PAGE = 2 << 20 };

/* Uninitialised. free() releases it. */
sb_bench_code bench_allocate(size_t bytes, void **memory);

/* Gives operand `index` memory, which starts some pages later for each operand: if all began at a
 * huge page, they would meet in the same cache sets. free() releases `*memory`. */
sb_bench_code bench_allocate_operand(sb_tensor *operand, int index, void **memory);

double bench_memory_bytes(void);

/* The most that a process has had resident. */
double bench_resident_bytes(const struct rusage *usage);

/* Refuses at once what the system would kill later. */
sb_bench_code bench_check_memory(double bytes);

#endif
