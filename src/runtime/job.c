#include "runtime/job.h"

#include "base/sized.h"
#include "runtime/drivers.h"
#include "runtime/graph.h"
#include "runtime/stream.h"
#include "runtime/trace/profile.h"

#include <string.h>

_Static_assert(sizeof(sb_job) <= SB_TASK_BYTES, "a job fits in a stream's slot");

static sb_status copy(const sb_job *job, void *to, const void *from) {
    const sb_device device = job->copy.device;
    const sb_direction direction = job->copy.direction;
    const size_t bytes = job->copy.bytes;
    const sb_driver *driver;
    SB_TRY(sb_find_driver(device, &driver));
    if (direction != SB_TO_HOST && sb_check_device_memory(device, to, bytes) != SB_OK)
        return SB_INVALID("the copy's target: %s", sb_last_error());
    if (direction != SB_TO_DEVICE && sb_check_device_memory(device, from, bytes) != SB_OK)
        return SB_INVALID("the copy's source: %s", sb_last_error());
    if (device != SB_CPU && direction == SB_WITHIN_DEVICE &&
        (size_t)sb_abs((const char *)to - (const char *)from) < bytes)
        return SB_INVALID("the copy's source and target overlap");
    return driver->copy(direction, to, from, bytes);
}

sb_status sb_job_run_other(const sb_job *job, void *const *addresses, const sb_turn *turn) {
    static const char *const copies[] = {"copy to device", "copy to host", "copy within device"};
    sb_timing timing;
    sb_status status;
    SB_TRY(sb_settle(turn->unfinished));
    sb_prof_begin(&timing, turn);
    if (job->kind == SB_JOB_HOST) {
        sb_fail(SB_OK, "a host task failed"); /* unless it says more */
        status = job->host.function(addresses[0]);
        sb_prof_end_other(&timing, status,
                          &(sb_other){job->host.communicates ? SB_TASK_COMMUNICATION : SB_TASK_HOST,
                                      job->host.name, job->host.flops, job->host.bytes,
                                      job->host.dtype});
    } else {
        status = copy(job, addresses[0], addresses[1]);
        sb_prof_end_other(&timing, status,
                          &(sb_other){SB_TASK_COPY, copies[job->copy.direction],
                                      .bytes = (double)(2 * job->copy.bytes)});
    }
    return status;
}

static sb_status take_turn(const void *arguments, const sb_turn *turn) {
    const sb_job *job = arguments;
    if (job->kind == SB_JOB_HOST && job->host.skipped && turn->skip && turn->stream)
        job->host.skipped(job->addresses[0]);
    if (job->kind != SB_JOB_RUN)
        return turn->skip ? SB_OK : sb_job_run_other(job, job->addresses, turn);
    const sb_status status = turn->skip
                                 ? SB_OK
                                 : sb_plan_take_turn(job->run.plan, job->addresses,
                                                     job->run.scalars, job->run.workspace, turn);
    sb_plan_release(job->run.plan);
    return status;
}

sb_status sb_job_submit(const sb_job *job, sb_stream *stream, sb_entry entry) {
    sb_graph *capture = sb_stream_lock_capture(stream);
    if (capture) {
        const sb_status status =
            job->kind == SB_JOB_HOST && job->host.skipped
                ? SB_FAIL(SB_ERROR_UNSUPPORTED, "a graph cannot capture %s, which runs only once",
                          job->host.name)
                : sb_capture_job(capture, job, sb_stream_thread_limit(stream), "");
        sb_stream_unlock_capture(stream);
        return status;
    }
    if (job->kind == SB_JOB_RUN)
        sb_plan_retain(job->run.plan);
    return sb_stream_submit(
        stream, take_turn, job,
        offsetof(sb_job, addresses) + (size_t)job->address_count * sizeof(void *), entry);
}

sb_status sb_stream_named_task(sb_stream *stream, const sb_task_info *info,
                               sb_status (*task)(void *context), void *context) {
    const sb_entry entry = sb_prof_enter(SB_CALLED_HOST_TASK);
    if (!task)
        return SB_INVALID("the host task is NULL");
    sb_task_info all = {0};
    SB_TRY(SB_READ_SIZED(sb_task_info, skipped, &all, info));
    if (!all.name)
        return SB_INVALID("a named task needs its name set");
    const size_t length = strnlen(all.name, SB_MAX_TASK_NAME + 1);
    if (length > SB_MAX_TASK_NAME)
        return SB_INVALID("the task's name is longer than %d bytes", SB_MAX_TASK_NAME);
    if (!sb_dtype_size(all.dtype))
        return SB_INVALID("the task's dtype %d is unknown", (int)all.dtype);
    sb_job job = {
        SB_JOB_HOST, 1,
        .host = {task, all.flops, all.bytes, "", all.skipped, all.communicates, all.dtype},
        .addresses = {context}};
    memcpy(job.host.name, all.name, length);
    return sb_job_submit(&job, stream, entry);
}

sb_status sb_stream_host_task(sb_stream *stream, sb_status (*task)(void *context), void *context) {
    static const sb_task_info unnamed = {sizeof unnamed, .name = "host task"};
    return sb_stream_named_task(stream, &unnamed, task, context);
}

sb_status sb_device_copy(sb_device device, sb_direction direction, void *to, const void *from,
                         size_t bytes, sb_stream *stream) {
    const sb_entry entry = sb_prof_enter(SB_CALLED_COPY);
    sb_job job = {SB_JOB_COPY, 2, .copy = {device, direction, bytes},
                  .addresses = {to, (void *)from}};
    const sb_driver *driver;
    SB_TRY(sb_find_driver(device, &driver));
    if ((unsigned)direction > SB_WITHIN_DEVICE)
        return SB_INVALID("direction %d is unknown", (int)direction);
    if (bytes && (!to || !from))
        return SB_INVALID("a copy of %zu bytes was given a NULL address", bytes);
    return bytes ? sb_job_submit(&job, stream, entry) : SB_OK;
}
