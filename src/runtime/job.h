/* The work that a stream can run and a graph can hold: an operator, a host task or a copy. */
#ifndef SB_RUNTIME_JOB_H
#define SB_RUNTIME_JOB_H

#include "runtime/dispatch.h"
#include "runtime/plan.h"

typedef enum sb_job_kind { SB_JOB_RUN, SB_JOB_HOST, SB_JOB_COPY } sb_job_kind;

typedef struct sb_job {
    sb_job_kind kind;
    int address_count;
    union {
        struct {
            sb_plan *plan;
            void *workspace;
            double scalars[SB_MAX_SCALARS];
        } run;
        struct {
            sb_status (*function)(void *context);
            double flops, bytes;
            char name[SB_MAX_TASK_NAME + 1];
            void (*skipped)(void *context);
            bool communicates;
            sb_dtype dtype;
        } host;
        struct {
            sb_device device;
            sb_direction direction;
            size_t bytes;
        } copy;
    };
    /* A run's operands; a host task's context; a copy's target and source. Last, so that a queued
     * job copies only those in use. */
    void *addresses[SB_MAX_OPERANDS];
} sb_job;

static inline sb_device sb_job_device(const sb_job *job) {
    return job->kind == SB_JOB_RUN    ? sb_plan_device(job->run.plan)
           : job->kind == SB_JOB_COPY ? job->copy.device
                                      : SB_CPU;
}

/* Fails if the caller is capturing this queue, and a CUDA graph cannot hold the job. */
sb_status sb_job_check_capturable(const sb_job *job, const sb_queue *queue);

/* Waits for the work that earlier jobs left on the queue, unless this one can be queued behind it.
 * A failure is theirs, or a capture's refusal, and the job must then not start. */
sb_status sb_job_await_queue(const sb_job *job, sb_queue *queue);

static inline sb_status sb_job_await(const sb_job *job, const sb_dispatch *dispatch) {
    sb_queue *queue = sb_held_queue(dispatch);
    return queue ? sb_job_await_queue(job, queue) : SB_OK;
}

/* Starts a job that has been awaited. `launch` has its addresses, and a run's scalars, workspace
 * and thread limit. */
sb_status sb_job_start(const sb_job *job, const sb_launch *launch, const sb_dispatch *dispatch);

#endif
