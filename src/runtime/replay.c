/* Replaying graphs. A replay is one task of its stream, however many nodes it has. */
#include "runtime/graph.h"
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

/* `whole` is the turn of the replay itself. */
static sb_status run_in_turn(const replay *changes, const sb_node *node, const arguments *with,
                             const sb_turn *whole, uint32_t number) {
    sb_turn turn = *whole;
    turn.thread_limit = sb_tighter_limit(whole->thread_limit, node->thread_limit);
    turn.graph = changes->graph->number;
    turn.replay = number;
    if (node->job.kind != SB_JOB_RUN)
        return sb_job_run_other(&node->job, with->addresses, &turn);
    const sb_plan *plan = node->job.run.plan;
    const bool shares = plan->made.settings.device == (int)changes->graph->device;
    return sb_plan_take_turn(plan, with->addresses, with->scalars,
                             shares ? changes->workspace : NULL, &turn);
}

SB_INLINE sb_status run_nodes(const replay *changes, const sb_turn *turn) {
    sb_graph *graph = changes->graph;
    const uint32_t number = __builtin_expect(sb_watching(), 0) ? ++graph->replays : 0;
    for (int i = 0; i < graph->node_count; i++) {
        const sb_node *node = &graph->nodes[i];
        arguments with;
        find_arguments(changes, node, &with);
        const int outside = node->range ? sb_range_extend(node->range) : 0;
        const sb_status status =
            node->job.kind != SB_JOB_RUN || graph->offloads || sb_is_watched(node->job.run.plan)
                ? run_in_turn(changes, node, &with, turn, number)
                : sb_plan_execute(node->job.run.plan, with.addresses, with.scalars,
                                  changes->workspace,
                                  sb_tighter_limit(turn->thread_limit, node->thread_limit));
        if (node->range)
            sb_range_cut(outside);
        if (status != SB_OK)
            return blame_node(graph, node, status);
    }
    return SB_OK;
}

static sb_status take_turn(const void *queued, const sb_turn *turn) {
    const replay *changes = queued;
    sb_status status = changes->graph->offloads ? SB_OK : sb_settle(turn->unfinished);
    if (status == SB_OK && !turn->skip)
        status = run_nodes(changes, turn);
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
            sb_capture_job(capture, &job, sb_tighter_limit(thread_limit, node->thread_limit),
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
        stream, take_turn, changes,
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
    if (__builtin_expect(!entry.ticks && !graph->offloads, 1))
        return run_nodes(&changes, &(sb_turn){0});
    const sb_driver *unfinished = NULL;
    const sb_turn turn = {
        .entry = entry, .launcher = entry.ticks ? sb_prof_thread() : 0, .unfinished = &unfinished};
    const sb_status status = run_nodes(&changes, &turn), settled = sb_settle(&unfinished);
    sb_prof_leave(entry, NULL);
    return settled != SB_OK ? settled : status;
}
