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

static sb_status check_stops(const sb_llm_request *request, const sb_tokenizer *tokenizer) {
    if (request->stop_count < 0 || request->stop_count > SB_LLM_MAX_STOPS ||
        (request->stop_count && !request->stops))
        return IO_INVALID("a request takes a list of at most %d stop texts", SB_LLM_MAX_STOPS);
    if (request->stop_count && !tokenizer)
        return IO_INVALID("stop texts need the model's tokenizer.json");
    for (int i = 0; i < request->stop_count; i++) {
        const char *stop = request->stops[i];
        if (!stop || !*stop || strlen(stop) > SB_LLM_MAX_STOP_BYTES ||
            llm_check_utf8((llm_span){stop, strlen(stop)}) != SB_OK)
            return IO_INVALID("a stop text is 1 to %d bytes of UTF-8", SB_LLM_MAX_STOP_BYTES);
    }
    return SB_OK;
}

static sb_status fill_in(llm_sequence *made, const sb_llm_request *request) {
    made->tokens = malloc((size_t)made->most * sizeof *made->tokens);
    made->logprobs = calloc((size_t)made->most, sizeof *made->logprobs);
    made->blocks = malloc((size_t)(llm_blocks_needed(made) + 1) * sizeof *made->blocks);
    if (!made->tokens || !made->logprobs || !made->blocks || !(made->logits = XXH3_createState()))
        return LLM_NO_MEMORY;
    XXH3_128bits_reset(made->logits);
    memcpy(made->tokens, request->prompt, (size_t)request->prompt_count * sizeof *made->tokens);
    for (int i = 0; i < request->stop_count; i++) {
        if (!(made->stops[i] = strdup(request->stops[i])))
            return LLM_NO_MEMORY;
        made->stop_ids[i] =
            llm_added_id(made->tokenizer, (llm_span){made->stops[i], strlen(made->stops[i])});
    }
    made->shown = (sb_llm_sequence){.prompt = made->tokens,
                                    .prompt_count = made->count,
                                    .ids = made->tokens + made->count,
                                    .logprobs = made->logprobs + made->count,
                                    .text = made->tokenizer ? "" : NULL,
                                    .perplexity = NAN};
    return SB_OK;
}

sb_status llm_sequence_make(llm_sequence **sequence, const sb_llm_request *request,
                            const llm_config *config, const sb_tokenizer *tokenizer) {
    IO_TRY(check_prompt(request, config));
    IO_TRY(check_sampling(request));
    IO_TRY(check_stops(request, tokenizer));
    llm_sequence *made = calloc(1, sizeof *made);
    if (!made)
        return LLM_NO_MEMORY;
    made->request = *request;
    made->request.top_k = llm_least(request->top_k, config->vocabulary);
    made->tokenizer = tokenizer;
    made->count = request->prompt_count;
    made->most = made->count + llm_least(request->max_tokens, config->context - made->count);
    const sb_status status = fill_in(made, request);
    if (status == SB_OK)
        *sequence = made;
    else
        llm_sequence_free(made);
    return status;
}

void llm_sequence_free(llm_sequence *sequence) {
    for (int i = 0; i < sequence->request.stop_count; i++)
        free(sequence->stops[i]);
    free(sequence->tokens);
    free(sequence->logprobs);
    free(sequence->blocks);
    free(sequence->decoder.text.at);
    XXH3_freeState(sequence->logits);
    free(sequence);
}

bool llm_sequence_is_idle(const llm_sequence *sequence) {
    return sequence->most == sequence->count &&
           (!sequence->request.scores_prompt || sequence->count == 1);
}

/* Shows the text up to the first stop text, or up to what may yet become one. True for the former.
 */
static bool show_text(llm_sequence *sequence) {
    const char *text = sequence->shown.text = sequence->decoder.text.at;
    const size_t end = sequence->decoder.whole;
    size_t held_from = end;
    for (size_t at = sequence->shown.text_bytes; at < end && sequence->request.stop_count; at++) {
        for (int i = 0; i < sequence->request.stop_count; i++) {
            const size_t size = strlen(sequence->stops[i]), left = end - at;
            if (memcmp(text + at, sequence->stops[i], size < left ? size : left) != 0)
                continue;
            if (size <= left) {
                sequence->decoder.whole = sequence->decoder.text.count = at;
                return true;
            }
            held_from = at < held_from ? at : held_from;
        }
    }
    sequence->shown.text_bytes = held_from;
    return false;
}

static bool is_end_token(const llm_sequence *sequence, const llm_config *config, int32_t token) {
    for (int i = 0; i < sequence->request.stop_count; i++)
        if (sequence->stop_ids[i] == token)
            return true;
    for (int i = 0; i < config->end_token_count && !sequence->request.ignores_end_tokens; i++)
        if (config->end_tokens[i] == token)
            return true;
    return false;
}

sb_status llm_sequence_accept(llm_sequence *sequence, const llm_config *config, int64_t position,
                              int32_t token, float logprob) {
    sequence->logprobs[position] = logprob;
    if (position == sequence->count) {
        sequence->tokens[sequence->count++] = token;
        sequence->shown.count++;
        if (is_end_token(sequence, config, token))
            return llm_sequence_finish(sequence, SB_LLM_STOP);
        if (sequence->tokenizer)
            IO_TRY(llm_decode(sequence->tokenizer, &sequence->decoder, token));
        if (sequence->decoder.text.at && show_text(sequence))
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

sb_status llm_sequence_finish(llm_sequence *sequence, sb_llm_finish reason) {
    sb_llm_sequence *shown = &sequence->shown;
    const XXH128_hash_t digest = XXH3_128bits_digest(sequence->logits);
    snprintf(shown->digest, sizeof shown->digest, "%016" PRIx64 "%016" PRIx64, digest.high64,
             digest.low64);
    shown->finish = reason;
    if (sequence->tokenizer) {
        const sb_status ended = llm_end_decoding(&sequence->decoder);
        shown->text = sequence->decoder.text.at ? sequence->decoder.text.at : "";
        shown->text_bytes = sequence->decoder.whole;
        IO_TRY(ended);
    }
    if (!sequence->request.scores_prompt || reason == SB_LLM_CANCELLED)
        return SB_OK;
    shown->prompt_logprobs = sequence->logprobs + 1;
    return shown->prompt_count > 1 ? find_perplexity(shown) : SB_OK;
}
