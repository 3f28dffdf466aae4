/* Work on a stream that the caller is capturing in a CUDA graph.
 *
 * That graph may be replayed on any stream, and after our queue is gone, so it has a guard of its
 * own for as long as it lives. It clears the flags itself, so a bad index ends one replay only. The
 * report stays until the next wait on any of the caller's streams on that GPU. */
#include "gpu/cuda/queue.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct graph_guard {
    sb_cuda_guard guard;
    atomic_bool has_graph;
    struct graph_guard *next;
} graph_guard;

/* They are used again and never freed, since a graph's destructor may not call CUDA. */
static graph_guard *guards[SB_MAX_ORDINALS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void CUDA_CB leave_guard(void *guard) { ((graph_guard *)guard)->has_graph = false; }

static sb_status find_or_make_guard(int ordinal, graph_guard **found) {
    for (*found = guards[ordinal]; *found; *found = (*found)->next)
        if (!(*found)->has_graph && !sb_cuda_has_report(&(*found)->guard))
            return SB_OK;
    graph_guard *made = calloc(1, sizeof *made);
    if (!made)
        return SB_FAIL(SB_ERROR_MEMORY, "out of memory for a capture");
    const sb_status status = sb_cuda_open_guard(&made->guard);
    if (status != SB_OK) {
        sb_cuda_close_guard(&made->guard);
        free(made);
        return status;
    }
    made->next = guards[ordinal];
    *found = guards[ordinal] = made;
    return SB_OK;
}

static sb_status tie_to_graph(graph_guard *guard, CUgraph graph) {
    CUuserObject tie;
    CUresult result =
        sb_cu.cuUserObjectCreate(&tie, guard, leave_guard, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (result != CUDA_SUCCESS) {
        leave_guard(guard);
    } else {
        result = sb_cu.cuGraphRetainUserObject(graph, tie, 1, 0);
        sb_cu.cuUserObjectRelease(tie, 1);
    }
    return sb_cuda_check("join a capture", result);
}

static sb_status join_capture(sb_queue *queue, cuuint64_t id, CUgraph graph) {
    sb_cuda_queue *own = sb_cuda_queue_of(queue);
    graph_guard *found;
    pthread_mutex_lock(&lock);
    const sb_status status = find_or_make_guard(sb_device_ordinal(queue->device), &found);
    if (status == SB_OK)
        found->has_graph = true;
    pthread_mutex_unlock(&lock);
    SB_TRY(status);
    SB_TRY(tie_to_graph(found, graph));
    SB_TRY(sb_cuda_clear_flags(&found->guard, queue->handle));
    own->capture_id = id;
    own->capture_guard = found->guard;
    return SB_OK;
}

sb_status sb_cuda_observe(sb_queue *queue, bool *is_stopped) {
    sb_cuda_queue *own = sb_cuda_queue_of(queue);
    CUstreamCaptureStatus capture;
    cuuint64_t id;
    CUgraph graph;
    if (queue->handle == CU_STREAM_PER_THREAD && !pthread_equal(own->opener, pthread_self()))
        return SB_INVALID("the stream wraps another thread's per-thread CUDA stream");
    SB_CUDA_TRY("use the caller's stream",
                sb_cu.cuStreamGetCaptureInfo_v2(queue->handle, &capture, &id, &graph, NULL, NULL));
    queue->is_captured = capture != CU_STREAM_CAPTURE_STATUS_NONE;
    if (!queue->is_captured) {
        sb_cuda_use_guard(queue, &own->guard);
        *is_stopped = sb_cuda_has_report(&own->guard);
        return SB_OK;
    }
    if (capture != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return SB_INVALID(
            "an earlier error has spoiled the capture of the caller's stream; end it");
    if (!own->capture_guard.flags || own->capture_id != id)
        SB_TRY(join_capture(queue, id, graph));
    sb_cuda_use_guard(queue, &own->capture_guard);
    return SB_OK;
}

void sb_cuda_take_graphs_report(int ordinal, sb_bad_index *found) {
    pthread_mutex_lock(&lock);
    const graph_guard *each = guards[ordinal];
    while (each && !sb_cuda_take_report(&each->guard, found))
        each = each->next;
    pthread_mutex_unlock(&lock);
}
