/* The work that a stream can run and a graph can hold: an operator, a host task or a copy. */
#ifndef SB_RUNTIME_JOB_H
#define SB_RUNTIME_JOB_H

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

/* Runs, queues or captures a checked job. */
sb_status sb_job_submit(const sb_job *job, sb_stream *stream, sb_entry entry);

/* Runs a host task or a copy now, on these addresses. */
sb_status sb_job_run_other(const sb_job *job, void *const *addresses, const sb_turn *turn);

#endif
