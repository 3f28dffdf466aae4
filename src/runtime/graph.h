/* A graph is a list of jobs, each of which knows what a replay may change in it. */
#ifndef SB_RUNTIME_GRAPH_H
#define SB_RUNTIME_GRAPH_H

#include "runtime/job.h"
#include "runtime/segment.h"

enum { SB_FIXED = -1 };

typedef struct sb_node {
    int thread_limit;
    uint32_t buffers, slots; /* a bit for each that the arrays below name */
    int8_t buffer_of[SB_MAX_OPERANDS], slot_of[SB_MAX_SCALARS]; /* or SB_FIXED */
    char *range;         /* the ranges pushed since the capture began; NULL for none */
    sb_segment *segment; /* that starts here, or NULL */
    sb_job job;
} sb_node;

struct sb_graph {
    atomic_long references;
    uint32_t number;
    atomic_uint replays; /* those that were profiled or dumped */
    int node_count, node_room, buffer_count, slot_count;
    bool ends_in_replay; /* of another graph, whose last node is not the caller's to change */
    bool offloads;       /* it or one of its plans is not the CPU's */
    sb_device device;    /* of the workspace. Plans for another device borrow theirs. */
    size_t workspace;
    sb_node *nodes;
    sb_buffer buffers[SB_MAX_GRAPH_BUFFERS];
    char first_range[SB_MAX_RANGE_PATH + 1]; /* in force when the capture began */
};

/* Appends a checked job, under the thread's ranges and then `inner_range`. */
sb_status sb_graph_append(sb_graph *graph, const sb_job *job, int thread_limit,
                          const char *inner_range);

/* Comes after the last node. It finds the nodes that the device can replay as graphs of its own. */
sb_status sb_graph_find_segments(sb_graph *graph);

/* Drops the nodes from `count` on. */
void sb_graph_truncate(sb_graph *graph, int count);

#endif
