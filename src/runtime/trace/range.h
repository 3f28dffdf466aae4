/* The named ranges that a thread is in. They are kept whether or not anything is watching, so that
 * a profile that starts later, and the overflow switch, can name them. */
#ifndef SB_RUNTIME_TRACE_RANGE_H
#define SB_RUNTIME_TRACE_RANGE_H

#include "base/base.h"

typedef struct sb_ranges {
    uint64_t version; /* changes with the path */
    int length, depth;
    int refused; /* pushes that failed, and are still to be popped */
    char path[SB_MAX_RANGE_PATH + 1];
    struct {
        uint64_t start; /* 0 if no profile was being taken */
        int outer_length;
    } open[SB_MAX_RANGE_DEPTH];
} sb_ranges;

extern _Thread_local sb_ranges sb_thread_ranges;

/* For a stream's thread: takes over the path of the thread that launched its next task. */
void sb_range_adopt(const char *path);

/* For a replay: adds to the path, as far as there is room, and returns the length to cut it to. */
int sb_range_extend(const char *names);
void sb_range_cut(int length);

#endif
