/* A queue on CUDA, whose handle is a CUstream. The functions here need its context to be current,
 * and most are the members of sb_driver that have their names. */
#ifndef SB_GPU_CUDA_QUEUE_H
#define SB_GPU_CUDA_QUEUE_H

#include "gpu/cuda/context.h"

#include <pthread.h>

/* The flags are in the GPU's memory, since every kernel reads them. The report is in page-locked
 * memory of the host's, which kernels write at the same address, so reading it takes no copy. */
typedef struct sb_cuda_guard {
    sb_stop_flags *flags;
    sb_bad_index *report;
} sb_cuda_guard;

enum { SB_CUDA_STAGES = 8, SB_CUDA_STAGE_BYTES = 4 << 20 };

/* A ring of page-locked buffers, in which uploads wait for the GPU. Each is made on first use. */
typedef struct sb_cuda_staging {
    struct sb_cuda_stage {
        void *memory;
        CUevent emptied;
        bool is_in_use; /* until that event */
    } stages[SB_CUDA_STAGES];
    int current;
    size_t used; /* of the current one */
} sb_cuda_staging;

typedef struct sb_cuda_queue {
    sb_queue queue;
    sb_cuda_guard guard; /* for all but the work that the caller captures */
    pthread_t opener;
    sb_cuda_staging staging;
    CUevent timer_start, timer_end;

    cuuint64_t capture_id; /* of the caller's latest capture, if it has this guard */
    sb_cuda_guard capture_guard;

    CUgraph recorded; /* between begin_graph and end_graph */
    CUgraphNode last_node;
} sb_cuda_queue;

static inline sb_cuda_queue *sb_cuda_queue_of(sb_queue *queue) { return (sb_cuda_queue *)queue; }

/* guard.c */

/* The flags hold garbage at first. Close the guard even if this fails. */
sb_status sb_cuda_open_guard(sb_cuda_guard *guard);
void sb_cuda_close_guard(const sb_cuda_guard *guard);
sb_status sb_cuda_clear_flags(const sb_cuda_guard *guard, CUstream stream);
void sb_cuda_use_guard(sb_queue *queue, const sb_cuda_guard *guard);
bool sb_cuda_has_report(const sb_cuda_guard *guard);

/* Moves the report, if there is one, to `found`. */
bool sb_cuda_take_report(const sb_cuda_guard *guard, sb_bad_index *found);

/* capture.c */

sb_status sb_cuda_observe(sb_queue *queue, bool *is_stopped);

/* As sb_cuda_take_report, for any of the caller's graphs on that GPU. */
void sb_cuda_take_graphs_report(int ordinal, sb_bad_index *found);

/* queue.c */

sb_status sb_cuda_open_queue(sb_queue *queue);
sb_status sb_cuda_close_queue(sb_queue *queue);
sb_status sb_cuda_finish(sb_queue *queue, sb_bad_index *found);
sb_status sb_cuda_start_timer(sb_queue *queue);
sb_status sb_cuda_stop_timer(sb_queue *queue, double *seconds);

/* memory.c */

sb_status sb_cuda_allocate(int ordinal, size_t bytes, void **memory);
sb_status sb_cuda_release(void *memory);
sb_status sb_cuda_find_owner(const void *address, size_t bytes, int *owner);
sb_status sb_cuda_allocate_in_order(sb_queue *queue, size_t bytes, void **memory);
sb_status sb_cuda_release_in_order(sb_queue *queue, void *memory);
sb_status sb_cuda_copy(sb_queue *queue, sb_direction direction, void *to, const void *from,
                       size_t bytes);
sb_status sb_cuda_upload(sb_queue *queue, void *to, const void *from, size_t bytes);

/* Both are for a queue that has been waited for. */
void sb_cuda_rewind_staging(sb_cuda_staging *staging);
void sb_cuda_close_staging(sb_cuda_staging *staging);

/* graph.c */

sb_status sb_cuda_begin_graph(sb_queue *queue);
sb_status sb_cuda_record_kernel(sb_queue *queue, const CUlaunchConfig *config, CUfunction kernel,
                                void **parameters);
sb_status sb_cuda_end_graph(sb_queue *queue, void **graph);

#endif
