/* The fixed batch of infer.samebits.Direct, in this process or on the ranks. */
#ifndef SB_BENCH_INFER_BATCH_H
#define SB_BENCH_INFER_BATCH_H

#include "bench/infer/job.h"

/* Seconds from the start. */
typedef struct bench_timing {
    double first_token; /* the mean */
    double prefilled;   /* when every sequence has a token */
    double finished;
} bench_timing;

/* The sequences of the latest run. It starts zeroed. */
typedef struct bench_batch {
    const sb_llm_sequence *sequences[SB_LLM_MAX_BATCH];
    int count;
    io_digest digest; /* of all their digests */
} bench_batch;

sb_bench_code bench_run_batch(bench_job *job, bench_batch *batch, bench_timing *took);
void bench_release_batch(bench_batch *batch);

/* parallel.c. The first loads the model on the ranks, and reports their share of the weights. The
 * second fails unless they give the batch this `digest`. */
sb_bench_code bench_open_on_ranks(bench_job *job);
sb_bench_code bench_run_on_ranks(bench_job *job, const char *digest, bench_timing *took);

#endif
