/* A segment is a run of a graph's nodes that a device replays as one graph of its own, such as a
 * CUDA graph. That holds addresses, so a segment keeps one for each of the latest few sets. */
#ifndef SB_RUNTIME_SEGMENT_H
#define SB_RUNTIME_SEGMENT_H

#include "core/queue.h"

typedef struct sb_segment sb_segment;

/* `buffers` has a bit for each of the graph's buffers that the nodes use. */
sb_status sb_segment_create(sb_segment **segment, const sb_driver *driver, sb_device device,
                            int node_count, uint32_t buffers);

/* The segment may be NULL, and its launches may still be running. */
void sb_segment_destroy(sb_segment *segment);

int sb_segment_length(const sb_segment *segment);

typedef struct sb_segment_replay {
    void *workspace;
    void *const *buffers;
    uint32_t moved_buffers; /* only these of `buffers` are valid; the rest are as captured */
    /* Puts the nodes' work on the queue. It is called only for addresses that are new. */
    sb_status (*queue_nodes)(const void *context);
    const void *context;
} sb_segment_replay;

/* If `queue_nodes` fails, nothing is launched, and `*is_launched` says so in place of a failure. */
sb_status sb_segment_launch(sb_segment *segment, sb_queue *queue, const sb_segment_replay *replay,
                            bool *is_launched);

#endif
