/* A task's row in TaskInfo, in Task and in op_summary.csv. */
#ifndef SB_PROF_ROWS_H
#define SB_PROF_ROWS_H

#include "prof/events.h"
#include "prof/writer.h"

/* A task, with what only the tasks before it can tell. */
typedef struct prof_row {
    const prof_event *task;
    int64_t stream_id, task_id, wait;
    double share; /* of the ceiling; NaN if the task's work is unknown */
} prof_row;

typedef struct prof_rows {
    prof_writer summary;
    prof_kinds *kinds;
    prof_kind *bound; /* a reference to the kind whose texts TaskInfo's statement points at */
} prof_rows;

sb_status prof_rows_open(prof_rows *rows, prof_kinds *kinds, const char *summary_path);
sb_status prof_add_row(prof_rows *rows, const prof_row *row);

#endif
