#include "llm/engine/sequence.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static sb_status check_prompt(const sb_llm_request *request, const llm_config *config) {
    if (request->prompt_count < 1 || !request->prompt)
        return IO_INVALID("the prompt has no tokens");
    if (request->prompt_count > config->context)
        return IO_INVALID("the prompt has %" PRId64
                          " tokens, but the model's context length is %" PRId64,
                          request->prompt_count, config->context);
    for (int64_t i = 0; i < request->prompt_count; i++)
        if (request->prompt[i] < 0 || request->prompt[i] >= config->vocabulary)
            return IO_INVALID("token %" PRId64
                              " of the prompt is %d, but the model's ids are 0 to %" PRId64,
                              i, request->prompt[i], config->vocabulary - 1);
    return SB_OK;
}

static sb_status check_sampling(const sb_llm_request *request) {
    if (request->max_tokens < 0 || request->top_k < 0)
        return IO_INVALID("%s is negative", request->top_k < 0 ? "top_k" : "max_tokens");
    if (request->temperature != 0 &&
        !(request->temperature >= 1e-30 && request->temperature <= 1e30))
        return IO_INVALID("the temperature is %g, but must be 0, or from 1e-30 to 1e30",
                          request->temperature);
    if (!(request->top_p >= 0 && request->top_p <= 1))
        return IO_INVALID("top_p is %g, but must be from 0 to 1", request->top_p);
    return SB_OK;
}

/* Takes in the tokens from `first` on. */
static void hash_tokens(llm_sequence *sequence, int64_t first) {
    uint8_t bytes[256];
    while (first < sequence->count) {
        size_t size = 0;
        for (; size < sizeof bytes && first < sequence->count; first++)
            for (int shift = 0; shift < 32; shift += 8)
                bytes[size++] = (uint8_t)(sequence->tokens[first] >> shift);
        XXH64_update(&sequence->token_hash, bytes, size);
    }
}

int64_t llm_sequence_counter(const llm_sequence *sequence) {
    return (int64_t)XXH64_digest(&sequence->token_hash);
}

static void show_text(llm_sequence *sequence) {
    const llm_answer *answer = &sequence->answer;
    if (answer->tokenizer)
        sequence->shown.text = answer->decoder.text.at ? answer->decoder.text.at : "";
    sequence->shown.text_bytes = answer->settled;
}

static sb_status fill_in(llm_sequence *made, const sb_llm_request *request,
                         const sb_tokenizer *tokenizer) {
    IO_TRY(llm_answer_open(&made->answer, tokenizer, request->stops, request->stop_count));
    made->tokens = malloc((size_t)made->most * sizeof *made->tokens);
    made->logprobs = calloc((size_t)made->most, sizeof *made->logprobs);
    made->blocks = malloc((size_t)(llm_blocks_needed(made) + 1) * sizeof *made->blocks);
    if (!made->tokens || !made->logprobs || !made->blocks || !(made->logits = XXH3_createState()))
        return LLM_NO_MEMORY;
    XXH3_128bits_reset(made->logits);
    memcpy(made->tokens, request->prompt, (size_t)request->prompt_count * sizeof *made->tokens);
    XXH64_reset(&made->token_hash, 0);
    hash_tokens(made, 0);
    made->shown = (sb_llm_sequence){.prompt = made->tokens,
                                    .prompt_count = made->count,
                                    .ids = made->tokens + made->count,
                                    .logprobs = made->logprobs + made->count,
                                    .perplexity = NAN};
    show_text(made);
    return SB_OK;
}

sb_status llm_sequence_make(llm_sequence **sequence, const sb_llm_request *request,
                            const llm_config *config, const sb_tokenizer *tokenizer) {
    IO_TRY(check_prompt(request, config));
    IO_TRY(check_sampling(request));
    llm_sequence *made = calloc(1, sizeof *made);
    if (!made)
        return LLM_NO_MEMORY;
    made->request = *request;
    made->request.top_k = llm_least(request->top_k, config->vocabulary);
    made->count = request->prompt_count;
    made->most = made->count + llm_least(request->max_tokens, config->context - made->count);
    const sb_status status = fill_in(made, request, tokenizer);
    if (status == SB_OK)
        *sequence = made;
    else
        llm_sequence_free(made);
    return status;
}

void llm_sequence_free(llm_sequence *sequence) {
    llm_answer_close(&sequence->answer);
    free(sequence->tokens);
    free(sequence->logprobs);
    free(sequence->blocks);
    XXH3_freeState(sequence->logits);
    free(sequence);
}

bool llm_sequence_is_idle(const llm_sequence *sequence) {
    return sequence->most == sequence->count &&
           (!sequence->request.scores_prompt || sequence->count == 1);
}

sb_status llm_sequence_accept(llm_sequence *sequence, const llm_generation_config *config,
                              int64_t position, int32_t token, float logprob) {
    sequence->logprobs[position] = logprob;
    if (position == sequence->count) {
        const bool is_end =
            !sequence->request.ignores_end_tokens && llm_is_end_token(config, token);
        sequence->tokens[sequence->count++] = token;
        sequence->shown.count++;
        hash_tokens(sequence, position);
        IO_TRY(llm_answer_add(&sequence->answer, token, is_end));
        show_text(sequence);
        if (is_end || sequence->answer.has_stopped)
            return llm_sequence_finish(sequence, SB_LLM_STOP);
    }
    return position + 1 == sequence->most ? llm_sequence_finish(sequence, SB_LLM_LENGTH) : SB_OK;
}

/* exp(-mean), in f64, and by the library, whose exp is the same everywhere. */
static sb_status find_perplexity(sb_llm_sequence *shown) {
    sb_options on_cpu = SB_OPTIONS_INIT;
    sb_tensor logprobs, result;
    on_cpu.device = SB_CPU;
    IO_TRY(sb_tensor_init(&logprobs, (void *)shown->prompt_logprobs, SB_F32, 1,
                          &(int64_t){shown->prompt_count - 1}));
    IO_TRY(sb_tensor_init(&result, &shown->perplexity, SB_F64, 0, NULL));
    IO_TRY(sb_call("mean", (const sb_tensor *[]){&logprobs, &result}, 2, NULL, 0, &on_cpu, NULL));
    IO_TRY(sb_call("neg", (const sb_tensor *[]){&result, &result}, 2, NULL, 0, &on_cpu, NULL));
    return sb_call("exp", (const sb_tensor *[]){&result, &result}, 2, NULL, 0, &on_cpu, NULL);
}

static sb_status end(llm_sequence *sequence, sb_llm_finish reason) {
    const sb_status status = llm_answer_end(&sequence->answer);
    show_text(sequence);
    sequence->shown.finish = reason;
    return status;
}

sb_status llm_sequence_fail(llm_sequence *sequence, int64_t position, const char *cause) {
    snprintf(sequence->error, sizeof sequence->error, "the logits after %" PRId64 " token%s %s",
             position, position == 1 ? "" : "s", cause);
    sequence->shown.error = sequence->error;
    return end(sequence, SB_LLM_FAILED);
}

sb_status llm_sequence_outgrow(llm_sequence *sequence, int64_t cache_tokens) {
    snprintf(sequence->error, sizeof sequence->error,
             "the answer has not ended, and the cache holds only %" PRId64
             " tokens; give max_tokens, or raise the cache's tokens",
             cache_tokens);
    sequence->shown.error = sequence->error;
    return end(sequence, SB_LLM_FAILED);
}

sb_status llm_sequence_finish(llm_sequence *sequence, sb_llm_finish reason) {
    sb_llm_sequence *shown = &sequence->shown;
    const XXH128_hash_t digest = XXH3_128bits_digest(sequence->logits);
    snprintf(shown->digest, sizeof shown->digest, "%016" PRIx64 "%016" PRIx64, digest.high64,
             digest.low64);
    IO_TRY(end(sequence, reason));
    if (!sequence->request.scores_prompt || reason == SB_LLM_CANCELLED)
        return SB_OK;
    shown->prompt_logprobs = sequence->logprobs + 1;
    return shown->prompt_count > 1 ? find_perplexity(shown) : SB_OK;
}
