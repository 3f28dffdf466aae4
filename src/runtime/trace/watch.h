/* Whether anything is watching the tasks, in one word, so that an unwatched task pays one load. */
#ifndef SB_RUNTIME_TRACE_WATCH_H
#define SB_RUNTIME_TRACE_WATCH_H

#include "runtime/dispatch.h"
#include "runtime/plan.h"

enum {
    SB_WATCH_UNREAD = 1, /* the environment has not been looked at yet */
    SB_WATCH_PROFILE = 2,
    SB_WATCH_DUMP = 4,
    SB_WATCH_BROKEN = 8 /* the environment asks for something that cannot be done */
};

extern atomic_uint sb_watchers;

#ifndef SB_HOOKS /* 0 builds the baseline for measuring what the hooks cost */
#define SB_HOOKS 1
#endif

static inline unsigned sb_watching(void) {
    return SB_HOOKS ? atomic_load_explicit(&sb_watchers, memory_order_acquire) : 0;
}

/* Starts what SAMEBITS_PROF and SAMEBITS_DUMP ask for, the first time. Returns sb_watching(). */
unsigned sb_read_watchers(void);

/* Fails if they ask for something that cannot be done. */
sb_status sb_check_watchers(void);

SB_INLINE bool sb_is_watched(const sb_plan *plan) {
    return SB_HOOKS && __builtin_expect(sb_watching() | plan->overflow, 0);
}

#endif
