/* What a task is told when its turn comes, whether it was queued, replayed or called directly. */
#ifndef SB_RUNTIME_TURN_H
#define SB_RUNTIME_TURN_H

#include "core/driver.h"
#include "runtime/trace/records.h"

/* A call into the library, and when it began. `ticks` is 0 unless a profile is being taken. */
typedef struct sb_entry {
    uint64_t ticks;
    sb_called called;
} sb_entry;

typedef struct sb_turn {
    sb_status skip;   /* the earlier failure, if any: the task then only lets go of what it holds */
    int thread_limit; /* 0 for none */
    sb_entry entry;   /* the call that launched the task */
    uint32_t launcher;              /* the thread that made that call, if it only queued the task */
    uint32_t stream, graph, replay; /* each counted from 1; 0 for none */
    /* Tasks on one device may follow each other without a wait. The device that is still at work
     * is noted here, for whoever needs it done. NULL if every task must finish. */
    const sb_driver **unfinished;
} sb_turn;

/* Waits for the work that earlier tasks left to a device. */
static inline sb_status sb_settle(const sb_driver **unfinished) {
    const sb_driver *driver = unfinished ? *unfinished : NULL;
    if (!driver)
        return SB_OK;
    *unfinished = NULL;
    return driver->finish();
}

/* Whether the task is the whole of its call. */
static inline bool sb_is_direct(const sb_turn *turn) {
    return !(turn->stream | turn->graph | turn->launcher);
}

static inline int sb_tighter_limit(int a, int b) { return !a || (b && b < a) ? b : a; }

#endif
