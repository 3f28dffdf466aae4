/* infer.ppl: the perplexity of test_dataset's texts, token by token. */
#include "bench/infer/job.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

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
static sb_status score_text(bench_job *job, const json_t *text, tally *total) {
    int32_t *ids;
    int64_t count;
    SB_TRY(sb_tokenize(sb_llm_tokenizer(job->llm), json_string_value(text),
                       json_string_length(text), 1, &ids, &count));
    sb_status status = SB_OK;
    for (int64_t first = 0; first < count && status == SB_OK; first += job->most_tokens) {
        sb_llm_request request = SB_LLM_REQUEST_INIT;
        const sb_llm_sequence *sequence;
        request.prompt = ids + first;
        request.prompt_count = sb_min(count - first, job->most_tokens);
        request.max_tokens = 0;
        request.scores_prompt = true;
        status = sb_llm_submit(job->llm, &request, &sequence);
        while (status == SB_OK && sequence->finish == SB_LLM_UNFINISHED)
            status = sb_llm_step(job->llm);
        for (int64_t i = 0; status == SB_OK && i + 1 < request.prompt_count; i++, total->tokens++)
            total->logprobs += sequence->prompt_logprobs[i];
        sb_llm_release(sequence);
    }
    free(ids);
    return status;
}

static sb_bench_code score_texts(bench_job *job, const json_t *texts, const char *source) {
    tally total = {0};
    json_t *item;
    size_t i;
    json_array_foreach (texts, i, item) {
        const json_t *text = json_is_object(item) ? json_object_get(item, "text") : item;
        if (!json_is_string(text))
            return BENCH_INVALID(
                "%.300s: item %zu is neither a text nor an object with one at 'text'", source,
                i + 1);
        BENCH_TRY(sb_bench_code_of(score_text(job, text, &total)));
    }
    if (!total.tokens)
        return BENCH_INVALID("%.300s must be a list with a text of two tokens or more", source);
    json_t *metric = bench_metric(
        job->test, "infer.ppl", bench_json_number(exp(-total.logprobs / (double)total.tokens)), "");
    json_object_set_new(metric, "tokens", json_integer(total.tokens));
    json_object_set_new(metric, "dataset", io_json_text(source));
    return SB_BENCH_OK;
}

sb_bench_code bench_report_perplexity(bench_job *job) {
    const char *path = NULL;
    BENCH_TRY(bench_read_text(job->test->config, "test_dataset", &path));
    if (!sb_llm_tokenizer(job->llm)) {
        if (path)
            sb_bench_warn(job->test, "infer.ppl is left out: the model has no tokenizer.json");
        return SB_BENCH_OK;
    }
    if (path && access(path, F_OK) != 0) {
        sb_bench_warn(job->test,
                      "there is no test_dataset %.300s, so infer.ppl is of a built-in passage",
                      path);
        path = NULL;
    }
    json_t *texts = path ? NULL : json_pack("[s]", passage);
    if (path && io_json_load(path, MOST_DATASET_BYTES, &texts) != SB_OK)
        return SB_BENCH_CONFIG;
    const sb_bench_code code = score_texts(job, texts, path ? path : "the built-in passage");
    json_decref(texts);
    return code;
}
