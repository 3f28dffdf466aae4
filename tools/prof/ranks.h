/* Splits each rank's time, from its first task to its last, into computing, communication that no
 * computing covers, and idling. */
#ifndef SB_PROF_RANKS_H
#define SB_PROF_RANKS_H

#include "prof/events.h"

/* The union of spans that come in order of their starts. */
typedef struct prof_cover {
    int64_t end, total;
} prof_cover;

enum { PROF_COMMUNICATING_THREADS = 32 };

/* Starts zeroed. */
typedef struct prof_rank {
    int64_t start;
    prof_cover computing, communicating, busy;
    struct {
        int64_t process, thread, end;
    } collectives[PROF_COMMUNICATING_THREADS]; /* in progress, whose own operators are part of them
                                                */
} prof_rank;

void prof_add_to_rank(prof_rank *rank, const prof_event *task);

/* Inserts its row, if it had tasks, and zeroes it for the next. */
void prof_end_rank(prof_rank *rank, uint32_t number, prof_database *database);

#endif
