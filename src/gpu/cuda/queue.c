/* Opening, closing, waiting for and timing a queue. */
#include "gpu/cuda/queue.h"

/* The queue itself may be in a capture, so this uses a stream with no tie to any other. */
static sb_status clear_flags_aside(const sb_cuda_guard *guard) {
    CUstream side;
    SB_CUDA_TRY("make a stream", sb_cu.cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
    sb_status status = sb_cuda_clear_flags(guard, side);
    if (status == SB_OK)
        status = sb_cuda_check("make a queue", sb_cu.cuStreamSynchronize(side));
    sb_cu.cuStreamDestroy(side);
    return status;
}

static sb_status check_callers_stream(const sb_queue *queue) {
    CUcontext context;
    SB_CUDA_TRY("use the caller's stream", sb_cu.cuStreamGetCtx(queue->handle, &context));
    if (context != sb_cuda_gpu_at(sb_device_ordinal(queue->device))->context)
        return SB_INVALID("the CUDA stream is not in the primary context of %s",
                          sb_device_name(queue->device));
    return SB_OK;
}

/* The library's own streams are blocking ones, so they keep their order with the legacy default
 * stream, on which most callers make their tensors. */
sb_status sb_cuda_open_queue(sb_queue *queue) {
    sb_cuda_queue *own = sb_cuda_queue_of(queue);
    own->opener = pthread_self();
    if (queue->is_callers) {
        SB_TRY(check_callers_stream(queue));
    } else {
        CUstream made;
        SB_CUDA_TRY("make a stream", sb_cu.cuStreamCreate(&made, CU_STREAM_DEFAULT));
        queue->handle = made;
    }
    SB_TRY(sb_cuda_open_guard(&own->guard));
    sb_cuda_use_guard(queue, &own->guard);
    return clear_flags_aside(&own->guard);
}

sb_status sb_cuda_close_queue(sb_queue *queue) {
    sb_cuda_queue *own = sb_cuda_queue_of(queue);
    sb_cuda_close_staging(&own->staging);
    sb_cuda_close_guard(&own->guard);
    if (own->timer_start)
        sb_cu.cuEventDestroy(own->timer_start);
    if (own->timer_end)
        sb_cu.cuEventDestroy(own->timer_end);
    if (queue->handle && !queue->is_callers)
        sb_cu.cuStreamDestroy(queue->handle);
    return SB_OK;
}

static sb_status synchronize(const sb_queue *queue) {
    return sb_cuda_check("finish its work", sb_cu.cuStreamSynchronize(queue->handle));
}

sb_status sb_cuda_finish(sb_queue *queue, sb_bad_index *found) {
    sb_cuda_queue *own = sb_cuda_queue_of(queue);
    SB_TRY(synchronize(queue));
    sb_cuda_rewind_staging(&own->staging);
    if (sb_cuda_take_report(&own->guard, found)) {
        SB_TRY(sb_cuda_clear_flags(&own->guard, queue->handle));
        return synchronize(queue);
    }
    if (queue->is_callers)
        sb_cuda_take_graphs_report(sb_device_ordinal(queue->device), found);
    return SB_OK;
}

static sb_status mark_time(const sb_queue *queue, CUevent *event) {
    if (!*event)
        SB_CUDA_TRY("time a task", sb_cu.cuEventCreate(event, CU_EVENT_DEFAULT));
    return sb_cuda_check("time a task", sb_cu.cuEventRecord(*event, queue->handle));
}

sb_status sb_cuda_start_timer(sb_queue *queue) {
    return mark_time(queue, &sb_cuda_queue_of(queue)->timer_start);
}

sb_status sb_cuda_stop_timer(sb_queue *queue, double *seconds) {
    sb_cuda_queue *own = sb_cuda_queue_of(queue);
    float milliseconds;
    SB_TRY(mark_time(queue, &own->timer_end));
    SB_TRY(synchronize(queue));
    SB_CUDA_TRY("time a task",
                sb_cu.cuEventElapsedTime(&milliseconds, own->timer_start, own->timer_end));
    *seconds = milliseconds / 1e3;
    return SB_OK;
}
