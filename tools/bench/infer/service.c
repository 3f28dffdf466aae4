/* infer.samebits.Service: replays a trace of requests against the batching engine, in real time.
 * Each time counts from the request's arrival, so it includes any wait for a place. */
#include "bench/infer/job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const bench_arrival made_up = {.seconds = 0.1, .prompt_count = 64, .output_count = 32};

typedef struct flight {
    const sb_llm_sequence *sequence;
    int64_t number;
    double first_token; /* 0 until then */
} flight;

typedef struct service {
    bench_job *job;
    double start;
    flight flights[SB_LLM_MAX_BATCH];
    int flight_count;
    int64_t next, answered, late, failed;
    char first_failure[SB_MESSAGE_BYTES];
    io_digest *digests;               /* of each request */
    double *latencies, *first_tokens; /* rows of a timestamp and milliseconds */
} service;

static sb_bench_code make_up_trace(bench_job *job) {
    if (!(job->trace = calloc((size_t)job->schedule.samples, sizeof *job->trace)))
        return BENCH_NO_MEMORY;
    for (; job->trace_count < job->schedule.samples; job->trace_count++) {
        job->trace[job->trace_count] = made_up;
        job->trace[job->trace_count].seconds *= (double)job->trace_count;
    }
    return SB_BENCH_OK;
}

sb_bench_code bench_read_service(bench_job *job) {
    BENCH_TRY(
        bench_read_job(job, BENCH_NAMES("request_trace", "concurrency", "stream", "timeout_ms")));
    const char *path = NULL;
    int64_t concurrency = job->options.batch;
    double limit_ms = INFINITY;
    BENCH_TRY(
        bench_forbid_keys(job->test->config, "Service", BENCH_NAMES("peers", "target", "timed")));
    BENCH_TRY(bench_read_integer(job->arguments, "concurrency", 1, SB_LLM_MAX_BATCH, &concurrency));
    BENCH_TRY(bench_read_number(job->arguments, "timeout_ms", 0, 1e12, &limit_ms));
    BENCH_TRY(bench_read_text(job->arguments, "request_trace", &path));
    job->options.batch = (int)concurrency;
    job->limit_seconds = limit_ms / 1e3;
    return path ? bench_blame("request_trace", bench_read_trace(job, path)) : make_up_trace(job);
}

static double waited(const service *self, int64_t number) {
    return sb_clock() - self->start - self->job->trace[number].seconds;
}

static void note_failure(service *self) {
    if (!self->failed++)
        snprintf(self->first_failure, sizeof self->first_failure, "; the first: %s",
                 sb_last_error());
}

static void admit(service *self) {
    bench_job *job = self->job;
    for (; self->next < job->trace_count && self->flight_count < job->options.batch &&
           waited(self, self->next) >= 0;
         self->next++) {
        const bench_arrival *request = &job->trace[self->next];
        flight *added = &self->flights[self->flight_count];
        *added = (flight){.number = self->next};
        if (waited(self, self->next) > job->limit_seconds)
            self->late++;
        else if (bench_submit(job, self->next, request->prompt_count, request->output_count,
                              &added->sequence) == SB_BENCH_OK)
            self->flight_count++;
        else
            note_failure(self);
    }
}

static void collect(service *self) {
    for (int i = self->flight_count; i--;) {
        flight *each = &self->flights[i];
        const double seconds = waited(self, each->number);
        if (each->sequence->count && !each->first_token)
            each->first_token = seconds;
        if (seconds > self->job->limit_seconds) {
            self->late++;
        } else if (each->sequence->finish == SB_LLM_UNFINISHED) {
            continue;
        } else if (bench_check_finish(each->sequence) != SB_BENCH_OK) {
            note_failure(self);
        } else {
            memcpy(self->digests[each->number].hex, each->sequence->digest, sizeof(io_digest));
            self->latencies[2 * each->number + 1] = 1e3 * seconds;
            self->first_tokens[2 * each->number + 1] = 1e3 * each->first_token;
        }
        sb_llm_release(each->sequence);
        *each = self->flights[--self->flight_count];
    }
}

static sb_bench_code warm_up(bench_job *job) {
    const sb_llm_sequence *sequence;
    sb_bench_code code = bench_submit(job, -1, 1, 1, &sequence);
    if (code == SB_BENCH_OK)
        code = sb_bench_code_of(sb_llm_step(job->llm));
    sb_llm_release(sequence);
    return code;
}

static sb_bench_code record_digests(const service *self) {
    bench_job *job = self->job;
    const size_t count = (size_t)job->trace_count;
    io_digest digest;
    BENCH_TRY(bench_digest_bytes(self->digests, count * sizeof *self->digests, &digest));
    bench_record_digest(job, "digest", &digest);
    /* The answers depend on the requests' sizes and order, but not on their times or lines. */
    for (size_t i = 0; i < count; i++)
        job->trace[i] = (bench_arrival){.prompt_count = job->trace[i].prompt_count,
                                        .output_count = job->trace[i].output_count};
    BENCH_TRY(bench_digest_bytes(job->trace, count * sizeof *job->trace, &digest));
    bench_record_digest(job, "fingerprint", &digest);
    return SB_BENCH_OK;
}

/* The series keep the answered requests, in order of arrival. */
static sb_bench_code report(service *self, double seconds) {
    bench_job *job = self->job;
    for (int64_t i = 0; i < job->trace_count; i++) {
        if (!self->latencies[2 * i + 1])
            continue;
        const int64_t at = 2 * self->answered++;
        self->latencies[at] = self->first_tokens[at] = 1e3 * job->trace[i].seconds;
        self->latencies[at + 1] = self->latencies[2 * i + 1];
        self->first_tokens[at + 1] = self->first_tokens[2 * i + 1];
    }
    bench_report_series(job, "infer.e2e_latency", "ms", "latency_ms", self->latencies,
                        self->answered);
    bench_report_series(job, "infer.ttft", "ms", "ttft_ms", self->first_tokens, self->answered);
    sb_bench_scalar(job->test, "infer.response_per_second", (double)self->answered / seconds,
                    "requests/s");
    sb_bench_scalar(job->test, "infer.success_rate",
                    100 * (double)self->answered / (double)job->trace_count, "%");
    if (self->answered < job->trace_count)
        return BENCH_FAIL(SB_BENCH_BACKEND,
                          "%lld of %lld requests were answered: %lld ran past "
                          "infer_args.timeout_ms, and %lld were refused or failed%s",
                          (long long)self->answered, (long long)job->trace_count,
                          (long long)self->late, (long long)self->failed, self->first_failure);
    return record_digests(self);
}

static sb_bench_code replay(service *self) {
    bench_job *job = self->job;
    for (int64_t i = 0; i < job->schedule.warmup_calls; i++)
        BENCH_TRY(warm_up(job));
    self->start = sb_clock();
    while (admit(self), self->flight_count || self->next < job->trace_count) {
        if (!self->flight_count)
            usleep((useconds_t)(1e6 * fmin(fmax(-waited(self, self->next), 0), 0.5)));
        BENCH_TRY(sb_bench_code_of(sb_llm_step(job->llm)));
        collect(self);
    }
    return report(self, sb_clock() - self->start);
}

sb_bench_code bench_run_service(bench_job *job) {
    double *rows = calloc(4 * (size_t)job->trace_count, sizeof *rows);
    if (!rows)
        return BENCH_NO_MEMORY;
    service self = {.job = job,
                    .digests = calloc((size_t)job->trace_count, sizeof(io_digest)),
                    .latencies = rows,
                    .first_tokens = rows + 2 * job->trace_count};
    const sb_bench_code code = self.digests ? replay(&self) : BENCH_NO_MEMORY;
    while (self.flight_count)
        sb_llm_release(self.flights[--self.flight_count].sequence);
    free(self.digests);
    free(rows);
    return code;
}
