/* A quick measure of the machine for the profiler, from the loops that the benchmarks use. */
#ifndef SB_BENCH_MEASURE_CEILINGS_H
#define SB_BENCH_MEASURE_CEILINGS_H

#include "prof/ceilings.h"

/* A prof_ceiling_meter. It takes a fraction of a second. */
sb_status bench_measure_ceilings(prof_ceilings *ceilings);

#endif
