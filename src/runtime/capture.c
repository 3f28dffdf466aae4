/* Beginning and ending the capture of a graph. */
#include "base/host.h"
#include "runtime/graph.h"
#include "runtime/stream.h"
#include "runtime/trace/range.h"

#include <string.h>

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
    sb_status status = sb_stream_take_capture(stream, &captured);
    if (status == SB_OK && graph)
        status = sb_graph_find_segments(captured);
    if (graph)
        *graph = status == SB_OK ? captured : NULL;
    if (!graph || status != SB_OK)
        sb_graph_release(captured);
    return status;
}
