/* What a task is told as it starts, whether it was queued, replayed or called directly. */
#ifndef SB_RUNTIME_DISPATCH_H
#define SB_RUNTIME_DISPATCH_H

#include "core/queue.h"
#include "runtime/trace/records.h"

/* A call into the library, and when it began. `ticks` is 0 unless a profile is being taken. */
typedef struct sb_entry {
    uint64_t ticks;
    sb_called called;
} sb_entry;

typedef struct sb_dispatch {
    sb_status skip;   /* the earlier failure, if any: the task then only lets go of what it holds */
    int thread_limit; /* 0 for none */
    sb_entry entry;   /* the call that launched the task */
    uint32_t launcher;                    /* the thread that made that call, if it only queued it */
    uint32_t stream, graph, replay, node; /* each counted from 1; 0 for none */
    bool is_queued;                       /* its failure goes to its stream, and not to the call */
    /* Where a stream or a replay holds the device queue that its tasks share, so that they follow
     * each other without a wait. NULL if every task must finish. */
    sb_queue **held;
} sb_dispatch;

static inline sb_queue *sb_held_queue(const sb_dispatch *dispatch) {
    return dispatch->held ? *dispatch->held : NULL;
}

/* Waits for the work that earlier tasks left to a device. */
static inline sb_status sb_settle(const sb_dispatch *dispatch) {
    sb_queue *queue = sb_held_queue(dispatch);
    return queue ? sb_queue_wait(queue) : SB_OK;
}

/* Whether the task is the whole of its call. */
static inline bool sb_is_direct(const sb_dispatch *dispatch) {
    return !(dispatch->stream | dispatch->graph | dispatch->launcher);
}

static inline int sb_tighter_limit(int a, int b) { return !a || (b && b < a) ? b : a; }

#endif
