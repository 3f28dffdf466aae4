/* An event points at its latest record. Each record is an object of its own, so that a wait
 * that is already queued is not moved by a later record. */
#include "base/host.h"
#include "runtime/stream.h"
#include "runtime/trace/profile.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct record {
    atomic_int references;
    pthread_mutex_t lock;
    pthread_cond_t completed;
    bool done;
    sb_status failure; /* of the stream, when it got here */
    double seconds;
} record;

struct sb_event {
    pthread_mutex_t lock;
    record *latest;
};

static void release(record *point) {
    if (point && atomic_fetch_sub(&point->references, 1) == 1) {
        pthread_cond_destroy(&point->completed);
        pthread_mutex_destroy(&point->lock);
        sb_free(point);
    }
}

/* A new reference; NULL if the event was never recorded. */
static record *latest_record(sb_event *event) {
    pthread_mutex_lock(&event->lock);
    record *point = event->latest;
    if (point)
        point->references++;
    pthread_mutex_unlock(&event->lock);
    return point;
}

sb_status sb_event_create(sb_event **event) {
    if (!event)
        return SB_INVALID("sb_event_create was given NULL for its result");
    if (!(*event = sb_allocate(sizeof **event)))
        return SB_ERROR_MEMORY;
    pthread_mutex_init(&(*event)->lock, NULL);
    (*event)->latest = NULL;
    return SB_OK;
}

void sb_event_destroy(sb_event *event) {
    if (!event)
        return;
    release(event->latest);
    pthread_mutex_destroy(&event->lock);
    sb_free(event);
}

/* The host waits for an event, and the caller's graph would replay without that wait. */
static sb_status check_not_captured(const sb_dispatch *dispatch) {
    const sb_queue *queue = sb_held_queue(dispatch);
    return queue ? sb_queue_check_not_captured(queue, "an event") : SB_OK;
}

/* It completes even on a stream that has failed, or its waiters would never wake. */
static sb_status complete(const void *arguments, const sb_dispatch *dispatch) {
    record *point = *(record *const *)arguments;
    sb_status settled = check_not_captured(dispatch);
    if (settled == SB_OK)
        settled = sb_settle(dispatch);
    sb_timing timing;
    sb_prof_begin(&timing, dispatch); /* and ended first, since a waiter may stop the profile */
    sb_prof_end_other(&timing, SB_OK, &(sb_other){SB_TASK_EVENT, .name = "event record"});
    pthread_mutex_lock(&point->lock);
    point->done = true;
    point->failure = dispatch->skip ? dispatch->skip : settled;
    point->seconds = sb_clock();
    pthread_cond_broadcast(&point->completed);
    pthread_mutex_unlock(&point->lock);
    release(point);
    return settled;
}

sb_status sb_event_record(sb_event *event, sb_stream *stream) {
    if (!event)
        return SB_INVALID("the event is NULL");
    record *point = sb_allocate(sizeof *point);
    if (!point)
        return SB_ERROR_MEMORY;
    *point = (record){.references = 2}; /* the event's and the task's */
    pthread_mutex_init(&point->lock, NULL);
    pthread_cond_init(&point->completed, NULL);
    /* Queued before it is published, so that no wait for it can get ahead of it. */
    const sb_status status = sb_stream_submit(stream, complete, &point, sizeof(record *),
                                              sb_prof_enter(SB_CALLED_EVENT_RECORD));
    if (status != SB_OK) {
        release(point);
        return status;
    }
    pthread_mutex_lock(&event->lock);
    record *replaced = event->latest;
    event->latest = point;
    pthread_mutex_unlock(&event->lock);
    release(replaced);
    return SB_OK;
}

static sb_status await(const void *arguments, const sb_dispatch *dispatch) {
    record *point = *(record *const *)arguments;
    const sb_status refusal = check_not_captured(dispatch);
    if (refusal != SB_OK) {
        release(point);
        return refusal;
    }
    sb_timing timing;
    sb_prof_begin(&timing, dispatch);
    pthread_mutex_lock(&point->lock);
    while (!dispatch->skip && !point->done)
        pthread_cond_wait(&point->completed, &point->lock);
    const sb_status failure = dispatch->skip ? SB_OK : point->failure;
    pthread_mutex_unlock(&point->lock);
    release(point);
    sb_prof_end_other(&timing, failure, &(sb_other){SB_TASK_EVENT, .name = "event wait"});
    if (failure != SB_OK)
        return SB_FAIL(failure, "the stream that recorded the event had failed before it");
    return SB_OK;
}

sb_status sb_event_wait(sb_event *event, sb_stream *stream) {
    if (!event)
        return SB_INVALID("the event is NULL");
    record *point = latest_record(event);
    if (!point)
        return SB_OK;
    return sb_stream_submit(stream, await, &point, sizeof(record *),
                            sb_prof_enter(SB_CALLED_EVENT_WAIT));
}

/* False if the latest record is still to come. Without any record, *seconds is negative. */
static bool completion_time(sb_event *event, double *seconds) {
    record *point = event ? latest_record(event) : NULL;
    *seconds = -1;
    if (!point)
        return true;
    pthread_mutex_lock(&point->lock);
    const bool done = point->done;
    *seconds = point->seconds;
    pthread_mutex_unlock(&point->lock);
    release(point);
    return done;
}

int sb_event_done(sb_event *event) { return completion_time(event, &(double){0}); }

sb_status sb_event_elapsed(sb_event *start, sb_event *end, double *seconds) {
    double first, second;
    if (!seconds || !completion_time(start, &first) || !completion_time(end, &second) ||
        first < 0 || second < 0)
        return SB_INVALID("sb_event_elapsed needs two events that are recorded and complete");
    *seconds = second - first;
    return SB_OK;
}
