#include "runtime/trace/ticks.h"

#include "runtime/trace/records.h"

#include <pthread.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

bool sb_ticks_are_counted;

static void choose_clock(void) {
#ifdef __x86_64__
    enum { INVARIANT_TSC = 1 << 8 };
    unsigned a, b, c, d;
    sb_ticks_are_counted = __get_cpuid(0x80000007, &a, &b, &c, &d) && d & INVARIANT_TSC;
#endif
}

int64_t sb_nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* The tightest of a few tries, since the thread may be interrupted between its readings. */
sb_moment sb_read_clocks(clockid_t clock) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_clock);
    sb_moment best = {0};
    uint64_t least = UINT64_MAX;
    for (int attempt = 0; attempt < 4; attempt++) {
        const uint64_t before = sb_ticks();
        const int64_t ns = sb_nanoseconds(clock);
        const uint64_t gap = sb_ticks() - before;
        if (gap < least) {
            least = gap;
            best = (sb_moment){before + gap / 2, ns};
        }
    }
    return best;
}

uint64_t sb_tick_rate(sb_moment from, sb_moment to) {
    if (!sb_ticks_are_counted || to.ticks <= from.ticks)
        return (uint64_t)1 << SB_RATE_SHIFT;
    return (uint64_t)(((__uint128_t)(to.ns - from.ns) << SB_RATE_SHIFT) / (to.ticks - from.ticks));
}
