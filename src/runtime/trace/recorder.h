/* Which lane each thread's profile records go to.
 *
 * A thread has a recorder for each depth of tasks within tasks, so that every lane lists its tasks
 * in order of their start. Only its own thread lets go of a recorder: at its exit, to be used by
 * another, or on finding that its profile has ended. Stopping a profile therefore waits for no one.
 */
#ifndef SB_RUNTIME_TRACE_RECORDER_H
#define SB_RUNTIME_TRACE_RECORDER_H

#include "runtime/trace/counters.h"
#include "runtime/trace/lane.h"
#include "runtime/trace/range.h"

enum { SB_RECORDED_DEPTHS = 8 };

typedef struct sb_recorder {
    unsigned generation;
    bool inherited; /* from before a fork, and kept for its count of dropped records */
    sb_prof_level level;
    /* Its thread's, kept here since finding a thread-local takes a call in a shared library. */
    const sb_ranges *ranges;
    int *widest_step;

    /* What the lane's records last said. */
    uint32_t thread;
    uint64_t range_version, previous_start;
    sb_launch_record launch;

    uint64_t next_calibration; /* in ticks */
    sb_moment began;
    sb_counters counters;
    struct sb_recorder *next_idle;
    sb_lane lane;
} sb_recorder;

typedef struct sb_thread_recorders {
    int depth;
    uint32_t id;   /* 0 until it is asked for */
    unsigned rest; /* attempts to skip, after a lane could not be opened */
    sb_recorder *at[SB_RECORDED_DEPTHS + 1]; /* the last stays NULL */
} sb_thread_recorders;

extern _Thread_local sb_thread_recorders sb_my_recorders;

/* Changes when a profile starts or stops, and in the child of a fork. */
extern atomic_uint sb_profile_generation;

/* NULL if there is no profile, or no lane to be had; `for_record` counts the latter as a drop. */
sb_recorder *sb_find_recorder(bool for_record);

static inline sb_recorder *sb_recorder_of(sb_thread_recorders *mine, bool for_record) {
    sb_recorder *recorder = mine->at[mine->depth];
    if (recorder &&
        recorder->generation == atomic_load_explicit(&sb_profile_generation, memory_order_relaxed))
        return recorder;
    return sb_find_recorder(for_record);
}

/* Measures the clock's rate again, over all the time since the profile began. */
void sb_recorder_calibrate(sb_recorder *recorder);

#endif
