/* A stream is a thread and a fixed ring of tasks, so queuing allocates nothing. A caller that
 * finds the ring full waits for a slot. The thread hands a device one task after another, and waits
 * for it only when other work, or a caller, needs the results.
 *
 * A stream that wraps a queue of the caller's uses neither: each task runs within its call. */
#include "runtime/stream.h"

#include "base/host.h"
#include "base/pool.h"
#include "runtime/drivers.h"
#include "runtime/trace/profile.h"
#include "runtime/trace/range.h"

#include <string.h>

enum { SLOTS = 1024 };

typedef struct slot {
    sb_stream_task *task;
    int thread_limit;
    uint32_t launcher;
    sb_entry entry;
    bool has_range;
    _Alignas(16) char arguments[SB_TASK_BYTES];
} slot;

struct sb_stream {
    pthread_mutex_t lock;
    pthread_cond_t queued_more, finished_more;
    bool has_thread, is_wrapped, closing;
    pthread_t thread;
    unsigned forks; /* when it was made */
    uint32_t number;
    sb_device device;
    int thread_limit;
    _Atomic(sb_graph *) capture; /* changed under the lock */
    uint64_t queued, finished;
    uint64_t settled; /* the tasks that their device has done too */
    uint64_t awaited; /* and that a caller wants it to have done */
    sb_queue *held;   /* as in sb_dispatch */
    sb_status failure;
    char message[SB_MESSAGE_BYTES];
    slot ring[SLOTS];
    char ranges[SLOTS][SB_MAX_RANGE_PATH + 1]; /* each task's launcher's; untouched without any */
};

/* The streams whose tasks this thread is in. Those without threads can nest. */
typedef struct nesting {
    const sb_stream *stream;
    const struct nesting *outer;
} nesting;

static unsigned forks;
static _Thread_local const nesting *running;

static void count_fork(void) { forks++; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

/* Both cases would otherwise wait forever. */
static sb_status check_usable(const sb_stream *stream) {
    if (stream->forks != forks)
        return SB_INVALID("the stream was made before a fork; make a new one in the child");
    for (const nesting *task = running; task; task = task->outer)
        if (task->stream == stream)
            return SB_INVALID("a task cannot use the stream that it runs on");
    return SB_OK;
}

static sb_status check_thread_limit(int thread_limit) {
    if (thread_limit < 0 || thread_limit > SB_MAX_THREADS)
        return SB_INVALID("thread limit %d is outside 0 to %d", thread_limit, SB_MAX_THREADS);
    return SB_OK;
}

static sb_status run_task(sb_stream *stream, sb_stream_task *task, const void *arguments,
                          const sb_dispatch *dispatch) {
    const nesting inside = {stream, running};
    running = &inside;
    const sb_status status = task(arguments, dispatch);
    running = inside.outer;
    return status;
}

/* These three are entered and left with the lock held. */

static void note_progress(sb_stream *stream, sb_status status) {
    if (status != SB_OK && stream->failure == SB_OK) {
        stream->failure = status;
        memcpy(stream->message, sb_last_error(), strlen(sb_last_error()) + 1);
    }
    if (!stream->held || !stream->held->is_busy)
        stream->settled = stream->finished;
    pthread_cond_broadcast(&stream->finished_more);
}

static void run_next(sb_stream *stream) {
    const slot *next = &stream->ring[stream->finished % SLOTS];
    const char *range = next->has_range ? stream->ranges[stream->finished % SLOTS] : "";
    const sb_dispatch dispatch = {stream->failure,
                                  next->thread_limit,
                                  next->entry,
                                  next->launcher,
                                  .stream = stream->number,
                                  .is_queued = true,
                                  .held = stream->has_thread ? &stream->held : NULL};
    pthread_mutex_unlock(&stream->lock);
    if (stream->has_thread)
        sb_range_adopt(range);
    sb_status status = run_task(stream, next->task, next->arguments, &dispatch);
    if (status != SB_OK) { /* a bad index in an earlier task would be the first failure */
        const sb_status earlier = sb_settle(&dispatch);
        status = earlier != SB_OK ? earlier : status;
    }
    pthread_mutex_lock(&stream->lock);
    stream->finished++;
    note_progress(stream, dispatch.skip ? SB_OK : status);
}

static void settle(sb_stream *stream) {
    pthread_mutex_unlock(&stream->lock);
    const sb_status status = stream->held ? sb_queue_wait(stream->held) : SB_OK;
    pthread_mutex_lock(&stream->lock);
    note_progress(stream, status);
}

static void *serve(void *argument) {
    sb_stream *stream = argument;
    pthread_mutex_lock(&stream->lock);
    while (!stream->closing || stream->finished < stream->queued) {
        if (stream->settled < stream->awaited && stream->awaited <= stream->finished)
            settle(stream);
        else if (stream->finished < stream->queued)
            run_next(stream);
        else
            pthread_cond_wait(&stream->queued_more, &stream->lock);
    }
    pthread_mutex_unlock(&stream->lock);
    return NULL;
}

static void free_stream(sb_stream *stream) {
    sb_graph_release(stream->capture);
    sb_queue_give_back(stream->held);
    pthread_cond_destroy(&stream->finished_more);
    pthread_cond_destroy(&stream->queued_more);
    pthread_mutex_destroy(&stream->lock);
    sb_free(stream);
}

static sb_status make_stream(sb_stream **stream, sb_device device, int thread_limit) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_uint streams_made;
    pthread_once(&once, watch_forks);
    sb_stream *made = *stream = sb_allocate(sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    memset(made, 0, offsetof(sb_stream, ring));
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->queued_more, NULL);
    pthread_cond_init(&made->finished_more, NULL);
    made->forks = forks;
    made->number = ++streams_made;
    made->device = device;
    made->thread_limit = thread_limit;
    return SB_OK;
}

sb_status sb_stream_create(sb_stream **stream, sb_device device, int thread_limit) {
    const sb_driver *driver;
    sb_stream *made;
    if (!stream)
        return SB_INVALID("sb_stream_create was given NULL for its result");
    *stream = NULL;
    SB_TRY(sb_find_driver(device, &driver));
    SB_TRY(check_thread_limit(thread_limit));
    SB_TRY(make_stream(&made, device, thread_limit));
    made->has_thread = !sb_current_host()->parallel_for;
    const int error = made->has_thread ? sb_start_thread(&made->thread, serve, made) : 0;
    if (error) {
        free_stream(made);
        return SB_FAIL(SB_ERROR_SYSTEM, "could not start the stream's thread: %s", strerror(error));
    }
    *stream = made;
    return SB_OK;
}

sb_status sb_stream_wrap(sb_stream **stream, sb_device device, void *queue) {
    const sb_driver *driver;
    sb_stream *made;
    if (!stream)
        return SB_INVALID("sb_stream_wrap was given NULL for its result");
    *stream = NULL;
    SB_TRY(sb_find_driver(device, &driver));
    SB_TRY(make_stream(&made, device, 0));
    made->is_wrapped = true;
    const sb_status status = sb_queue_wrap(driver, device, queue, &made->held);
    if (status == SB_OK)
        *stream = made;
    else
        free_stream(made);
    return status;
}

sb_status sb_stream_set_thread_limit(sb_stream *stream, int thread_limit) {
    if (!stream)
        return SB_INVALID("the NULL stream has no thread limit; use sb_set");
    SB_TRY(check_usable(stream));
    SB_TRY(check_thread_limit(thread_limit));
    pthread_mutex_lock(&stream->lock);
    stream->thread_limit = thread_limit;
    pthread_mutex_unlock(&stream->lock);
    return SB_OK;
}

static sb_status check_not_capturing(const sb_stream *stream, const char *refused) {
    if (stream->capture)
        return SB_INVALID("the stream is capturing a graph, so it cannot %s", refused);
    return SB_OK;
}

/* The caller may never wait through this stream, so a failure is the call's, and is not kept. */
static sb_status run_wrapped(sb_stream *stream, sb_stream_task *task, const void *arguments,
                             sb_dispatch dispatch) {
    pthread_mutex_lock(&stream->lock);
    const sb_status observed = sb_queue_observe(stream->held);
    dispatch.skip = observed;
    dispatch.thread_limit = stream->thread_limit;
    dispatch.stream = stream->number;
    dispatch.held = observed == SB_OK ? &stream->held : NULL;
    const sb_status status = run_task(stream, task, arguments, &dispatch);
    pthread_mutex_unlock(&stream->lock);
    sb_prof_leave(dispatch.entry, NULL);
    return observed != SB_OK ? observed : status;
}

sb_status sb_stream_submit(sb_stream *stream, sb_stream_task *task, const void *arguments,
                           size_t bytes, sb_entry entry) {
    if (!stream)
        return task(arguments, &(sb_dispatch){.entry = entry});
    sb_status refusal = check_usable(stream);
    if (refusal == SB_OK)
        refusal = check_not_capturing(stream, "record or wait for an event");
    if (refusal != SB_OK) {
        task(arguments, &(sb_dispatch){.skip = refusal});
        return refusal;
    }
    const uint32_t launcher = entry.ticks ? sb_prof_thread() : 0;
    if (stream->is_wrapped)
        return run_wrapped(stream, task, arguments,
                           (sb_dispatch){.entry = entry, .launcher = launcher});
    const sb_ranges *ranges = &sb_thread_ranges;
    pthread_mutex_lock(&stream->lock);
    while (stream->queued - stream->finished >= (stream->has_thread ? SLOTS : 1))
        pthread_cond_wait(&stream->finished_more, &stream->lock);
    const uint64_t place = stream->queued++ % SLOTS;
    slot *next = &stream->ring[place];
    next->task = task;
    next->thread_limit = stream->thread_limit;
    next->launcher = launcher;
    next->entry = entry;
    if ((next->has_range = ranges->length > 0))
        memcpy(stream->ranges[place], ranges->path, (size_t)ranges->length + 1);
    memcpy(next->arguments, arguments, bytes);
    if (stream->has_thread)
        pthread_cond_signal(&stream->queued_more);
    else
        run_next(stream);
    pthread_mutex_unlock(&stream->lock);
    sb_prof_leave(entry, NULL);
    return SB_OK;
}

/* Stores `graph` unless both it and *held, which receives what was there, are captures. */
static sb_status swap_capture(sb_stream *stream, sb_graph *graph, sb_graph **held) {
    if (!stream)
        return SB_INVALID("the NULL stream cannot capture; make one with sb_stream_create");
    SB_TRY(check_usable(stream));
    pthread_mutex_lock(&stream->lock);
    *held = stream->capture;
    if (!*held || !graph)
        stream->capture = graph;
    pthread_mutex_unlock(&stream->lock);
    return SB_OK;
}

sb_status sb_stream_start_capture(sb_stream *stream, sb_graph *graph) {
    sb_graph *held;
    SB_TRY(swap_capture(stream, graph, &held));
    return held ? SB_INVALID("the stream is already capturing a graph") : SB_OK;
}

sb_status sb_stream_take_capture(sb_stream *stream, sb_graph **graph) {
    SB_TRY(swap_capture(stream, NULL, graph));
    return *graph ? SB_OK : SB_INVALID("the stream is not capturing a graph");
}

sb_graph *sb_stream_lock_capture(sb_stream *stream) {
    if (!stream || !stream->capture || check_usable(stream) != SB_OK)
        return NULL;
    pthread_mutex_lock(&stream->lock);
    sb_graph *graph = stream->capture;
    if (!graph)
        pthread_mutex_unlock(&stream->lock);
    return graph;
}

void sb_stream_unlock_capture(sb_stream *stream) { pthread_mutex_unlock(&stream->lock); }

int sb_stream_thread_limit(const sb_stream *stream) { return stream->thread_limit; }

sb_device sb_stream_device(const sb_stream *stream) { return stream ? stream->device : SB_CPU; }

/* `*is_captured` tells of the caller's capture, during which nothing can wait. */
static sb_status drain_wrapped(sb_stream *stream, bool *is_captured) {
    pthread_mutex_lock(&stream->lock);
    sb_status status = sb_queue_observe(stream->held);
    if (status == SB_OK)
        status = sb_queue_wait(stream->held);
    *is_captured = stream->held->is_captured;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

static sb_status drain(sb_stream *stream) {
    pthread_mutex_lock(&stream->lock);
    for (const uint64_t target = stream->queued; stream->settled < target;) {
        if (stream->awaited <= stream->settled)
            stream->awaited = target;
        if (stream->awaited <= stream->finished)
            pthread_cond_signal(&stream->queued_more);
        pthread_cond_wait(&stream->finished_more, &stream->lock);
    }
    const sb_status failure = stream->failure;
    if (failure != SB_OK)
        sb_fail(failure, "%s", stream->message);
    stream->failure = SB_OK;
    pthread_mutex_unlock(&stream->lock);
    return failure;
}

sb_status sb_stream_wait(sb_stream *stream) {
    if (!stream)
        return SB_OK;
    SB_TRY(check_usable(stream));
    SB_TRY(check_not_capturing(stream, "be waited for: its work runs only when replayed"));
    const sb_entry entry = sb_prof_enter(SB_CALLED_STREAM_WAIT);
    const sb_status status =
        stream->is_wrapped ? drain_wrapped(stream, &(bool){false}) : drain(stream);
    sb_prof_leave(entry, NULL);
    return status;
}

sb_status sb_stream_destroy(sb_stream *stream) {
    if (!stream)
        return SB_OK;
    if (stream->forks != forks) { /* its thread stayed with the parent */
        sb_free(stream);
        return SB_OK;
    }
    SB_TRY(check_usable(stream));
    bool is_captured = false;
    const sb_status status =
        stream->is_wrapped ? drain_wrapped(stream, &is_captured) : drain(stream);
    if (is_captured)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "the stream is being captured in a CUDA graph; end "
                                             "that capture, and then destroy it");
    if (stream->has_thread) {
        pthread_mutex_lock(&stream->lock);
        stream->closing = true;
        pthread_cond_signal(&stream->queued_more);
        pthread_mutex_unlock(&stream->lock);
        pthread_join(stream->thread, NULL);
    }
    free_stream(stream);
    return status;
}
