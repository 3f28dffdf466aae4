/* The profiler's clock: the processor's counter where it runs at a fixed rate, since reading it
 * costs half as much as asking the system; otherwise nanoseconds. */
#ifndef SB_RUNTIME_TRACE_TICKS_H
#define SB_RUNTIME_TRACE_TICKS_H

#include "base/base.h"

#include <time.h>

int64_t sb_nanoseconds(clockid_t clock);

/* Set once, by the first sb_read_clocks. */
extern bool sb_ticks_are_counted;

static inline uint64_t sb_ticks(void) {
#ifdef __x86_64__
    if (sb_ticks_are_counted) {
        uint32_t low, high;
        __asm__ volatile("rdtsc" : "=a"(low), "=d"(high));
        return (uint64_t)high << 32 | low;
    }
#endif
    return (uint64_t)sb_nanoseconds(CLOCK_MONOTONIC);
}

/* One moment on two clocks. */
typedef struct sb_moment {
    uint64_t ticks;
    int64_t ns;
} sb_moment;

sb_moment sb_read_clocks(clockid_t clock);

/* Nanoseconds per tick << SB_RATE_SHIFT, between two moments on CLOCK_MONOTONIC. */
uint64_t sb_tick_rate(sb_moment from, sb_moment to);

#endif
