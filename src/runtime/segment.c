#include "runtime/segment.h"

#include "base/host.h"

#include <pthread.h>
#include <string.h>

enum { INSTANCES = 8 };

/* All that the kernels' arguments depend on. The queue is there for its flags and its report. */
typedef struct addresses {
    uint64_t queue;
    void *workspace;
    void *moved_buffers[SB_MAX_GRAPH_BUFFERS];
} addresses;

typedef struct instance {
    void *graph; /* the device's; NULL until it is first needed */
    addresses made_for;
    uint64_t last_use;
    bool checks_indices;
} instance;

struct sb_segment {
    const sb_driver *driver;
    int ordinal, node_count;
    uint32_t buffers;
    pthread_mutex_t lock; /* for the rest, and since a device's graphs are not thread-safe */
    uint64_t uses;
    instance instances[INSTANCES];
};

sb_status sb_segment_create(sb_segment **segment, const sb_driver *driver, sb_device device,
                            int node_count, uint32_t buffers) {
    if (!(*segment = sb_allocate(sizeof **segment)))
        return SB_ERROR_MEMORY;
    **segment = (sb_segment){.driver = driver,
                             .ordinal = sb_device_ordinal(device),
                             .node_count = node_count,
                             .buffers = buffers};
    pthread_mutex_init(&(*segment)->lock, NULL);
    return SB_OK;
}

/* In the child of a fork the device does not open, and the graphs are the parent's. */
void sb_segment_destroy(sb_segment *segment) {
    if (!segment)
        return;
    for (int i = 0; i < INSTANCES; i++)
        if (segment->instances[i].graph && segment->driver->open(segment->ordinal) == SB_OK)
            segment->driver->free_graph(segment->ordinal, segment->instances[i].graph);
    pthread_mutex_destroy(&segment->lock);
    sb_free(segment);
}

int sb_segment_length(const sb_segment *segment) { return segment->node_count; }

static bool serves(const instance *made, const addresses *wanted) {
    return made->graph && !memcmp(&made->made_for, wanted, sizeof *wanted);
}

/* The one for these addresses, or else the least recently used. */
static instance *choose(sb_segment *segment, const addresses *wanted) {
    instance *oldest = segment->instances;
    for (instance *each = oldest; each < segment->instances + INSTANCES; each++) {
        if (serves(each, wanted))
            return each;
        if (each->last_use < oldest->last_use)
            oldest = each;
    }
    return oldest;
}

/* The instance serves no addresses afterwards unless all went well. */
static sb_status record(instance *chosen, const addresses *wanted, sb_queue *queue,
                        const sb_segment_replay *replay) {
    const bool was_checking = queue->may_be_stopped;
    SB_TRY(queue->driver->begin_graph(queue));
    chosen->made_for.queue = 0;
    queue->is_recording = true;
    queue->may_be_stopped = false;
    const bool is_whole = replay->queue_nodes(replay->context) == SB_OK;
    chosen->checks_indices = queue->may_be_stopped;
    queue->may_be_stopped = was_checking;
    queue->is_recording = false;
    SB_TRY(queue->driver->end_graph(queue, is_whole ? &chosen->graph : NULL));
    if (is_whole)
        chosen->made_for = *wanted;
    return SB_OK;
}

sb_status sb_segment_launch(sb_segment *segment, sb_queue *queue, const sb_segment_replay *replay,
                            bool *is_launched) {
    addresses wanted = {.queue = queue->serial, .workspace = replay->workspace};
    for (int i = 0; i < SB_MAX_GRAPH_BUFFERS; i++)
        if ((segment->buffers & replay->moved_buffers) >> i & 1)
            wanted.moved_buffers[i] = replay->buffers[i];
    pthread_mutex_lock(&segment->lock);
    instance *chosen = choose(segment, &wanted);
    sb_status status = serves(chosen, &wanted) ? SB_OK : record(chosen, &wanted, queue, replay);
    if ((*is_launched = serves(chosen, &wanted))) {
        chosen->last_use = ++segment->uses;
        queue->is_busy = true;
        queue->may_be_stopped |= chosen->checks_indices;
        status = queue->driver->launch_graph(queue, chosen->graph);
    }
    pthread_mutex_unlock(&segment->lock);
    return status;
}
