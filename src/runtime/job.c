#include "runtime/job.h"

#include "runtime/execute.h"
#include "runtime/offload.h"
#include "runtime/trace/hook.h"
#include "runtime/trace/profile.h"

#include <string.h>

static bool is_watched(const sb_job *job) {
    return job->kind == SB_JOB_RUN ? sb_is_watched(job->run.plan) : sb_watching();
}

static const char *what_no_graph_holds(const sb_job *job, sb_device device) {
    if (job->kind == SB_JOB_HOST)
        return "a host task";
    if (sb_job_device(job) != device)
        return "work for another device";
    if (job->kind == SB_JOB_COPY)
        return job->copy.direction == SB_WITHIN_DEVICE ? NULL : "a copy to or from the host";
    return sb_is_inspected(job->run.plan) ? "an operator under a dump or the overflow switch"
                                          : NULL;
}

sb_status sb_job_check_capturable(const sb_job *job, const sb_queue *queue) {
    const char *refused = what_no_graph_holds(job, queue->device);
    return refused ? sb_queue_check_not_captured(queue, refused) : SB_OK;
}

/* A copy to the host must be skipped after a bad index, and only a wait can tell of one. */
static bool can_follow(const sb_job *job, const sb_queue *queue) {
    if (sb_job_device(job) != queue->device || is_watched(job))
        return false;
    return job->kind != SB_JOB_COPY || job->copy.direction != SB_TO_HOST || !queue->may_be_stopped;
}

sb_status sb_job_await_queue(const sb_job *job, sb_queue *queue) {
    if (queue->is_captured)
        return sb_job_check_capturable(job, queue);
    return can_follow(job, queue) ? SB_OK : sb_queue_wait(queue);
}

static __attribute__((noinline)) sb_status copy(const sb_job *job, const sb_launch *launch,
                                                const sb_dispatch *dispatch) {
    void *to = launch->data[0], *from = launch->data[1];
    if (job->copy.device != SB_CPU)
        return sb_offload_copy(job->copy.device, job->copy.direction, to, from, job->copy.bytes,
                               dispatch);
    memmove(to, from, job->copy.bytes);
    return SB_OK;
}

SB_INLINE sb_status execute(const sb_job *job, const sb_launch *launch,
                            const sb_dispatch *dispatch) {
    if (job->kind == SB_JOB_COPY)
        return copy(job, launch, dispatch);
    if (job->kind == SB_JOB_HOST) {
        sb_fail(SB_OK, "a host task failed"); /* unless it says more */
        return job->host.function(launch->data[0]);
    }
    const sb_plan *plan = job->run.plan;
    return plan->driver ? sb_offload(plan, launch, dispatch)
                        : sb_plan_execute(plan, launch->data, launch->scalars, launch->workspace,
                                          launch->threads);
}

static sb_other describe(const sb_job *job) {
    static const char *const copies[] = {"copy to device", "copy to host", "copy within device"};
    if (job->kind == SB_JOB_COPY)
        return (sb_other){SB_TASK_COPY, copies[job->copy.direction],
                          .bytes = (double)(2 * job->copy.bytes)};
    return (sb_other){job->host.communicates ? SB_TASK_COMMUNICATION : SB_TASK_HOST, job->host.name,
                      job->host.flops, job->host.bytes, job->host.dtype};
}

/* A watched job runs alone, so that its time and its operands are its own. Another thread may have
 * begun to watch since the job was awaited, so this waits again. */
static __attribute__((noinline)) sb_status
execute_watched(const sb_job *job, const sb_launch *launch, const sb_dispatch *dispatch) {
    SB_TRY(sb_settle(dispatch));
    if (job->kind == SB_JOB_RUN)
        return sb_watch_run(job->run.plan, launch, dispatch);
    sb_timing timing;
    sb_prof_begin(&timing, dispatch);
    const sb_status status = execute(job, launch, &(sb_dispatch){0});
    const sb_other other = describe(job);
    sb_prof_end_other(&timing, status, &other);
    return status;
}

/* Work that goes into a device's graph does not run now, so there is nothing to watch. */
sb_status sb_job_start(const sb_job *job, const sb_launch *launch, const sb_dispatch *dispatch) {
    const sb_queue *queue = sb_held_queue(dispatch);
    if (is_watched(job) && !(queue && (queue->is_captured || queue->is_recording)))
        return execute_watched(job, launch, dispatch);
    return execute(job, launch, dispatch);
}
