/* The tasks of a stream that are not operators: the caller's own functions, and copies. */
#include "core/device.h"
#include "runtime/stream.h"

typedef struct host_task {
    sb_status (*function)(void *context);
    void *context;
} host_task;

static sb_status run_host_task(const void *arguments, sb_turn turn) {
    const host_task *task = arguments;
    if (turn.skip)
        return SB_OK;
    sb_fail(SB_OK, "a host task failed"); /* unless it says more */
    return task->function(task->context);
}

sb_status sb_stream_host_task(sb_stream *stream, sb_status (*task)(void *context), void *context) {
    if (!task)
        return SB_INVALID("the host task is NULL");
    const host_task queued = {task, context};
    return sb_stream_submit(stream, run_host_task, &queued, sizeof queued);
}

typedef struct copy_task {
    const sb_driver *driver;
    sb_direction direction;
    void *to;
    const void *from;
    size_t bytes;
} copy_task;

static sb_status run_copy(const void *arguments, sb_turn turn) {
    const copy_task *copy = arguments;
    return turn.skip ? SB_OK
                     : copy->driver->copy(copy->direction, copy->to, copy->from, copy->bytes);
}

sb_status sb_device_copy(sb_device device, sb_direction direction, void *to, const void *from,
                         size_t bytes, sb_stream *stream) {
    copy_task copy = {NULL, direction, to, from, bytes};
    SB_TRY(sb_find_driver(device, &copy.driver));
    if ((unsigned)direction > SB_WITHIN_DEVICE)
        return SB_INVALID("direction %d is unknown", (int)direction);
    if (bytes && (!to || !from))
        return SB_INVALID("a copy of %zu bytes was given a NULL address", bytes);
    return bytes ? sb_stream_submit(stream, run_copy, &copy, sizeof copy) : SB_OK;
}
