/* Making and freeing graphs. */
#include "base/host.h"
#include "runtime/graph.h"
#include "runtime/stream.h"
#include "runtime/trace/range.h"

#include <stdio.h>
#include <string.h>

enum { MAX_NODES = 1 << 24 };

static sb_status check_buffers(const sb_buffer *buffers, int count) {
    if (count < 0 || count > SB_MAX_GRAPH_BUFFERS)
        return SB_INVALID("a graph has 0 to %d buffers, not %d", SB_MAX_GRAPH_BUFFERS, count);
    if (count && !buffers)
        return SB_INVALID("the list of buffers is NULL");
    for (int i = 0; i < count; i++) {
        const uintptr_t start = (uintptr_t)buffers[i].address, end = start + buffers[i].bytes;
        if (end < start || (!start && end))
            return SB_INVALID("buffer %d is not memory: %zu bytes at %p", i, buffers[i].bytes,
                              buffers[i].address);
        for (int other = 0; other < i && end > start; other++) {
            const uintptr_t from = (uintptr_t)buffers[other].address;
            if (buffers[other].bytes && from < end && start < from + buffers[other].bytes)
                return SB_INVALID("buffers %d and %d overlap", other, i);
        }
    }
    return SB_OK;
}

sb_status sb_capture_begin(sb_stream *stream, const sb_buffer *buffers, int buffer_count) {
    static atomic_uint graphs_made;
    SB_TRY(check_buffers(buffers, buffer_count));
    sb_graph *graph = sb_allocate(sizeof *graph);
    if (!graph)
        return SB_ERROR_MEMORY;
    *graph = (sb_graph){.references = 1,
                        .number = ++graphs_made,
                        .buffer_count = buffer_count,
                        .device = sb_stream_device(stream),
                        .offloads = sb_stream_device(stream) != SB_CPU};
    for (int i = 0; i < buffer_count; i++)
        graph->buffers[i] = buffers[i];
    memcpy(graph->first_range, sb_thread_ranges.path, sizeof graph->first_range);
    const sb_status status = sb_stream_start_capture(stream, graph);
    if (status != SB_OK)
        sb_graph_release(graph);
    return status;
}

/* A host task's context counts as one byte. */
static sb_span span_of(const sb_job *job, int address) {
    if (job->kind == SB_JOB_RUN)
        return job->run.plan->operands[address].span;
    return (sb_span){0, job->kind == SB_JOB_COPY ? (int64_t)job->copy.bytes : 1};
}

static sb_status find_buffer(const sb_graph *graph, sb_node *node, int address) {
    const sb_span span = span_of(&node->job, address);
    const uintptr_t low = (uintptr_t)node->job.addresses[address] + (uintptr_t)span.low,
                    high = (uintptr_t)node->job.addresses[address] + (uintptr_t)span.high;
    node->buffer_of[address] = SB_FIXED;
    for (int i = 0; i < graph->buffer_count && low < high; i++) {
        const uintptr_t start = (uintptr_t)graph->buffers[i].address,
                        end = start + graph->buffers[i].bytes;
        if (high <= start || end <= low || start == end)
            continue;
        if (low < start || end < high)
            return SB_INVALID("it lies only partly in the graph's buffer %d", i);
        node->buffer_of[address] = (int8_t)i;
        node->buffers |= 1U << i;
    }
    return SB_OK;
}

static sb_status find_buffers(const sb_graph *graph, sb_node *node) {
    const sb_job *job = &node->job;
    for (int i = 0; i < job->address_count; i++) {
        const sb_status status = find_buffer(graph, node, i);
        if (status != SB_OK && job->kind == SB_JOB_RUN)
            return sb_blame(job->run.plan->op,
                            sb_blame_operand(i, job->run.plan->input_count, status));
        if (status != SB_OK)
            return SB_FAIL(status, "the copy's %s: %s", i ? "source" : "target", sb_last_error());
    }
    return SB_OK;
}

static sb_status make_room(sb_graph *graph) {
    if (graph->node_count < graph->node_room)
        return SB_OK;
    if (graph->node_count == MAX_NODES)
        return SB_INVALID("a graph holds at most %d tasks", MAX_NODES);
    const int room = (int)sb_max(4, 2 * graph->node_room);
    sb_node *nodes = sb_allocate((size_t)room * sizeof *nodes);
    if (!nodes)
        return SB_ERROR_MEMORY;
    if (graph->node_count)
        memcpy(nodes, graph->nodes, (size_t)graph->node_count * sizeof *nodes);
    sb_free(graph->nodes);
    graph->nodes = nodes;
    graph->node_room = room;
    return SB_OK;
}

static sb_status keep_range(const sb_graph *graph, sb_node *node, const char *inner) {
    const char *path = sb_thread_ranges.path;
    const size_t skipped = strlen(graph->first_range);
    if (skipped && !strncmp(path, graph->first_range, skipped) &&
        (path[skipped] == '/' || !path[skipped]))
        path += skipped + (path[skipped] == '/');
    if (!*path && !*inner)
        return SB_OK;
    const size_t bytes = strlen(path) + strlen(inner) + 2;
    if (!(node->range = sb_allocate(bytes)))
        return SB_ERROR_MEMORY;
    snprintf(node->range, bytes, "%s%s%s", path, *path && *inner ? "/" : "", inner);
    return SB_OK;
}

sb_status sb_capture_job(sb_graph *graph, const sb_job *job, int thread_limit,
                         const char *inner_range) {
    sb_node node = {.thread_limit = thread_limit, .job = *job};
    memset(node.slot_of, SB_FIXED, sizeof node.slot_of);
    SB_TRY(find_buffers(graph, &node));
    SB_TRY(make_room(graph));
    SB_TRY(keep_range(graph, &node, inner_range));
    if (job->kind == SB_JOB_RUN) {
        sb_plan *plan = job->run.plan;
        sb_plan_retain(plan);
        graph->offloads |= plan->driver != NULL;
        if (plan->made.settings.device == (int)graph->device &&
            sb_plan_workspace(plan) > graph->workspace)
            graph->workspace = sb_plan_workspace(plan);
    }
    graph->nodes[graph->node_count++] = node;
    graph->ends_in_replay = false;
    return SB_OK;
}

static sb_status bind_scalar(sb_graph *graph, const char *name, int slot) {
    if (!name || slot < 0 || slot >= SB_MAX_GRAPH_SCALARS)
        return SB_INVALID("a graph's scalar needs a name, and a slot from 0 to %d",
                          SB_MAX_GRAPH_SCALARS - 1);
    sb_node *node = graph->node_count ? &graph->nodes[graph->node_count - 1] : NULL;
    if (!node || node->job.kind != SB_JOB_RUN || graph->ends_in_replay)
        return SB_INVALID("the latest task that was captured is not an operator");
    const sb_plan *plan = node->job.run.plan;
    for (int i = 0; i < plan->scalar_count; i++) {
        if (strcmp(sb_scalar_info(plan->op, i)->name, name) != 0)
            continue;
        node->slot_of[i] = (int8_t)slot;
        node->slots |= 1U << slot;
        graph->slot_count = (int)sb_max(graph->slot_count, slot + 1);
        return SB_OK;
    }
    return sb_blame(plan->op, SB_INVALID("it has no scalar named '%s'", name));
}

sb_status sb_capture_scalar(sb_stream *stream, const char *name, int slot) {
    sb_graph *graph = sb_stream_lock_capture(stream);
    if (!graph)
        return SB_INVALID("the stream is not capturing a graph");
    const sb_status status = bind_scalar(graph, name, slot);
    sb_stream_unlock_capture(stream);
    return status;
}

sb_status sb_capture_end(sb_stream *stream, sb_graph **graph) {
    sb_graph *captured = NULL;
    const sb_status status = sb_stream_take_capture(stream, &captured);
    if (graph)
        *graph = captured;
    else
        sb_graph_release(captured);
    return status;
}

void sb_graph_truncate(sb_graph *graph, int count) {
    while (graph->node_count > count) {
        sb_node *node = &graph->nodes[--graph->node_count];
        if (node->job.kind == SB_JOB_RUN)
            sb_plan_release(node->job.run.plan);
        sb_free(node->range);
    }
}

void sb_graph_retain(sb_graph *graph) {
    if (graph)
        atomic_fetch_add_explicit(&graph->references, 1, memory_order_relaxed);
}

void sb_graph_release(sb_graph *graph) {
    if (graph && atomic_fetch_sub_explicit(&graph->references, 1, memory_order_acq_rel) == 1) {
        sb_graph_truncate(graph, 0);
        sb_free(graph->nodes);
        sb_free(graph);
    }
}

size_t sb_graph_workspace(const sb_graph *graph) { return graph ? graph->workspace : 0; }
