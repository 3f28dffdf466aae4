/* The second step of a run: it starts at once, joins a stream, or is captured in a graph. */
#ifndef SB_RUNTIME_SUBMIT_H
#define SB_RUNTIME_SUBMIT_H

#include "runtime/execute.h"
#include "runtime/trace/hook.h"

/* Queues a checked run, or captures it. */
sb_status sb_plan_queue(sb_plan *plan, void *const *data, const double *scalars, void *workspace,
                        sb_stream *stream, sb_entry entry);

/* Runs, queues or captures a checked run. An unwatched, direct one goes straight to its kernel. */
SB_INLINE sb_status sb_plan_submit(sb_plan *plan, void *const *data, const double *scalars,
                                   void *workspace, sb_stream *stream, sb_entry entry) {
    if (stream)
        return sb_plan_queue(plan, data, scalars, workspace, stream, entry);
    if (sb_is_watched(plan))
        return sb_watch_run(plan, &(sb_launch){data, scalars, workspace, 0, NULL},
                            &(sb_dispatch){.entry = entry});
    return sb_plan_execute(plan, data, scalars, workspace, 0);
}

#endif
