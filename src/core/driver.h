/* The device interface: memory, queues and copies. Kernels come from each operator's descriptor,
 * and streams, events and graphs from the runtime. docs/adding-a-device.md walks through it.
 *
 * Device addresses obey pointer arithmetic within an allocation, though the host may not be able to
 * read them. */
#ifndef SB_CORE_DRIVER_H
#define SB_CORE_DRIVER_H

#include "core/bad_index.h"
#include "core/device.h"
#include "samebits_op.h"

typedef struct sb_driver sb_driver;

/* A device's list of work, which runs in order while the host goes on. One thread uses it at a
 * time. A driver's own struct for a queue starts with this one. */
typedef struct sb_queue {
    const sb_driver *driver;
    sb_device device;
    void *handle;    /* the maker's, such as a CUstream */
    bool is_callers; /* the handle is a user's, so other work may be on it */

    /* Device addresses. A kernel that finds a bad index fills in the report and sets the flags.
     * Every later kernel is then skipped, until a wait has taken the report. */
    sb_stop_flags *flags;
    sb_bad_index *report;
    int64_t node; /* for the report: the replay's task that is being queued, from 1; or 0 */

    bool is_captured;  /* its work goes into the caller's graph */
    bool is_recording; /* or into one of ours */

    /* The driver leaves the rest alone. */
    bool is_busy;        /* it has been given work since the last wait */
    bool may_be_stopped; /* and some of that checks indices */
    uint64_t serial;     /* unlike its address, never another queue's */
    void *workspace;
    size_t workspace_bytes;
    struct sb_queue *next_idle;
} sb_queue;

struct sb_driver {
    /* Comes before any other use, and often. It fails, with the reason, if the device is unfit. */
    sb_status (*open)(int ordinal);
    const char *(*model)(int ordinal);

    /* Running out is SB_ERROR_MEMORY, and changes nothing. */
    sb_status (*allocate)(int ordinal, size_t bytes, void **memory);
    void (*release)(int ordinal, void *memory);

    /* The rest is NULL for the CPU, whose kernels are done when they return. */

    /* NULL if there is never more than one. After a 0, the message has the reason. */
    int (*count)(void);
    /* The ordinal of the device on which these bytes lie within one allocation, or -1. */
    int (*owner)(int ordinal, const void *address, size_t bytes);
    /* Adds to a plan, ahead of the operator's own steps, the check of the inputs that hold indices.
     */
    sb_status (*plan_index_check)(const sb_problem *problem, sb_planner *planner);

    /* A new queue has its driver, its device and any handle of the caller's, and else zeros. It is
     * closed even if opening fails. */
    size_t queue_bytes;
    sb_status (*open_queue)(sb_queue *queue);
    void (*close_queue)(sb_queue *queue);
    /* Waits for the queue. If it was stopped, this fills in `found` and lets it go on. */
    sb_status (*finish)(sb_queue *queue, sb_bad_index *found);

    /* Queues a copy that takes no notice of the flags. With memory of the host's, it may wait. */
    sb_status (*copy)(sb_queue *queue, sb_direction direction, void *to, const void *from,
                      size_t bytes);
    /* The same to the device, without a wait unless much is already on its way. */
    sb_status (*upload)(sb_queue *queue, void *to, const void *from, size_t bytes);
    /* Queues a copy within the device, which is skipped if the queue is stopped. */
    sb_status (*copy_unless_stopped)(sb_queue *queue, void *to, const void *from, size_t bytes);

    /* Memory that only this queue's work uses, between these two points in its order. */
    sb_status (*allocate_in_order)(sb_queue *queue, size_t bytes, void **memory);
    void (*release_in_order)(sb_queue *queue, void *memory);

    /* Stopping waits, and gives the device's own time for the kernels queued in between. */
    sb_status (*start_timer)(sb_queue *queue);
    sb_status (*stop_timer)(sb_queue *queue, double *seconds);

    /* NULL unless a queue may be the caller's. It comes before each task on such a queue, sets
     * `is_captured`, and tells without waiting whether a bad index has been found. */
    sb_status (*observe)(sb_queue *queue, bool *is_stopped);

    /* NULL unless the device has graphs. Between the first two, kernels are recorded and not run.
     * `*graph` is NULL, or an earlier graph to update or replace. With a NULL `graph`, the kernels
     * are dropped. */
    sb_status (*begin_graph)(sb_queue *queue);
    sb_status (*end_graph)(sb_queue *queue, void **graph);
    sb_status (*launch_graph)(sb_queue *queue, void *graph);
    void (*free_graph)(int ordinal, void *graph);
};

#endif
