/* Both sides of a tensor-parallel Direct test. The ranks read the test's own config. */
#include "bench/infer/batch.h"
#include "bench/measure/memory.h"

#include <string.h>

sb_bench_code bench_open_on_ranks(bench_job *job) {
    sb_bench_test *test = job->test;
    json_t *reply;
    BENCH_TRY(bench_start_ranks(test, (int)job->ranks, &job->mpirun, &reply));
    json_decref(reply);
    BENCH_TRY(bench_ask(&job->mpirun,
                        json_pack("{s:s,s:O}", "do", "open_model", "config", test->config), NULL, 0,
                        &reply));
    const double whole = (double)sb_llm_describe(job->llm)->weight_bytes;
    sb_bench_scalar(test, "infer.rank_weights_over_weights",
                    bench_number_at(reply, "weights") / whole, "x");
    sb_bench_scalar(test, "infer.rank_peak_over_weights", bench_number_at(reply, "peak") / whole,
                    "x");
    json_decref(reply);
    return SB_BENCH_OK;
}

sb_bench_code bench_run_on_ranks(bench_job *job, const char *digest, bench_timing *took) {
    json_t *reply;
    BENCH_TRY(bench_ask(&job->mpirun, json_pack("{s:s}", "do", "run_model"), NULL, 0, &reply));
    *took = (bench_timing){bench_number_at(reply, "first_token"),
                           bench_number_at(reply, "prefilled"), bench_number_at(reply, "finished")};
    const bool is_same = !strcmp(io_text_at(reply, "digest"), digest);
    json_decref(reply);
    return is_same ? SB_BENCH_OK
                   : BENCH_FAIL(SB_BENCH_BACKEND, "the ranks' digest is not that of one process");
}

static sb_bench_test rank_test;
static bench_job rank_job;
static bench_batch rank_batch;

/* The reply has the most of any rank. */
sb_bench_code bench_open_shared_model(sb_mesh *mesh, json_t *request, json_t *reply) {
    rank_test = (sb_bench_test){.config = json_incref(json_object_get(request, "config")),
                                .settings = SB_OPTIONS_INIT,
                                .metrics = json_array(),
                                .warnings = json_array(),
                                .details = json_object()};
    rank_job = (bench_job){
        .test = &rank_test, .options = SB_LLM_OPTIONS_INIT, .sampling = SB_LLM_REQUEST_INIT};
    rank_job.options.mesh = mesh;
    BENCH_TRY(sb_bench_code_of(sb_options_resolve(&rank_test.settings)));
    BENCH_TRY(bench_read_direct(&rank_job));
    BENCH_TRY(bench_open_model(&rank_job));
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double bytes[] = {(double)sb_llm_describe(rank_job.llm)->weight_bytes,
                      bench_resident_bytes(&usage)};
    const sb_tensor both = {bytes, SB_F64, .rank = 1, .shape = {2}, .strides = {1}};
    BENCH_TRY(sb_bench_code_of(sb_all_reduce(mesh, "max", &both, &both, NULL)));
    json_object_set_new(reply, "weights", json_real(bytes[0]));
    json_object_set_new(reply, "peak", json_real(bytes[1]));
    return SB_BENCH_OK;
}

sb_bench_code bench_run_shared_model(sb_mesh *mesh, json_t *request, json_t *reply) {
    bench_timing took;
    (void)mesh, (void)request;
    BENCH_TRY(bench_run_batch(&rank_job, &rank_batch, &took));
    json_object_set_new(reply, "first_token", json_real(took.first_token));
    json_object_set_new(reply, "prefilled", json_real(took.prefilled));
    json_object_set_new(reply, "finished", json_real(took.finished));
    json_object_set_new(reply, "digest", json_string(rank_batch.digest.hex));
    return SB_BENCH_OK;
}
