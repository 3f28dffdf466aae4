#include "bench/infer/job.h"

#include "bench/measure/memory.h"
#include "bench/random.h"
#include "io/paths.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static sb_bench_code read_parallel(bench_job *job) {
    json_t *parallel = NULL, *value;
    const char *kind;
    BENCH_TRY(bench_read_object(job->arguments, "parallel", &parallel));
    json_object_foreach (parallel, kind, value) {
        int64_t ways = 1;
        BENCH_TRY(bench_read_integer(parallel, kind, 0, BENCH_MAX_RANKS, &ways));
        if (!strcmp(kind, "tp"))
            job->ranks = ways;
        else if (ways > 1)
            return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                              "parallel.%.40s is %lld, but only tp may be above 1", kind,
                              (long long)ways);
    }
    if (job->ranks <= 1)
        return bench_forbid_keys(job->test->config, "a test without parallel.tp",
                                 BENCH_NAMES("multi_node"));
    return bench_check_hosts(job->test);
}

/* Whether `path` is the model's folder, or the config.json in it. */
static bool names_own_config(const char *path, const char *model) {
    char config[PATH_MAX];
    snprintf(config, sizeof config, "%s/config.json", model);
    if (io_is_same_file(path, model) || io_is_same_file(path, config))
        return true;
    /* A name in the Hugging Face cache is no path, so only its spelling can be compared. */
    size_t length = strlen(model);
    length -= length && model[length - 1] == '/';
    if (strncmp(path, model, length) != 0)
        return false;
    const char *rest = path + length;
    return !*rest || !strcmp(rest, "/") || !strcmp(rest, "/config.json");
}

static sb_bench_code read_model(bench_job *job) {
    const json_t *config = job->test->config;
    BENCH_TRY(bench_read_text(config, "model", &job->model));
    BENCH_TRY(bench_read_text(config, "model_path", &job->model));
    if (!job->model)
        return BENCH_INVALID("model_path is needed: a folder, or a name in the Hugging Face cache");
    const char *described = job->model;
    BENCH_TRY(bench_read_text(config, "model_config", &described));
    if (!names_own_config(described, job->model))
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "model_config differs from model_path, but the "
                                                 "model's own config.json is the one that is read");
    return SB_BENCH_OK;
}

sb_bench_code bench_read_job(bench_job *job, const char *const *own_keys) {
    const json_t *config = job->test->config;
    int dtype = -1;
    int64_t chunk = job->options.prefill_chunk;
    BENCH_TRY(read_model(job));
    BENCH_TRY(bench_read_choice(config, "dtype", BENCH_NAMES("f32", "bf16", "float32", "bfloat16"),
                                &dtype));
    job->options.dtype = dtype < 0 ? SB_INHERIT : dtype % 2 ? SB_BF16 : SB_F32;
    job->options.reuses_prefixes = false;
    job->options.ignores_generation_config = true; /* infer_args alone says how to sample */
    job->options.reads_sequence_errors = true;
    job->sampling.ignores_end_tokens = true;
    BENCH_TRY(bench_read_integer(config, "seed", 0, INT32_MAX, &job->sampling.seed));
    BENCH_TRY(bench_read_object(config, "infer_args", &job->arguments));
    const json_t *arguments = job->arguments;
    BENCH_TRY(bench_check_keys(
        "infer_args", job->arguments,
        BENCH_NAMES("parallel", "max_seq_len", "temperature", "top_p", "top_k", "prefill_chunk"),
        own_keys));
    BENCH_TRY(read_parallel(job));
    job->most_tokens = BENCH_MAX_TOKENS;
    BENCH_TRY(bench_read_integer(arguments, "max_seq_len", 2, BENCH_MAX_TOKENS, &job->most_tokens));
    BENCH_TRY(bench_read_integer(arguments, "prefill_chunk", 1, SB_LLM_MAX_CHUNK, &chunk));
    job->options.prefill_chunk = (int)chunk;
    BENCH_TRY(bench_read_number(arguments, "temperature", 0, 1e30, &job->sampling.temperature));
    BENCH_TRY(bench_read_number(arguments, "top_p", 0, 1, &job->sampling.top_p));
    BENCH_TRY(bench_read_integer(arguments, "top_k", 0, INT32_MAX, &job->sampling.top_k));
    job->schedule = bench_usual_schedule;
    job->schedule.warmup_calls = 1;
    job->schedule.samples = 10;
    return bench_update_schedule(config, &job->schedule);
}

sb_bench_code bench_open_model(bench_job *job) {
    const sb_options *settings = &job->test->settings;
    BENCH_TRY(sb_bench_code_of(sb_llm_open(&job->llm, job->model, &job->options, settings)));
    const sb_llm_info *info = sb_llm_describe(job->llm);
    job->most_tokens = sb_min(job->most_tokens, info->context);
    json_object_set_new(job->test->details, "operator",
                        json_pack("{s:s,s:s,s:i,s:i,s:s,s:s}", "name", info->architecture, "dtype",
                                  sb_dtype_name(info->dtype), "level", settings->level, "threads",
                                  settings->threads, "isa", sb_isa_name((sb_isa)settings->isa),
                                  "device", sb_device_name((sb_device)settings->device)));
    return SB_BENCH_OK;
}

int32_t bench_prompt_token(const bench_job *job, int64_t number, int64_t position) {
    const uint64_t stream = (uint64_t)job->sampling.seed << 32 | (uint32_t)number;
    return (int32_t)(bench_random(stream, (uint64_t)position) %
                     (uint64_t)sb_llm_describe(job->llm)->vocabulary);
}

sb_bench_code bench_submit(bench_job *job, int64_t number, int64_t prompt_count,
                           int64_t output_count, const sb_llm_sequence **sequence) {
    *sequence = NULL;
    if (prompt_count + output_count > job->most_tokens)
        return BENCH_INVALID("%lld and %lld tokens are more than the %lld that max_seq_len and the "
                             "model's context allow",
                             (long long)prompt_count, (long long)output_count,
                             (long long)job->most_tokens);
    int32_t *prompt = malloc((size_t)prompt_count * sizeof *prompt);
    if (!prompt)
        return BENCH_NO_MEMORY;
    for (int64_t i = 0; i < prompt_count; i++)
        prompt[i] = bench_prompt_token(job, number, i);
    sb_llm_request request = job->sampling;
    request.prompt = prompt;
    request.prompt_count = prompt_count;
    request.max_tokens = output_count;
    request.seed += number;
    const sb_status status = sb_llm_submit(job->llm, &request, sequence);
    free(prompt);
    return sb_bench_code_of(status);
}

sb_bench_code bench_check_finish(const sb_llm_sequence *sequence) {
    return sequence->error ? BENCH_FAIL(SB_BENCH_BACKEND, "%s", sequence->error) : SB_BENCH_OK;
}

sb_bench_code bench_digest_bytes(void *bytes, size_t size, io_digest *digest) {
    const sb_tensor tensor = {bytes, SB_U8, .rank = 1, .shape = {(int64_t)size}, .strides = {1}};
    return sb_bench_code_of(io_digest_of(&tensor, digest));
}

void bench_record_digest(bench_job *job, const char *key, const io_digest *digest) {
    json_object_set_new(json_object_get(job->test->details, "operator"), key,
                        json_string(digest->hex));
}

void bench_report_series(bench_job *job, const char *name, const char *unit, const char *column,
                         const double *values, int64_t rows) {
    sb_bench_series(job->test, name, unit, BENCH_NAMES("timestamp", column), 2, values, rows);
}

void bench_report_memory(bench_job *job) {
    const sb_llm_info *info = sb_llm_describe(job->llm);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    const double peak = bench_resident_bytes(&usage);
    sb_bench_scalar(job->test, "infer.peak_memory_usage", peak / 1e9, "GB");
    if (job->test->settings.device == SB_CPU)
        sb_bench_scalar(job->test, "infer.peak_less_cache_over_weights",
                        (peak - (double)info->cache_bytes) / (double)info->weight_bytes, "x");
}
