#include "bench/infer/batch.h"

#include <string.h>

void bench_release_batch(bench_batch *batch) {
    while (batch->count)
        sb_llm_release(batch->sequences[--batch->count]);
}

/* Sequences start in order, so they get their first tokens in order. */
sb_bench_code bench_run_batch(bench_job *job, bench_batch *batch, bench_timing *took) {
    const int size = job->options.batch;
    bench_release_batch(batch);
    *took = (bench_timing){0};
    const double start = sb_clock();
    for (; batch->count < size; batch->count++)
        BENCH_TRY(bench_submit(job, batch->count, job->prompt_count, job->output_count,
                               &batch->sequences[batch->count]));
    for (int started = 0; sb_llm_describe(job->llm)->unfinished;) {
        BENCH_TRY(sb_bench_code_of(sb_llm_step(job->llm)));
        took->finished = sb_clock() - start;
        for (; started < size && batch->sequences[started]->count; started++) {
            took->first_token += took->finished / size;
            took->prefilled = took->finished;
        }
    }
    io_digest digests[SB_LLM_MAX_BATCH];
    for (int i = 0; i < size; i++) {
        BENCH_TRY(bench_check_finish(batch->sequences[i]));
        memcpy(digests[i].hex, batch->sequences[i]->digest, sizeof digests[i].hex);
    }
    return bench_digest_bytes(digests, (size_t)size * sizeof *digests, &batch->digest);
}
