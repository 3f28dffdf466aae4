/* Replaying graphs. A replay is one task of its stream, however many nodes it has. */
#include "runtime/check.h"
#include "runtime/drivers.h"
#include "runtime/execute.h"
#include "runtime/graph.h"
#include "runtime/offload.h"
#include "runtime/stream.h"
#include "runtime/trace/profile.h"
#include "runtime/trace/range.h"

#include <string.h>

/* What one replay changes. Only the entries whose bits are set are valid. */
typedef struct replay {
    sb_graph *graph;
    void *workspace;
    uint32_t moved_buffers, given_slots;
    double scalars[SB_MAX_GRAPH_SCALARS];
    void *buffers[SB_MAX_GRAPH_BUFFERS];
} replay;

_Static_assert(sizeof(replay) <= SB_TASK_BYTES, "a replay fits in a stream's slot");

/* A node's arguments in one replay. The pointers are to the arrays here, or to the node's own. */
typedef struct arguments {
    void *const *addresses;
    const double *scalars;
    void *new_addresses[SB_MAX_OPERANDS];
    double new_scalars[SB_MAX_SCALARS];
} arguments;

static bool is_changed(const replay *changes, const sb_node *node) {
    return (node->buffers & changes->moved_buffers) | (node->slots & changes->given_slots);
}

SB_INLINE void find_arguments(const replay *changes, const sb_node *node, arguments *found) {
    const sb_job *job = &node->job;
    found->addresses = job->addresses;
    found->scalars = job->run.scalars;
    if (node->buffers & changes->moved_buffers) {
        for (int i = 0; i < job->address_count; i++) {
            const int buffer = (int)node->buffer_of[i];
            found->new_addresses[i] = job->addresses[i];
            if (buffer != SB_FIXED && changes->moved_buffers >> buffer & 1)
                found->new_addresses[i] =
                    (char *)changes->buffers[buffer] +
                    ((char *)job->addresses[i] - (char *)changes->graph->buffers[buffer].address);
        }
        found->addresses = found->new_addresses;
    }
    if (node->slots & changes->given_slots) {
        for (int i = 0; i < SB_MAX_SCALARS; i++) {
            const int slot = (int)node->slot_of[i];
            const bool given = slot != SB_FIXED && changes->given_slots >> slot & 1;
            found->new_scalars[i] = given ? changes->scalars[slot] : job->run.scalars[i];
        }
        found->scalars = found->new_scalars;
    }
}

static sb_status blame_node(const sb_graph *graph, const sb_node *node, sb_status status) {
    return SB_FAIL(status, "task %d of the graph: %s", (int)(node - graph->nodes), sb_last_error());
}

/* The nodes that nothing changes were checked when they were captured. */
static sb_status check_nodes(const replay *changes) {
    const sb_graph *graph = changes->graph;
    for (int i = 0; i < graph->node_count; i++) {
        const sb_node *node = &graph->nodes[i];
        if (node->job.kind != SB_JOB_RUN || !is_changed(changes, node))
            continue;
        arguments with;
        find_arguments(changes, node, &with);
        const sb_status status =
            sb_plan_check_run(node->job.run.plan, with.addresses, with.scalars);
        if (status != SB_OK)
            return blame_node(graph, node, status);
    }
    return SB_OK;
}

/* `whole` is the dispatch of the replay itself. What earlier nodes left to a device may fail here,
 * and that failure names its own node. */
static sb_status dispatch_node(const replay *changes, const sb_node *node,
                               const sb_dispatch *whole) {
    const sb_graph *graph = changes->graph;
    arguments with;
    find_arguments(changes, node, &with);
    sb_dispatch dispatch = *whole;
    dispatch.thread_limit = sb_tighter_limit(whole->thread_limit, node->thread_limit);
    dispatch.graph = graph->number;
    dispatch.node = (uint32_t)(node - graph->nodes) + 1;
    const sb_launch launch = {with.addresses, with.scalars,
                              sb_job_device(&node->job) == graph->device ? changes->workspace
                                                                         : NULL,
                              dispatch.thread_limit, NULL};
    SB_TRY(sb_job_await(&node->job, &dispatch));
    const sb_status status = sb_job_start(&node->job, &launch, &dispatch);
    return status == SB_OK ? SB_OK : blame_node(graph, node, status);
}

/* The short way for an operator on the CPU, with nothing to wait for and nothing watching. */
SB_INLINE sb_status execute_node(const replay *changes, const sb_node *node, int thread_limit) {
    arguments with;
    find_arguments(changes, node, &with);
    const sb_status status =
        sb_plan_execute(node->job.run.plan, with.addresses, with.scalars, changes->workspace,
                        sb_tighter_limit(thread_limit, node->thread_limit));
    return status == SB_OK ? SB_OK : blame_node(changes->graph, node, status);
}

SB_INLINE sb_status run_node(const replay *changes, const sb_node *node,
                             const sb_dispatch *dispatch) {
    const int outside = node->range ? sb_range_extend(node->range) : 0;
    const sb_status status = node->job.kind != SB_JOB_RUN || changes->graph->offloads ||
                                     sb_is_watched(node->job.run.plan)
                                 ? dispatch_node(changes, node, dispatch)
                                 : execute_node(changes, node, dispatch->thread_limit);
    if (node->range)
        sb_range_cut(outside);
    return status;
}

typedef struct recording {
    const replay *changes;
    const sb_node *first;
    const sb_dispatch *dispatch;
} recording;

static sb_status record_nodes(const void *context) {
    const recording *of = context;
    for (int i = 0; i < sb_segment_length(of->first->segment); i++)
        SB_TRY(dispatch_node(of->changes, of->first + i, of->dispatch));
    return SB_OK;
}

/* The nodes are left to go one by one if they are watched, if the caller is capturing them, or if
 * one of them fails, since those before it must still run. */
static sb_status launch_segment(const replay *changes, const sb_node *first,
                                const sb_dispatch *dispatch, bool *is_launched) {
    const sb_driver *driver;
    sb_queue *queue;
    *is_launched = false;
    SB_TRY(sb_find_driver(changes->graph->device, &driver)); /* which a fork's child fails */
    SB_TRY(sb_hold_queue(dispatch, changes->graph->device, &queue));
    if (!queue || queue->is_captured || sb_read_watchers())
        return SB_OK;
    return sb_segment_launch(first->segment, queue,
                             &(sb_segment_replay){changes->workspace, changes->buffers,
                                                  changes->moved_buffers, record_nodes,
                                                  &(recording){changes, first, dispatch}},
                             is_launched);
}

static sb_status run_with_device(const replay *changes, const sb_dispatch *dispatch) {
    const sb_graph *graph = changes->graph;
    for (int i = 0; i < graph->node_count;) {
        const sb_node *node = &graph->nodes[i];
        bool is_launched = false;
        if (node->segment)
            SB_TRY(launch_segment(changes, node, dispatch, &is_launched));
        if (!is_launched)
            SB_TRY(run_node(changes, node, dispatch));
        i += is_launched ? sb_segment_length(node->segment) : 1;
    }
    return SB_OK;
}

/* The caller's graph gets all of the nodes or none. */
static sb_status check_capturable(const sb_graph *graph, const sb_queue *queue) {
    for (int i = 0; queue && queue->is_captured && i < graph->node_count; i++) {
        const sb_status status = sb_job_check_capturable(&graph->nodes[i].job, queue);
        if (status != SB_OK)
            return blame_node(graph, &graph->nodes[i], status);
    }
    return SB_OK;
}

/* Without a stream that holds a queue, the replay holds one, and waits for it at its end. */
static sb_status run_offloaded(const replay *changes, sb_dispatch dispatch) {
    sb_queue *own = NULL;
    if (!dispatch.held)
        dispatch.held = &own;
    SB_TRY(check_capturable(changes->graph, *dispatch.held));
    const sb_status status = run_with_device(changes, &dispatch);
    return sb_queue_finish(own, status);
}

SB_INLINE sb_status run_nodes(const replay *changes, sb_dispatch *dispatch) {
    sb_graph *graph = changes->graph;
    if (__builtin_expect(sb_watching(), 0))
        dispatch->replay = ++graph->replays;
    if (__builtin_expect(graph->offloads, 0))
        return run_offloaded(changes, *dispatch);
    for (int i = 0; i < graph->node_count; i++)
        SB_TRY(run_node(changes, &graph->nodes[i], dispatch));
    return SB_OK;
}

static sb_status run_replay(const void *queued, const sb_dispatch *given) {
    const replay *changes = queued;
    sb_dispatch dispatch = *given;
    sb_status status = dispatch.skip;
    if (status == SB_OK && !changes->graph->offloads)
        status = sb_settle(&dispatch);
    if (status == SB_OK)
        status = run_nodes(changes, &dispatch);
    sb_graph_release(changes->graph);
    return status;
}

/* Copies every node into another graph, or none. */
static sb_status capture_nodes(const replay *changes, sb_graph *capture, int thread_limit) {
    const sb_graph *graph = changes->graph;
    const int earlier = capture->node_count;
    for (int i = 0; i < graph->node_count; i++) {
        const sb_node *node = &graph->nodes[i];
        arguments with;
        find_arguments(changes, node, &with);
        sb_job job = node->job;
        memcpy(job.addresses, with.addresses, (size_t)job.address_count * sizeof(void *));
        if (job.kind == SB_JOB_RUN)
            memcpy(job.run.scalars, with.scalars, sizeof job.run.scalars);
        const sb_status status =
            sb_graph_append(capture, &job, sb_tighter_limit(thread_limit, node->thread_limit),
                            node->range ? node->range : "");
        if (status != SB_OK) {
            sb_graph_truncate(capture, earlier);
            return blame_node(graph, node, status);
        }
    }
    return SB_OK;
}

static sb_status submit(const replay *changes, sb_stream *stream, sb_entry entry) {
    sb_graph *capture = sb_stream_lock_capture(stream);
    if (capture) {
        const sb_status status = capture_nodes(changes, capture, sb_stream_thread_limit(stream));
        capture->ends_in_replay = true;
        sb_stream_unlock_capture(stream);
        return status;
    }
    sb_graph_retain(changes->graph);
    return sb_stream_submit(
        stream, run_replay, changes,
        offsetof(replay, buffers) + (size_t)changes->graph->buffer_count * sizeof(void *), entry);
}

sb_status sb_graph_run(sb_graph *graph, void *const *buffers, int buffer_count,
                       const double *scalars, int scalar_count, void *workspace,
                       sb_stream *stream) {
    const sb_entry entry = sb_prof_enter(SB_CALLED_GRAPH_RUN);
    if (!graph || (buffer_count && !buffers) || (scalar_count && !scalars))
        return SB_INVALID("a replay was given a NULL graph, list of buffers or list of scalars");
    if (buffer_count < 0 || buffer_count > graph->buffer_count)
        return SB_INVALID("the graph has %d buffers, not %d", graph->buffer_count, buffer_count);
    if (scalar_count < 0 || scalar_count > graph->slot_count)
        return SB_INVALID("the graph has %d scalars, not %d", graph->slot_count, scalar_count);
    if (!workspace && graph->workspace)
        return SB_INVALID("the graph needs a workspace of %zu bytes", graph->workspace);

    replay changes; /* mostly unused, so not cleared */
    changes.graph = graph;
    changes.workspace = workspace;
    changes.moved_buffers = 0;
    changes.given_slots = (1U << scalar_count) - 1;
    for (int i = 0; i < scalar_count; i++)
        changes.scalars[i] = scalars[i];
    for (int i = 0; i < buffer_count; i++) {
        if (!buffers[i] && graph->buffers[i].bytes)
            return SB_INVALID("the address of the graph's buffer %d is NULL", i);
        changes.buffers[i] = buffers[i];
        changes.moved_buffers |= (uint32_t)(buffers[i] != graph->buffers[i].address) << i;
    }
    if (changes.moved_buffers | changes.given_slots)
        SB_TRY(check_nodes(&changes));
    if (stream)
        return submit(&changes, stream, entry);
    const sb_status status = run_nodes(
        &changes, &(sb_dispatch){.entry = entry, .launcher = entry.ticks ? sb_prof_thread() : 0});
    sb_prof_leave(entry, NULL);
    return status;
}
