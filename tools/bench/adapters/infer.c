/* infer.samebits: a language model, driven directly or as a service. */
#include "bench/infer/job.h"

#include <stdlib.h>
#include <strings.h>

static bool is_direct(const sb_bench_test *test) { return !strcasecmp(test->name, "Direct"); }

static sb_bench_code create(sb_bench_test *test, void **state) {
    bench_job *job = *state = malloc(sizeof *job);
    if (!job)
        return BENCH_NO_MEMORY;
    *job =
        (bench_job){.test = test, .options = SB_LLM_OPTIONS_INIT, .sampling = SB_LLM_REQUEST_INIT};
    if (!is_direct(test) && strcasecmp(test->name, "Service") != 0)
        return BENCH_INVALID("the infer tests are Direct and Service, not '%s'", test->name);
    BENCH_TRY(is_direct(test) ? bench_read_direct(job) : bench_read_service(job));
    if (job->ranks > 1 && (!is_direct(test) || job->has_peer || test->settings.device != SB_CPU))
        return BENCH_FAIL(
            SB_BENCH_INCOMPATIBLE,
            "parallel.tp above 1 needs the Direct test, on the CPU and without peers");
    return bench_read_dataset(job);
}

static sb_bench_code setup(sb_bench_test *test, void *job) {
    (void)test;
    return bench_open_model(job);
}

static sb_bench_code process(sb_bench_test *test, void *job) {
    BENCH_TRY(is_direct(test) ? bench_run_direct(job) : bench_run_service(job));
    BENCH_TRY(bench_report_perplexity(job));
    bench_report_memory(job);
    return SB_BENCH_OK;
}

static void teardown(sb_bench_test *test, void *state) {
    bench_job *job = state;
    (void)test;
    if (!job)
        return;
    bench_stop_helper(&job->mpirun);
    sb_llm_close(job->llm);
    json_decref(job->texts);
    free(job->trace);
    free(job);
}

static const sb_bench_adapter adapter = {
    .size = sizeof adapter,
    .category = "infer",
    .framework = "samebits",
    .summary = "a language model: Direct, beside llama.cpp; or a Service that replays a trace",
    .keys =
        (const char *const[]){"model", "model_path", "model_config", "dtype", "seed", "infer_args",
                              "train_dataset", "validation_dataset", "test_dataset", "timed",
                              "peers", "target", "multi_node", "framework", NULL},
    .create = create,
    .setup = setup,
    .process = process,
    .teardown = teardown};

SB_BENCH_REGISTER(&adapter);
