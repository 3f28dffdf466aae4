/* OpenCL's queues: their flags, waits and copies. */
#include "gpu/opencl/opencl.h"

enum { MOST_STAGED_BYTES = 32 << 20 };

/* One allocation holds both. */
typedef struct guard {
    sb_stop_flags flags;
    sb_bad_index report;
} guard;

static sb_status clear_guard(sb_queue *queue) {
    static const guard cleared;
    return sb_opencl_copy(queue, SB_TO_DEVICE, queue->flags, &cleared, sizeof cleared);
}

sb_status sb_opencl_open_queue(sb_queue *queue) {
    int code = 0;
    void *memory;
    queue->handle = sb_cl.clCreateCommandQueue(sb_cl.context, sb_cl.device,
                                               SB_CL_QUEUE_PROFILING_ENABLE, &code);
    SB_TRY(sb_opencl_check("make a queue", code));
    SB_TRY(sb_opencl_allocate(0, sizeof(guard), &memory));
    queue->flags = &((guard *)memory)->flags;
    queue->report = &((guard *)memory)->report;
    return clear_guard(queue);
}

void sb_opencl_close_queue(sb_queue *queue) {
    if (queue->flags)
        sb_opencl_release(0, queue->flags);
    if (queue->handle)
        sb_cl.clReleaseCommandQueue(queue->handle);
}

sb_status sb_opencl_finish(sb_queue *queue, sb_bad_index *found) {
    sb_opencl_queue *own = (sb_opencl_queue *)queue;
    own->staged_bytes = 0;
    own->is_flag_unread = own->is_stopped = false;
    SB_TRY(sb_opencl_check("finish its work", sb_cl.clFinish(queue->handle)));
    if (queue->may_be_stopped)
        SB_TRY(sb_opencl_copy(queue, SB_TO_HOST, found, queue->report, sizeof *found));
    return found->is_set ? clear_guard(queue) : SB_OK;
}

/* The two ends of a copy, each with no buffer if it is the host's. */
typedef struct ends {
    cl_mem target, source;
    size_t target_offset, source_offset;
} ends;

static sb_status find_ends(sb_direction direction, void *to, const void *from, ends *found) {
    found->target = sb_opencl_buffer(to, &found->target_offset);
    found->source = sb_opencl_buffer(from, &found->source_offset);
    if (direction != SB_WITHIN_DEVICE && found->target && found->source)
        return SB_INVALID("both ends of the copy are on the device, which is SB_WITHIN_DEVICE");
    return SB_OK;
}

static int queue_copy(cl_command_queue queue, const ends *of, size_t bytes) {
    const int code = sb_cl.clEnqueueCopyBuffer(queue, of->source, of->target, of->source_offset,
                                               of->target_offset, bytes, 0, NULL, NULL);
    return code ? code : sb_cl.clFlush(queue);
}

sb_status sb_opencl_copy(sb_queue *queue, sb_direction direction, void *to, const void *from,
                         size_t bytes) {
    ends of;
    SB_TRY(find_ends(direction, to, from, &of));
    const int code = direction == SB_TO_DEVICE
                         ? sb_cl.clEnqueueWriteBuffer(queue->handle, of.target, true,
                                                      of.target_offset, bytes, from, 0, NULL, NULL)
                     : direction == SB_TO_HOST
                         ? sb_cl.clEnqueueReadBuffer(queue->handle, of.source, true,
                                                     of.source_offset, bytes, to, 0, NULL, NULL)
                         : queue_copy(queue->handle, &of, bytes);
    return sb_opencl_check("copy", code);
}

/* A new buffer takes the bytes at once, and OpenCL keeps it until its copy has run. */
sb_status sb_opencl_upload(sb_queue *queue, void *to, const void *from, size_t bytes) {
    size_t *staged_bytes = &((sb_opencl_queue *)queue)->staged_bytes;
    if (bytes > MOST_STAGED_BYTES - *staged_bytes) {
        *staged_bytes = 0;
        return sb_opencl_copy(queue, SB_TO_DEVICE, to, from, bytes);
    }
    ends of;
    int code = 0;
    SB_TRY(find_ends(SB_TO_DEVICE, to, from, &of));
    of.source = sb_cl.clCreateBuffer(sb_cl.context, SB_CL_MEM_READ_ONLY | SB_CL_MEM_COPY_HOST_PTR,
                                     bytes, (void *)from, &code);
    SB_TRY(sb_opencl_check("copy", code));
    code = queue_copy(queue->handle, &of, bytes);
    sb_cl.clReleaseMemObject(of.source);
    *staged_bytes += bytes;
    return sb_opencl_check("copy", code);
}

sb_status sb_opencl_allocate_in_order(sb_queue *queue, size_t bytes, void **memory) {
    return sb_opencl_allocate(sb_device_ordinal(queue->device), bytes, memory);
}

/* OpenCL keeps a buffer until the work that uses it is done. */
void sb_opencl_release_in_order(sb_queue *queue, void *memory) {
    sb_opencl_release(sb_device_ordinal(queue->device), memory);
}
