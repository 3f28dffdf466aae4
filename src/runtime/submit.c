#include "runtime/submit.h"

#include "base/sized.h"
#include "runtime/check.h"
#include "runtime/drivers.h"
#include "runtime/graph.h"
#include "runtime/stream.h"
#include "runtime/trace/profile.h"

#include <string.h>

_Static_assert(sizeof(sb_job) <= SB_TASK_BYTES, "a job fits in a stream's slot");

/* The failure's message must outlast whatever the callback does. */
static __attribute__((noinline)) void skip_host_task(const sb_job *job) {
    char message[SB_MESSAGE_BYTES];
    memcpy(message, sb_last_error(), strlen(sb_last_error()) + 1);
    job->host.skipped(job->addresses[0]);
    sb_fail(SB_OK, "%s", message);
}

static sb_status run_job(const void *arguments, const sb_dispatch *dispatch) {
    const sb_job *job = arguments;
    const bool is_run = job->kind == SB_JOB_RUN;
    sb_status status = dispatch->skip ? dispatch->skip : sb_job_await(job, dispatch);
    if (status == SB_OK) {
        const sb_launch launch = {job->addresses, job->run.scalars,
                                  is_run ? job->run.workspace : NULL, dispatch->thread_limit, NULL};
        status = sb_job_start(job, &launch, dispatch);
    } else if (job->kind == SB_JOB_HOST && job->host.skipped && dispatch->is_queued) {
        skip_host_task(job);
    }
    if (is_run)
        sb_plan_release(job->run.plan);
    return status;
}

static sb_status submit_job(const sb_job *job, sb_stream *stream, sb_entry entry) {
    sb_graph *capture = sb_stream_lock_capture(stream);
    if (capture) {
        const sb_status status =
            job->kind == SB_JOB_HOST && job->host.skipped
                ? SB_FAIL(SB_ERROR_UNSUPPORTED, "a graph cannot capture %s, which runs only once",
                          job->host.name)
                : sb_graph_append(capture, job, sb_stream_thread_limit(stream), "");
        sb_stream_unlock_capture(stream);
        return status;
    }
    if (job->kind == SB_JOB_RUN)
        sb_plan_retain(job->run.plan);
    return sb_stream_submit(
        stream, run_job, job,
        offsetof(sb_job, addresses) + (size_t)job->address_count * sizeof(void *), entry);
}

sb_status sb_plan_queue(sb_plan *plan, void *const *data, const double *scalars, void *workspace,
                        sb_stream *stream, sb_entry entry) {
    sb_job job = {SB_JOB_RUN, plan->operand_count, .run = {plan, workspace, {0}}};
    memcpy(job.run.scalars, scalars, sizeof job.run.scalars);
    memcpy(job.addresses, data, (size_t)plan->operand_count * sizeof(void *));
    return submit_job(&job, stream, entry);
}

sb_status sb_run_scaled(sb_plan *plan, void *const *data, const double *scalars, int scalar_count,
                        void *workspace, sb_stream *stream) {
    const sb_entry entry = sb_prof_enter(SB_CALLED_RUN);
    if (!plan || !data || (scalar_count && !scalars))
        return SB_INVALID("a run was given a NULL plan, list of addresses or list of scalars");
    if (scalar_count < 0 || scalar_count > plan->scalar_count)
        return sb_blame(plan->op,
                        SB_INVALID("it has %d scalars, not %d", plan->scalar_count, scalar_count));
    if (!workspace && plan->made.workspace)
        return sb_blame(plan->op, SB_INVALID("the plan needs a workspace of %zu bytes",
                                             sb_plan_workspace(plan)));
    double all[SB_MAX_SCALARS];
    memcpy(all, plan->scalars, sizeof all);
    for (int i = 0; i < scalar_count; i++)
        all[i] = scalars[i];
    SB_TRY(sb_plan_check_run(plan, data, all));
    return sb_plan_submit(plan, data, all, workspace, stream, entry);
}

sb_status sb_run(sb_plan *plan, void *const *data, void *workspace, sb_stream *stream) {
    return sb_run_scaled(plan, data, NULL, 0, workspace, stream);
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
    return submit_job(&job, stream, entry);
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
    return bytes ? submit_job(&job, stream, entry) : SB_OK;
}
