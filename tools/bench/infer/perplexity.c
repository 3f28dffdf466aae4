/* infer.ppl: the perplexity of test_dataset's texts, token by token. */
#include "bench/infer/job.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_DATASET_BYTES = 128 << 20 };

static const char passage[] =
    "The ferry left the harbour a little after six, when the sky was still grey and the town was "
    "asleep. Most of the passengers sat inside and drank their coffee, but an old man stood at the "
    "rail and watched the lights grow small. He had made the same crossing every week for thirty "
    "years, and he had never once seen the water look the same as it had the week before.";

typedef struct tally {
    double logprobs;
    int64_t tokens;
} tally;

/* A text that is too long is scored in pieces, each without the ones before it. */
static sb_bench_code score_text(bench_job *job, const json_t *text, tally *total) {
    int32_t *ids;
    int64_t count;
    BENCH_TRY(sb_bench_code_of(sb_tokenize(sb_llm_tokenizer(job->llm), json_string_value(text),
                                           json_string_length(text), 1, &ids, &count)));
    sb_bench_code code = SB_BENCH_OK;
    for (int64_t first = 0; first < count && code == SB_BENCH_OK; first += job->most_tokens) {
        sb_llm_request request = SB_LLM_REQUEST_INIT;
        const sb_llm_sequence *sequence;
        request.prompt = ids + first;
        request.prompt_count = sb_min(count - first, job->most_tokens);
        request.max_tokens = 0;
        request.scores_prompt = true;
        sb_status status = sb_llm_submit(job->llm, &request, &sequence);
        while (status == SB_OK && sequence->finish == SB_LLM_UNFINISHED)
            status = sb_llm_step(job->llm);
        code = status == SB_OK ? bench_check_finish(sequence) : sb_bench_code_of(status);
        for (int64_t i = 0; code == SB_BENCH_OK && i + 1 < request.prompt_count;
             i++, total->tokens++)
            total->logprobs += sequence->prompt_logprobs[i];
        sb_llm_release(sequence);
    }
    free(ids);
    return code;
}

static const json_t *text_of(const json_t *item) {
    return json_is_object(item) ? json_object_get(item, "text") : item;
}

sb_bench_code bench_read_dataset(bench_job *job) {
    json_t *item;
    size_t i;
    BENCH_TRY(bench_read_text(job->test->config, "test_dataset", &job->dataset));
    if (!job->dataset)
        return (job->texts = json_pack("[s]", passage)) ? SB_BENCH_OK : BENCH_NO_MEMORY;
    if (io_json_load(job->dataset, MOST_DATASET_BYTES, &job->texts) != SB_OK)
        return bench_blame("test_dataset", SB_BENCH_CONFIG);
    json_array_foreach (job->texts, i, item) {
        if (!json_is_string(text_of(item)))
            return BENCH_INVALID(
                "%.300s: item %zu is neither a text nor an object with one at 'text'", job->dataset,
                i + 1);
    }
    return json_array_size(job->texts)
               ? SB_BENCH_OK
               : BENCH_INVALID("%.300s must be a list of texts", job->dataset);
}

sb_bench_code bench_report_perplexity(bench_job *job) {
    const char *source = job->dataset ? job->dataset : "the built-in passage";
    tally total = {0};
    if (!sb_llm_tokenizer(job->llm))
        return job->dataset
                   ? BENCH_INVALID("test_dataset cannot be scored: the model has no tokenizer.json")
                   : SB_BENCH_OK;
    for (size_t i = 0; i < json_array_size(job->texts); i++)
        BENCH_TRY(
            bench_blame(source, score_text(job, text_of(json_array_get(job->texts, i)), &total)));
    if (!total.tokens)
        return BENCH_INVALID("%.300s must have a text of two tokens or more", source);
    json_t *metric = bench_metric(
        job->test, "infer.ppl", bench_json_number(exp(-total.logprobs / (double)total.tokens)), "");
    json_object_set_new(metric, "tokens", json_integer(total.tokens));
    json_object_set_new(metric, "dataset", io_json_text(source));
    return SB_BENCH_OK;
}
