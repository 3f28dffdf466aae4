#include "runtime/graph.h"

#include "base/host.h"
#include "runtime/drivers.h"
#include "runtime/trace/range.h"

#include <stdio.h>
#include <string.h>

enum { MAX_NODES = 1 << 24 };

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

sb_status sb_graph_append(sb_graph *graph, const sb_job *job, int thread_limit,
                          const char *inner_range) {
    sb_node node = {.thread_limit = thread_limit, .job = *job};
    memset(node.slot_of, SB_FIXED, sizeof node.slot_of);
    SB_TRY(find_buffers(graph, &node));
    SB_TRY(make_room(graph));
    SB_TRY(keep_range(graph, &node, inner_range));
    if (job->kind == SB_JOB_RUN) {
        sb_plan *plan = job->run.plan;
        sb_plan_retain(plan);
        if (sb_plan_device(plan) == graph->device && sb_plan_workspace(plan) > graph->workspace)
            graph->workspace = sb_plan_workspace(plan);
    }
    graph->offloads |= sb_job_device(job) != SB_CPU;
    graph->nodes[graph->node_count++] = node;
    graph->ends_in_replay = false;
    return SB_OK;
}

/* A scalar that replays may set would outdate the device's graph at each of them, so such an
 * operator is launched by itself. */
static bool is_only_kernels(const sb_graph *graph, const sb_node *node) {
    const sb_job *job = &node->job;
    if (sb_job_device(job) != graph->device)
        return false;
    return job->kind == SB_JOB_COPY ? job->copy.direction == SB_WITHIN_DEVICE
                                    : !node->slots && !job->run.plan->overflow;
}

sb_status sb_graph_find_segments(sb_graph *graph) {
    const sb_driver *driver;
    SB_TRY(sb_find_driver(graph->device, &driver));
    for (int first = 0, end; driver->begin_graph && first < graph->node_count; first = end + 1) {
        uint32_t buffers = 0;
        for (end = first; end < graph->node_count && is_only_kernels(graph, &graph->nodes[end]);)
            buffers |= graph->nodes[end++].buffers;
        if (end - first > 1)
            SB_TRY(sb_segment_create(&graph->nodes[first].segment, driver, graph->device,
                                     end - first, buffers));
    }
    return SB_OK;
}

void sb_graph_truncate(sb_graph *graph, int count) {
    while (graph->node_count > count) {
        sb_node *node = &graph->nodes[--graph->node_count];
        if (node->job.kind == SB_JOB_RUN)
            sb_plan_release(node->job.run.plan);
        sb_segment_destroy(node->segment);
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
