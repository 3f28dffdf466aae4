#include "cli/prompt_keys.h"

#include "io/failure.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { MOST_LETTERS = 32 };

/* Each key of a request, and then what other programs call it. */
static const char *const *const request_keys[] = {
    NAMES("prompt"),
    NAMES("prompt_ids", "input_ids", "prompt_token_ids"),
    NAMES("max_tokens", "max_new_tokens", "max_completion_tokens", "max_output_tokens",
          "max_tokens_to_sample", "max_gen_toks", "max_gen_len", "max_length", "max_len",
          "num_predict", "n_predict"),
    NAMES("temperature", "temp"),
    NAMES("top_k"),
    NAMES("top_p"),
    NAMES("seed", "random_seed", "rng_seed"),
    NAMES("stop", "stop_sequences", "stop_strings", "stop_words", "stop_tokens", "stop_token_ids",
          "until"),
    NAMES("ignore_eos"),
    NULL};

static const char *const *const answer_ids =
    NAMES("ids", "output_ids", "token_ids", "completion_ids", "answer_ids", "response_ids");

/* Where data sets keep the text that follows a prompt, which score would leave out. */
static const char *const *const answer_texts = NAMES("completion", "continuation", "response");

/* Other programs' options that change an answer, each with the number that turns it off. */
static const struct {
    const char *name;
    double neutral;
} lacked_options[] = {{"n", 1},
                      {"num_return_sequences", 1},
                      {"best_of", 1},
                      {"num_beams", 1},
                      {"use_beam_search", 0},
                      {"min_p", 0},
                      {"typical_p", 1},
                      {"repetition_penalty", 1},
                      {"repeat_penalty", 1},
                      {"presence_penalty", 0},
                      {"frequency_penalty", 0},
                      {"no_repeat_ngram_size", 0},
                      {"min_tokens", 0},
                      {"min_new_tokens", 0},
                      {"logit_bias", NAN},
                      {"bad_words", NAN},
                      {"bad_words_ids", NAN},
                      {"suppress_tokens", NAN},
                      {"eos_token_id", NAN},
                      {"response_format", NAN},
                      {"sampling_params", NAN},
                      {"generation_config", NAN},
                      {"generation_kwargs", NAN},
                      {"gen_kwargs", NAN}};

/* What generate and score print beside prompt_ids. */
static const char *const *const result_keys =
    NAMES("ids", "text", "finish_reason", "logprobs", "perplexity", "digest");

/* Usual columns of data sets, which are one letter from a key of ours by chance. */
static const char *const *const ordinary_keys =
    NAMES("prompt_id", "prompt_idx", "step", "speed", "feed", "need", "shop", "spot", "top",
          "topic", "team");

static bool is_among(const char *key, const char *const *names) {
    while (*names && strcmp(*names, key) != 0)
        names++;
    return *names;
}

/* Without case or separators, so that maxTokens and top-k are seen for what they are. */
typedef struct letters {
    char at[MOST_LETTERS + 1];
} letters;

static letters letters_of(const char *key) {
    letters kept = {0};
    for (int count = 0; *key && count < MOST_LETTERS; key++)
        if (!strchr("_-. ", *key))
            kept.at[count++] = (char)tolower((unsigned char)*key);
    return kept;
}

/* Whether so many typos turn one into the other. A typo drops, adds or changes a letter, or swaps
 * two neighbours. */
static bool is_within(const char *a, const char *b, int typos) {
    for (; *a && *a == *b; a++)
        b++;
    if (!*a || !*b)
        return strlen(a) + strlen(b) <= (size_t)typos;
    return typos-- && (is_within(a + 1, b, typos) || is_within(a, b + 1, typos) ||
                       is_within(a + 1, b + 1, typos) ||
                       (a[0] == b[1] && a[1] == b[0] && is_within(a + 2, b + 2, typos)));
}

/* A long name may have two typos, and a short one one. The shortest, and other programs' names,
 * are close to too many words for that. */
static bool is_meant_as(const char *key, const char *const *names) {
    const letters given = letters_of(key);
    for (const char *const *name = names; *name; name++) {
        const letters known = letters_of(*name);
        const size_t length = strlen(known.at);
        const int typos = name == names ? (length >= 4) + (length >= 9) : length >= 9;
        if (is_within(given.at, known.at, typos))
            return true;
    }
    return false;
}

/* The key of ours that an unknown one stands for, or NULL. */
static const char *find_meant(const char *key, bool is_scored) {
    if (is_among(key, ordinary_keys))
        return NULL;
    const char *meant = is_scored && is_meant_as(key, answer_ids) ? *answer_ids : NULL;
    for (const char *const *const *names = request_keys; *names; names++) {
        if (!strcmp(letters_of(key).at, letters_of(**names).at))
            return **names; /* topK is a typo away from top_p too */
        if (!meant && is_meant_as(key, *names))
            meant = **names;
    }
    return meant;
}

static bool is_empty(const json_t *value) {
    return json_is_null(value) || json_is_false(value) ||
           (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value)) ||
           (json_is_string(value) && !json_string_length(value));
}

static bool is_lacked_option(const char *key, const json_t *value) {
    const letters given = letters_of(key);
    for (size_t i = 0; i < sizeof lacked_options / sizeof *lacked_options; i++)
        if (!strcmp(given.at, letters_of(lacked_options[i].name).at))
            return !json_is_number(value) || json_number_value(value) != lacked_options[i].neutral;
    return false;
}

/* Why the result would not be the one that a key asks for, or NULL if the key does no harm. */
static const char *find_harm(const char *key, const json_t *fields, bool is_scored) {
    const json_t *value = json_object_get(fields, key);
    if (is_empty(value))
        return NULL;
    if (!is_scored)
        return is_lacked_option(key, value) ? "a line cannot set this option; remove or rename it"
                                            : NULL;
    return is_among(key, answer_texts) && json_is_string(value) && !io_get(fields, "ids")
               ? "it would not be scored; give its ids, or put the whole text in prompt"
               : NULL;
}

static bool is_expected(const char *key, const json_t *fields, bool is_scored) {
    for (const char *const *const *names = request_keys; *names; names++)
        if (!strcmp(key, **names))
            return true;
    return (is_scored && is_among(key, NAMES("ids", "text"))) ||
           (json_object_get(fields, "digest") && is_among(key, result_keys));
}

static sb_status warn_once(cli_prompts *prompts, const char *key) {
    if (json_object_get(prompts->named_keys, key))
        return SB_OK;
    cli_complain("%s, line %ld: warning: the key '%.60s' is ignored, here and in later lines",
                 prompts->path, prompts->line_number, key);
    return json_object_set(prompts->named_keys, key, json_true())
               ? IO_FAIL(SB_ERROR_MEMORY, "out of memory")
               : SB_OK;
}

sb_status cli_check_prompt_keys(cli_prompts *prompts, json_t *fields, bool is_scored) {
    char mistakes[400] = "";
    const char *key;
    json_t *value;
    json_object_foreach (fields, key, value) {
        if (is_expected(key, fields, is_scored))
            continue;
        const char *meant = json_is_null(value) ? NULL : find_meant(key, is_scored);
        const char *harm = find_harm(key, fields, is_scored);
        const size_t used = strlen(mistakes);
        if (harm)
            snprintf(mistakes + used, sizeof mistakes - used, "%s'%.40s' (%s)", used ? ", " : "",
                     key, harm);
        else if (meant)
            snprintf(mistakes + used, sizeof mistakes - used, "%s'%.40s' (did you mean %s?)",
                     used ? ", " : "", key, meant);
        else
            IO_TRY(warn_once(prompts, key));
    }
    return *mistakes ? IO_INVALID("unknown key %s", mistakes) : SB_OK;
}
