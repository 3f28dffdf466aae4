/* timeline.json, in Chrome's trace format: a track for each thread's calls and ranges, one for each
 * stream's tasks, and an arrow from each launch to its task. */
#ifndef SB_PROF_TIMELINE_H
#define SB_PROF_TIMELINE_H

#include "prof/rows.h"
#include "prof/writer.h"

typedef struct prof_timeline {
    prof_writer file;
    int64_t origin; /* viewers read times as doubles, so they count from the profile's start */
    uint64_t arrows;
    uint64_t named_track; /* the latest one for communication */
} prof_timeline;

sb_status prof_timeline_open(prof_timeline *timeline, const prof_folder *folder, const char *path);
sb_status prof_timeline_add(prof_timeline *timeline, const prof_row *row);
sb_status prof_timeline_finish(prof_timeline *timeline);

#endif
