#include "llm/engine/generation.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { USUAL_MAX_TOKENS = 128 };

/* A key that is refused, unless it is absent, false, empty, or the number that turns it off. */
typedef struct unsupported_key {
    const char *name;
    double neutral;
} unsupported_key;

/* Keys that only beam search reads, such as length_penalty, need no entry beside num_beams. */
static const unsupported_key generating_keys[] = {{"num_beams", 1},
                                                  {"num_return_sequences", 1},
                                                  {"penalty_alpha", 0},
                                                  {"dola_layers", NAN},
                                                  {"constraints", NAN},
                                                  {"force_words_ids", NAN},
                                                  {"guidance_scale", 1},
                                                  {"sequence_bias", NAN},
                                                  {"encoder_repetition_penalty", 1},
                                                  {"encoder_no_repeat_ngram_size", 0},
                                                  {"forced_bos_token_id", NAN},
                                                  {"force_bos_token_to_be_generated", 0},
                                                  {"forced_eos_token_id", NAN},
                                                  {"exponential_decay_length_penalty", NAN},
                                                  {"token_healing", 0},
                                                  {"stop_strings", NAN},
                                                  {"max_time", NAN},
                                                  {"is_assistant", 0},
                                                  {"assistant_ensemble_weight", NAN},
                                                  {NULL, 0}};

static const unsupported_key sampling_keys[] = {{"min_p", 0},      {"top_h", NAN},
                                                {"typical_p", 1},  {"epsilon_cutoff", 0},
                                                {"eta_cutoff", 0}, {NULL, 0}};

static sb_status refuse(const char *key, const char *when) {
    return LLM_LACKS("%s is not supported%s; --ignore-generation-config, or "
                     "ignore_generation_config=True, reads only the end tokens",
                     key, when);
}

static sb_status refuse_any(const json_t *file, const unsupported_key *keys, const char *when) {
    for (; keys->name; keys++) {
        const json_t *value = io_get(file, keys->name);
        const bool is_off = !value || json_is_false(value) ||
                            (json_is_array(value) && !json_array_size(value)) ||
                            (json_is_number(value) && json_number_value(value) == keys->neutral);
        if (!is_off)
            return refuse(keys->name, when);
    }
    return SB_OK;
}

static sb_status read_length(const json_t *file, const char *key, int64_t *length) {
    const json_t *value = io_get(file, key);
    if (!value)
        return SB_OK;
    *length = json_integer_value(value);
    return json_is_integer(value) && *length >= 0
               ? SB_OK
               : IO_INVALID("%s must be a whole number, 0 or more", key);
}

/* One id or a list. An id that the model lacks can never be chosen, so it is left out. */
static sb_status read_ids(const json_t *given, const char *key, int64_t vocabulary, llm_ids *ids) {
    const size_t count = json_is_array(given) ? json_array_size(given) : given != NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(given) ? json_array_get(given, i) : given;
        const json_int_t id = json_integer_value(item);
        if (!json_is_integer(item))
            return IO_INVALID("%s must be an id, or a list of ids", key);
        if (id >= 0 && id < vocabulary)
            IO_TRY(LLM_PUSH(ids, (int32_t)id));
    }
    return SB_OK;
}

static sb_status read_tokens(const json_t *file, const char *key, int64_t vocabulary,
                             llm_ids *ids) {
    return read_ids(io_get(file, key), key, vocabulary, ids);
}

/* As in transformers, a word that is just an end token is not forbidden. */
static sb_status read_bad_words(const json_t *given, llm_generation_config *config) {
    llm_ids *words = &config->bad_words;
    bool is_valid = !given || json_is_array(given);
    for (size_t i = 0; is_valid && i < json_array_size(given); i++) {
        const json_t *word = json_array_get(given, i);
        const size_t first = words->count + 1, length = json_array_size(word);
        IO_TRY(LLM_PUSH(words, (int32_t)length));
        is_valid = length && read_ids(word, "a word", config->vocabulary, words) == SB_OK &&
                   words->count == first + length;
        if (is_valid && length == 1 && llm_is_end_token(config, words->at[first]))
            words->count = first - 1;
    }
    return is_valid ? SB_OK
                    : IO_INVALID("bad_words_ids must be a list of lists of the model's ids");
}

static sb_status read_keys(const json_t *file, llm_generation_config *config) {
    const json_t *penalty = io_get(file, "repetition_penalty");
    IO_TRY(refuse_any(file, generating_keys, ""));
    if (io_get(file, "watermarking_config"))
        return refuse("watermarking_config", "");
    if (!strcmp(io_text_at(file, "cache_implementation"), "quantized"))
        return refuse("a quantized cache_implementation", "");
    config->repetition_penalty = penalty ? json_number_value(penalty) : 1;
    if (!(config->repetition_penalty >= 1e-6 && config->repetition_penalty <= 1e6))
        return IO_INVALID("repetition_penalty must be a number from 1e-6 to 1e6");
    IO_TRY(read_length(file, "no_repeat_ngram_size", &config->no_repeat_ngram_size));
    IO_TRY(read_length(file, "min_length", &config->min_length));
    IO_TRY(read_length(file, "min_new_tokens", &config->min_new_tokens));
    IO_TRY(read_length(file, "max_length", &config->max_length));
    IO_TRY(read_length(file, "max_new_tokens", &config->max_new_tokens));
    IO_TRY(read_tokens(file, "suppress_tokens", config->vocabulary, &config->suppress_tokens));
    IO_TRY(read_tokens(file, "begin_suppress_tokens", config->vocabulary,
                       &config->begin_suppress_tokens));
    return read_bad_words(io_get(file, "bad_words_ids"), config);
}

static void keep(llm_refusal *refusal, sb_status status) {
    refusal->status = status;
    if (status != SB_OK)
        snprintf(refusal->message, sizeof refusal->message, "%s", sb_last_error());
}

/* transformers reads one file or the other, so a generation_config.json without eos_token_id means
 * that nothing but the length ends an answer. */
void llm_read_generation_config(const llm_path *folder, int64_t vocabulary, bool only_end_tokens,
                                llm_generation_config *config) {
    const char *name =
        llm_has_file(folder, "generation_config.json") ? "generation_config.json" : "config.json";
    *config = (llm_generation_config){.vocabulary = vocabulary,
                                      .repetition_penalty = 1,
                                      .min_new_tokens = LLM_UNSET,
                                      .max_length = LLM_UNSET,
                                      .max_new_tokens = LLM_UNSET};
    json_t *file;
    keep(&config->of_generating, llm_load_json(folder, name, &file));
    if (config->of_generating.status != SB_OK)
        return;
    sb_status status = read_tokens(file, "eos_token_id", vocabulary, &config->end_tokens);
    if (status == SB_OK && !only_end_tokens)
        status = read_keys(file, config);
    keep(&config->of_generating, llm_blame(folder, name, status));
    if (!only_end_tokens)
        keep(&config->of_sampling,
             llm_blame(folder, name, refuse_any(file, sampling_keys, " at a temperature above 0")));
    json_decref(file);
}

void llm_free_generation_config(llm_generation_config *config) {
    free(config->end_tokens.at);
    free(config->suppress_tokens.at);
    free(config->begin_suppress_tokens.at);
    free(config->bad_words.at);
}

static sb_status resolve_max_tokens(const llm_generation_config *config, sb_llm_request *request) {
    if (config->max_new_tokens != LLM_UNSET)
        request->max_tokens = config->max_new_tokens;
    else if (config->max_length == LLM_UNSET)
        request->max_tokens = USUAL_MAX_TOKENS;
    else if (request->prompt_count < config->max_length)
        request->max_tokens = config->max_length - llm_most(request->prompt_count, 0);
    else
        return IO_INVALID("the prompt has %" PRId64
                          " tokens, and the model's max_length of %" PRId64
                          " leaves room for no more; give max_tokens",
                          request->prompt_count, config->max_length);
    return SB_OK;
}

sb_status llm_apply_generation_config(const llm_generation_config *config,
                                      sb_llm_request *request) {
    const llm_refusal *refusal = config->of_generating.status != SB_OK || request->temperature == 0
                                     ? &config->of_generating
                                     : &config->of_sampling;
    if (request->max_tokens != 0 && refusal->status != SB_OK)
        return IO_FAIL(refusal->status, "%s", refusal->message);
    return request->max_tokens == SB_LLM_MODEL_DEFAULT ? resolve_max_tokens(config, request)
                                                       : SB_OK;
}

bool llm_is_end_token(const llm_generation_config *config, int32_t token) {
    for (size_t i = 0; i < config->end_tokens.count; i++)
        if (config->end_tokens.at[i] == token)
            return true;
    return false;
}
