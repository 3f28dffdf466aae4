/* llm_api MODEL DAMAGED: what only a C program can see of the engine. test_llm.py gives it a model,
 * and one whose logits are NaN from the sixth token on. */
#include "samebits_llm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void expect(int holds, int line) {
    if (!holds) {
        fprintf(stderr, "api.c, line %d fails; the last error is '%s'\n", line, sb_last_error());
        exit(1);
    }
}

#define EXPECT(condition) expect(!!(condition), __LINE__)

static const sb_llm_sequence *submit(sb_llm *llm, int first, int count, int max_tokens) {
    int32_t prompt[100];
    for (int i = 0; i < count; i++)
        prompt[i] = first + i;
    sb_llm_request request = SB_LLM_REQUEST_INIT;
    request.prompt = prompt;
    request.prompt_count = count;
    request.max_tokens = max_tokens;
    const sb_llm_sequence *sequence;
    EXPECT(sb_llm_submit(llm, &request, &sequence) == SB_OK);
    return sequence;
}

static void step(sb_llm *llm, int count) {
    while (count--)
        EXPECT(sb_llm_step(llm) == SB_OK);
}

static int64_t plans_made(void) {
    sb_cache_info cache = {.size = sizeof cache};
    EXPECT(sb_cache_describe(&cache) == SB_OK);
    return cache.misses;
}

static void steady_decoding_makes_no_plans(sb_llm *llm) {
    const sb_llm_sequence *pair[] = {submit(llm, 1, 3, 150), submit(llm, 2, 9, 150)};
    step(llm, 2);
    const int64_t before = plans_made();
    step(llm, 148);
    EXPECT(before > 0 && plans_made() == before);
    for (int i = 0; i < 2; i++) {
        EXPECT(pair[i]->finish == SB_LLM_LENGTH && pair[i]->count == 150);
        sb_llm_release(pair[i]);
    }
}

static void a_late_request_shares_an_earlier_ones_start(sb_llm *llm) {
    const sb_llm_info *info = sb_llm_describe(llm);
    const sb_llm_sequence *first = submit(llm, 50, 70, 5), *dropped = submit(llm, 50, 100, 50);
    step(llm, 5);
    sb_llm_release(dropped);
    const int64_t computed = info->computed_tokens, reused = info->reused_tokens;
    const sb_llm_sequence *again = submit(llm, 50, 70, 5);
    step(llm, 5);
    EXPECT(info->reused_tokens - reused == 64 && info->computed_tokens - computed == 6 + 4);
    EXPECT(!info->unfinished && *first->digest && !strcmp(first->digest, again->digest));
    sb_llm_release(first);
    sb_llm_release(again);
}

static void text_comes_back_from_its_ids(const sb_tokenizer *tokenizer) {
    static const char text[] = "in the \xc3\xa9nd";
    int32_t *ids;
    int64_t count;
    char *back;
    size_t bytes;
    EXPECT(sb_tokenize(tokenizer, "\xff", 1, 0, &ids, &count) == SB_ERROR_INVALID);
    EXPECT(sb_tokenize(tokenizer, text, strlen(text), 0, &ids, &count) == SB_OK);
    EXPECT(sb_detokenize(tokenizer, ids, count, &back, &bytes) == SB_OK && !strcmp(back, text));
    free(ids);
    free(back);
}

static void a_sequence_fails_alone(const char *damaged, int reads_sequence_errors) {
    sb_llm_options options = SB_LLM_OPTIONS_INIT;
    options.reads_sequence_errors = reads_sequence_errors;
    sb_llm *llm;
    EXPECT(sb_llm_open(&llm, damaged, &options, NULL) == SB_OK);
    const sb_llm_sequence *bad = submit(llm, 1, 9, 3), *good = submit(llm, 1, 1, 3);
    EXPECT(sb_llm_step(llm) == (reads_sequence_errors ? SB_OK : SB_ERROR_INVALID));
    EXPECT(bad->finish == SB_LLM_FAILED && strstr(bad->error, "not finite"));
    EXPECT(reads_sequence_errors || !strcmp(sb_last_error(), bad->error));
    step(llm, 2);
    EXPECT(good->finish == SB_LLM_LENGTH && good->count == 3 && !good->error);
    sb_llm_release(bad);
    sb_llm_release(good);
    sb_llm_close(llm);
}

int main(int argc, char **argv) {
    sb_llm *llm;
    EXPECT(argc == 3);
    a_sequence_fails_alone(argv[2], 0);
    a_sequence_fails_alone(argv[2], 1);
    EXPECT(sb_llm_open(&llm, argv[1], &(sb_llm_options){0}, NULL) == SB_ERROR_INVALID);
    EXPECT(sb_llm_open(&llm, argv[1], NULL, NULL) == SB_OK);
    steady_decoding_makes_no_plans(llm);
    a_late_request_shares_an_earlier_ones_start(llm);
    text_comes_back_from_its_ids(sb_llm_tokenizer(llm));
    const sb_llm_sequence *left = submit(llm, 1, 3, 9);
    step(llm, 2);
    sb_llm_close(llm);
    EXPECT(left->finish == SB_LLM_CANCELLED && left->count == 2);
    sb_llm_release(left);
    return 0;
}
