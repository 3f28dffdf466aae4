/* A profile's events, each with what only those before it can tell. Every output is made from
 * these, for tasks that were called, queued or replayed alike. */
#ifndef SB_PROF_ROWS_H
#define SB_PROF_ROWS_H

#include "prof/ceilings.h"
#include "prof/events.h"

#define PROF_NO_ID ((int64_t)UINT32_MAX)

typedef struct prof_row {
    const prof_event *event;
    bool is_new_thread; /* the first call or range of its thread */

    /* The rest is for tasks. */
    int64_t model_id, stream_id, task_id, wait;
    double ideal_ns;
    double share;        /* of the ceiling; NaN if the task's work is unknown */
    const char *scalars; /* as text; "" below l2 */
} prof_row;

typedef sb_status prof_row_handler(void *context, const prof_row *row);

/* What there is to export. Every pass over it gives the same rows. */
typedef struct prof_source {
    const char *directory;
    prof_folder folder;
    prof_ceilings ceilings;
} prof_source;

sb_status prof_for_each_row(const prof_source *source, prof_kinds *kinds, prof_row_handler *handle,
                            void *context);

#endif
