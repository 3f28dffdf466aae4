/* Whether anything is watching the tasks, in one word, so that an unwatched task pays one load. */
#ifndef SB_RUNTIME_TRACE_WATCH_H
#define SB_RUNTIME_TRACE_WATCH_H

#include "runtime/plan.h"

enum {
    SB_WATCH_UNREAD = 1, /* the environment has not been looked at yet */
    SB_WATCH_PROFILE = 2,
    SB_WATCH_DUMP = 4,
    SB_WATCH_BROKEN = 8 /* the environment asks for something that cannot be done */
};

extern atomic_uint sb_watchers;

static inline unsigned sb_watching(void) {
#ifdef SB_WITHOUT_WATCH /* the baseline for measuring what the hooks cost */
    return 0;
#else
    return atomic_load_explicit(&sb_watchers, memory_order_acquire);
#endif
}

/* Starts what SAMEBITS_PROF and SAMEBITS_DUMP ask for, the first time. Returns sb_watching(). */
unsigned sb_read_watchers(void);

/* `launch` has the caller's workspace, and the turn's thread limit. */
sb_status sb_watch_run(const sb_plan *plan, const sb_launch *launch, const sb_turn *turn);

/* Does a checked run, in sight of the profile, the dump and the overflow switch. */
SB_INLINE sb_status sb_plan_take_turn(const sb_plan *plan, void *const *data, const double *scalars,
                                      void *workspace, const sb_turn *turn) {
    if (__builtin_expect(sb_watching() | plan->overflow, 0))
        return sb_watch_run(plan, &(sb_launch){data, scalars, workspace, turn->thread_limit}, turn);
    return sb_plan_execute(plan, data, scalars, workspace, turn->thread_limit);
}

#endif
