/* The calling thread's hardware counters, where the system grants them: Linux, with a processor
 * whose counters it can see, and perf_event_paranoid at 2 or below. */
#ifndef SB_RUNTIME_TRACE_COUNTERS_H
#define SB_RUNTIME_TRACE_COUNTERS_H

#include "base/base.h"
#include "runtime/trace/records.h"

typedef struct sb_counters {
    bool open;
    int files[SB_COUNTER_COUNT];
    uint64_t ids[SB_COUNTER_COUNT]; /* the program may close a descriptor, and reuse its number */
} sb_counters;

/* All of them or none. */
void sb_counters_open(sb_counters *counters);
void sb_counters_close(sb_counters *counters);

/* A failure ends the counting. */
void sb_counters_read(sb_counters *counters, uint64_t values[SB_COUNTER_COUNT]);

#endif
