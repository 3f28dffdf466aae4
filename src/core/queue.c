#include "core/queue.h"

#include "core/indices.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* A larger workspace held some chain's intermediates, and is not kept. */
enum { LARGEST_KEPT_WORKSPACE = 320 << 20, LARGEST_GUARDED_UPLOAD = 16 << 20 };

/* There are never more of them than there have been streams and calls in progress at once. */
static sb_queue *idle;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_idle(void) { pthread_mutex_lock(&lock); }
static void unlock_idle(void) { pthread_mutex_unlock(&lock); }
static void watch_forks(void) { pthread_atfork(lock_idle, unlock_idle, unlock_idle); }

/* The one that came back last, of that device or with SB_NO_DEVICE of any. */
static sb_queue *take_idle(sb_device device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_idle();
    sb_queue **link = &idle;
    while (*link && device != SB_NO_DEVICE && (*link)->device != device)
        link = &(*link)->next_idle;
    sb_queue *queue = *link;
    if (queue)
        *link = queue->next_idle;
    unlock_idle();
    return queue;
}

static void drop_workspace(sb_queue *queue) {
    if (queue->workspace)
        queue->driver->release_in_order(queue, queue->workspace);
    queue->workspace = NULL;
    queue->workspace_bytes = 0;
}

/* In the child of a fork the device does not open, and what the queue held is the parent's. */
static void close_queue(sb_queue *queue) {
    if (queue->driver->open(sb_device_ordinal(queue->device)) == SB_OK) {
        drop_workspace(queue);
        queue->driver->close_queue(queue);
    }
    free(queue);
}

/* An idle queue may outlive any allocator of the embedder's, so it comes from the C library's. */
static sb_status open_queue(sb_queue start, sb_queue **queue) {
    static atomic_uint_fast64_t queues_made;
    sb_queue *made = calloc(1, start.driver->queue_bytes);
    if (!made)
        return SB_FAIL(SB_ERROR_MEMORY, "out of memory for a device's queue");
    *made = start;
    made->serial = ++queues_made;
    const sb_status status = start.driver->open_queue(made);
    if (status == SB_OK)
        *queue = made;
    else
        close_queue(made);
    return status;
}

sb_status sb_queue_take(const sb_driver *driver, sb_device device, sb_queue **queue) {
    *queue = take_idle(device);
    return *queue ? SB_OK : open_queue((sb_queue){.driver = driver, .device = device}, queue);
}

sb_status sb_queue_wrap(const sb_driver *driver, sb_device device, void *handle, sb_queue **queue) {
    if (!driver->observe)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "only a CUDA stream can be wrapped, not one of %s",
                       sb_device_name(device));
    return open_queue(
        (sb_queue){.driver = driver, .device = device, .handle = handle, .is_callers = true},
        queue);
}

void sb_queue_give_back(sb_queue *queue) {
    if (!queue)
        return;
    if (queue->is_callers) {
        close_queue(queue);
        return;
    }
    lock_idle();
    queue->next_idle = idle;
    idle = queue;
    unlock_idle();
}

void sb_queue_close_idle(void) {
    for (sb_queue *queue; (queue = take_idle(SB_NO_DEVICE));)
        close_queue(queue);
}

sb_status sb_queue_check_not_captured(const sb_queue *queue, const char *what) {
    if (!queue->is_captured)
        return SB_OK;
    return SB_FAIL(SB_ERROR_UNSUPPORTED,
                   "the stream is being captured in a CUDA graph, which cannot hold %s", what);
}

sb_status sb_queue_wait(sb_queue *queue) {
    if (!queue->is_busy && !queue->is_callers)
        return SB_OK;
    SB_TRY(sb_queue_check_not_captured(queue, "a wait"));
    sb_bad_index found = {0};
    const sb_status status = queue->driver->finish(queue, &found);
    queue->is_busy = queue->may_be_stopped = false;
    return status == SB_OK && found.is_set ? sb_report_bad_index(&found) : status;
}

sb_status sb_queue_finish(sb_queue *queue, sb_status status) {
    const sb_status waited = queue ? sb_queue_wait(queue) : SB_OK;
    sb_queue_give_back(queue);
    return waited != SB_OK ? waited : status;
}

sb_status sb_queue_observe(sb_queue *queue) {
    bool is_stopped = false;
    SB_TRY(queue->driver->observe(queue, &is_stopped));
    return is_stopped ? sb_queue_wait(queue) : SB_OK;
}

/* A queue's work runs in order, so all of it can share one workspace. The caller's graph may run
 * beside the queue, or after it is gone, so that gets memory of its own. */
sb_status sb_queue_borrow(sb_queue *queue, size_t bytes, void **workspace) {
    if (queue->is_captured || bytes > LARGEST_KEPT_WORKSPACE)
        return queue->driver->allocate_in_order(queue, bytes, workspace);
    if (bytes > queue->workspace_bytes) {
        drop_workspace(queue);
        SB_TRY(queue->driver->allocate_in_order(queue, bytes, &queue->workspace));
        queue->workspace_bytes = bytes;
    }
    *workspace = queue->workspace;
    return SB_OK;
}

void sb_queue_return(sb_queue *queue, void *workspace) {
    if (workspace != queue->workspace)
        queue->driver->release_in_order(queue, workspace);
}

/* Only a kernel can look at the flags, so the bytes go to the workspace, and from there on. */
static sb_status upload_unless_stopped(sb_queue *queue, char *to, const char *from, size_t bytes) {
    const size_t most = (size_t)sb_min((int64_t)bytes, LARGEST_GUARDED_UPLOAD);
    void *workspace;
    SB_TRY(sb_queue_borrow(queue, most, &workspace));
    sb_status status = SB_OK;
    for (size_t done = 0; done < bytes && status == SB_OK; done += most) {
        const size_t piece = bytes - done < most ? bytes - done : most;
        status = queue->driver->upload(queue, workspace, from + done, piece);
        if (status == SB_OK)
            status = queue->driver->copy_unless_stopped(queue, to + done, workspace, piece);
    }
    sb_queue_return(queue, workspace);
    return status;
}

sb_status sb_queue_copy(sb_queue *queue, sb_direction direction, void *to, const void *from,
                        size_t bytes) {
    const sb_driver *driver = queue->driver;
    queue->is_busy = true;
    if (direction == SB_TO_DEVICE)
        return queue->may_be_stopped ? upload_unless_stopped(queue, to, from, bytes)
                                     : driver->upload(queue, to, from, bytes);
    if (queue->may_be_stopped || queue->is_captured || queue->is_recording)
        return driver->copy_unless_stopped(queue, to, from, bytes);
    return driver->copy(queue, direction, to, from, bytes);
}

sb_status sb_queue_copy_now(sb_queue *queue, sb_direction direction, void *to, const void *from,
                            size_t bytes) {
    queue->is_busy = true;
    SB_TRY(queue->driver->copy(queue, direction, to, from, bytes));
    return sb_queue_wait(queue);
}
