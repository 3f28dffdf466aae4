/* The runtime's hooks into the profiler. Each does nothing unless a profile is being taken. */
#ifndef SB_RUNTIME_TRACE_PROFILE_H
#define SB_RUNTIME_TRACE_PROFILE_H

#include "runtime/trace/watch.h"

sb_status sb_profile_open(const char *directory, sb_prof_level level);
sb_status sb_profile_close(void);

/* The time, or 0 without a profile. It readies the thread's lane first, so no task pays for it. */
uint64_t sb_prof_now(void);

static inline sb_entry sb_prof_enter(sb_called called) {
    return (sb_entry){__builtin_expect(sb_watching(), 0) ? sb_prof_now() : 0, called};
}

void sb_prof_call(sb_entry entry, const sb_plan *made);

/* Ends a call that was not itself a task. `made` is the plan that it made, or NULL. */
static inline void sb_prof_leave(sb_entry entry, const sb_plan *made) {
    if (entry.ticks)
        sb_prof_call(entry, made);
}

/* The system's id for this thread. */
uint32_t sb_prof_thread(void);

/* A range that ends now. */
void sb_prof_range(uint64_t start, const char *name);

/* sb_plan_execute, timed. `launch` holds its arguments. */
sb_status sb_prof_run(const sb_plan *plan, const sb_launch *launch, const sb_dispatch *dispatch);

typedef struct sb_timing {
    struct sb_recorder *recorder; /* NULL if the task is not recorded */
    const sb_dispatch *dispatch;
    uint64_t start;
    uint64_t counters[SB_COUNTER_COUNT];
} sb_timing;

typedef struct sb_other {
    sb_task_kind kind;
    const char *name;
    double flops, bytes;
    sb_dtype dtype;
} sb_other;

/* Around a task that is not an operator. */
void sb_prof_begin(sb_timing *timing, const sb_dispatch *dispatch);
void sb_prof_end_other(const sb_timing *timing, sb_status status, const sb_other *task);

#endif
