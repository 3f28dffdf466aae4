/* What the infer tests share: their config, their model, and the metrics of both. */
#ifndef SB_BENCH_INFER_JOB_H
#define SB_BENCH_INFER_JOB_H

#include "bench/config.h"
#include "bench/measure/race.h"
#include "bench/ranks/ranks.h"
#include "io/digest.h"
#include "samebits_llm.h"

enum { BENCH_MAX_TOKENS = 1 << 24 };

/* One line of a trace. */
typedef struct bench_arrival {
    double seconds; /* after the first */
    int64_t prompt_count, output_count;
    int64_t line; /* which orders those that arrive together */
} bench_arrival;

typedef struct bench_job {
    sb_bench_test *test;
    const char *model;
    json_t *arguments; /* infer_args */
    sb_llm_options options;
    sb_llm_request sampling;
    bench_schedule schedule;
    int64_t most_tokens; /* of one request */
    sb_llm *llm;
    const char *dataset; /* its path, or NULL */
    json_t *texts;       /* for the perplexity */

    /* Direct */
    int64_t prompt_count, output_count;
    bool times_decoding, has_peer;
    int64_t ranks; /* above 1, they are what is timed, and `llm` is their peer */
    bench_helper mpirun;

    /* Service */
    bench_arrival *trace;
    int64_t trace_count;
    double limit_seconds;
} bench_job;

/* Reads the keys of both tests. `own_keys` are the others that infer_args may have. */
sb_bench_code bench_read_job(bench_job *job, const char *const *own_keys);
sb_bench_code bench_open_model(bench_job *job);

/* Token `position` of made-up prompt `number`, the same on every machine. */
int32_t bench_prompt_token(const bench_job *job, int64_t number, int64_t position);

/* Queues that prompt, for exactly `output_count` new tokens. */
sb_bench_code bench_submit(bench_job *job, int64_t number, int64_t prompt_count,
                           int64_t output_count, const sb_llm_sequence **sequence);

/* Fails with the error of a finished request, if it has one. */
sb_bench_code bench_check_finish(const sb_llm_sequence *sequence);

sb_bench_code bench_digest_bytes(void *bytes, size_t size, io_digest *digest);

/* Stores it in the result, where `samebits compare` looks for "digest" and "fingerprint". */
void bench_record_digest(bench_job *job, const char *key, const io_digest *digest);

/* `values` holds a timestamp and a value for each row. */
void bench_report_series(bench_job *job, const char *name, const char *unit, const char *column,
                         const double *values, int64_t rows);

void bench_report_memory(bench_job *job);

sb_bench_code bench_read_dataset(bench_job *job);
sb_bench_code bench_report_perplexity(bench_job *job);

sb_bench_code bench_read_direct(bench_job *job);
sb_bench_code bench_run_direct(bench_job *job);

/* Fills in the trace from a CSV file, in order of arrival. */
sb_bench_code bench_read_trace(bench_job *job, const char *path);

sb_bench_code bench_read_service(bench_job *job);
sb_bench_code bench_run_service(bench_job *job);

#endif
