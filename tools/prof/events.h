/* The records of all a profile's files as one sequence of events, with the tasks in order of rank
 * and then of start. A file is read only from when its turn comes, and a chunk at a time. */
#ifndef SB_PROF_EVENTS_H
#define SB_PROF_EVENTS_H

#include "prof/kinds.h"

/* Times are nanoseconds since 1970. */
typedef struct prof_event {
    sb_record_type type; /* a task, a call or a range */
    const prof_process *process;
    uint32_t thread;
    int64_t start, duration;
    sb_called called;
    prof_kind *kind;  /* a task's; or of the plan that a call made */
    const char *name; /* a range's */

    /* The rest is for tasks. One that was called directly is its own launch. */
    prof_path *path;
    uint32_t stream, graph, replay, launcher;
    int64_t launched; /* 0 if before the profile began */
    int workers, status;
    uint64_t repacked; /* an address, or 0 */
    bool has_scalars, has_counters;
    double scalars[PROF_MAX_SCALARS];
    uint64_t counters[SB_COUNTER_COUNT];
} prof_event;

typedef sb_status prof_event_handler(void *context, const prof_event *event);

sb_status prof_for_each_event(const prof_folder *folder, prof_kinds *kinds,
                              prof_event_handler *handle, void *context);

const char *prof_call_name(sb_called called);

#endif
