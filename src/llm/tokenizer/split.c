/* The pre-tokenizer: each splitter cuts the pieces of the one before at the matches of a pattern.
 */
#include "llm/tokenizer/tokenizer.h"

/* What ByteLevel means by use_regex. */
static const char usual_words[] =
    "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

typedef enum syntax { LITERAL, ONIGURUMA, FANCY_REGEX } syntax;

static sb_status compile(const char *pattern, syntax kind, pcre2_code **compiled) {
    llm_bytes spelled = {0};
    int error = 0;
    size_t place;
    const sb_status status = kind == LITERAL
                                 ? llm_append(&spelled, pattern, strlen(pattern))
                                 : llm_translate_pattern(pattern, kind == ONIGURUMA, &spelled);
    /* PCRE2 10.42 misses matches through two optimisations: making a repeat possessive, as in
     * \P{L}*\P{N}, and passing over starts within a repeat that lies in a group. The second is
     * kept where there is no group, since it takes \s+$ through a run of spaces in linear time. */
    const uint32_t options = kind == LITERAL
                                 ? PCRE2_LITERAL
                                 : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NO_AUTO_POSSESS |
                                       (strchr(pattern, '(') ? PCRE2_NO_START_OPTIMIZE : 0);
    if (status == SB_OK)
        *compiled = pcre2_compile((PCRE2_SPTR)spelled.at, spelled.count, PCRE2_UTF | options,
                                  &error, &place, NULL);
    free(spelled.at);
    IO_TRY(status);
    if (*compiled) {
        pcre2_jit_compile(*compiled, PCRE2_JIT_COMPLETE);
        return SB_OK;
    }
    if (error == PCRE2_ERROR_HEAP_FAILED)
        return LLM_NO_MEMORY;
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(error, reason, sizeof reason);
    return LLM_LACKS("the pattern '%.100s' is not supported: %s", pattern, (const char *)reason);
}

/* Since version 2.0 of the file, a Regex is an object that names its syntax. */
static sb_status read_pattern(const json_t *pattern, pcre2_code **compiled) {
    const json_t *literal = io_get(pattern, "String"), *regex = io_get(pattern, "Regex"),
                 *text = literal                 ? literal
                         : json_is_object(regex) ? io_get(regex, "pattern")
                                                 : regex;
    const char *name = json_is_object(regex) ? io_text_at(regex, "syntax") : "oniguruma";
    if (!json_is_string(text) || strlen(json_string_value(text)) != json_string_length(text))
        return IO_INVALID("a Split's pattern must be a String or a Regex, without U+0000");
    if (strcmp(name, "oniguruma") != 0 && strcmp(name, "fancy_regex") != 0)
        return LLM_LACKS("the Regex syntax '%.60s' is not supported", name);
    return compile(json_string_value(text),
                   literal                      ? LITERAL
                   : !strcmp(name, "oniguruma") ? ONIGURUMA
                                                : FANCY_REGEX,
                   compiled);
}

static sb_status read_split(const json_t *stage, llm_splitter *splitter) {
    const char *behavior = io_get(stage, "behavior") ? io_text_at(stage, "behavior") : "Isolated";
    const bool removes = !strcmp(behavior, "Removed");
    if (!removes && strcmp(behavior, "Isolated") != 0)
        return LLM_LACKS("the Split behavior '%.60s' is not supported, only Isolated and Removed",
                         behavior);
    *(json_is_true(io_get(stage, "invert")) ? &splitter->drops_gaps : &splitter->drops_matches) =
        removes;
    splitter->is_literal = io_get(io_get(stage, "pattern"), "String");
    return read_pattern(io_get(stage, "pattern"), &splitter->pattern);
}

sb_status llm_read_piece_normalizer(sb_tokenizer *tokenizer, const json_t *stage) {
    if (strcmp(io_text_at(stage, "type"), "PrefixSpace") != 0)
        return LLM_LACKS("the piece_normalizer '%.60s' is not supported, only PrefixSpace",
                         io_text_at(stage, "type"));
    tokenizer->splitters[tokenizer->splitter_count++].adds_space = true;
    return SB_OK;
}

sb_status llm_read_splitter(sb_tokenizer *tokenizer, const json_t *stage) {
    const char *type = io_text_at(stage, "type");
    if (tokenizer->ends_in_bytes || tokenizer->splitter_count == LLM_MOST_STAGES)
        return LLM_LACKS("a pre_tokenizer after ByteLevel, or after %d others, is not supported",
                         LLM_MOST_STAGES);
    llm_splitter *splitter = &tokenizer->splitters[tokenizer->splitter_count++];
    if (!strcmp(type, "Split"))
        return read_split(stage, splitter);
    if (!strcmp(type, "Digits"))
        return compile(json_is_true(io_get(stage, "individual_digits")) ? "\\p{N}" : "\\p{N}+",
                       ONIGURUMA, &splitter->pattern);
    if (strcmp(type, "ByteLevel") != 0)
        return LLM_LACKS(
            "the pre_tokenizer '%.60s' is not supported, only ByteLevel, Split and Digits", type);
    tokenizer->ends_in_bytes = true;
    splitter->adds_space = json_is_true(io_get(stage, "add_prefix_space"));
    return json_is_false(io_get(stage, "use_regex"))
               ? SB_OK
               : compile(usual_words, ONIGURUMA, &splitter->pattern);
}

typedef struct splitting {
    const sb_tokenizer *tokenizer;
    llm_word_taker *take;
    void *context;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    llm_bytes spaced; /* At most one splitter adds a space. */
    llm_bytes stand_ins[LLM_MOST_STAGES];
} splitting;

static sb_status refuse_match(int error) {
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(error, reason, sizeof reason);
    return LLM_LACKS("the tokenizer's pattern fails on this text: %s", (const char *)reason);
}

static sb_status split_from(splitting *with, int stage, llm_span text) {
    if (!text.size)
        return SB_OK;
    if (stage == with->tokenizer->splitter_count)
        return with->take(with->context, text);
    const llm_splitter *splitter = &with->tokenizer->splitters[stage];
    if (splitter->adds_space && *text.at != ' ') {
        with->spaced.count = 0;
        IO_TRY(llm_append(&with->spaced, " ", 1));
        IO_TRY(llm_append(&with->spaced, text.at, text.size));
        text = (llm_span){with->spaced.at, with->spaced.count};
    }
    llm_span seen = text;
    if (splitter->pattern && !splitter->is_literal)
        IO_TRY(llm_put_stand_ins(&seen, &with->stand_ins[stage]));
    for (size_t at = 0, from = 0; at < text.size;) {
        const int found = splitter->pattern
                              ? pcre2_match(splitter->pattern, (PCRE2_SPTR)seen.at, seen.size, from,
                                            PCRE2_NO_UTF_CHECK, with->match, with->limits)
                              : PCRE2_ERROR_NOMATCH;
        if (found < PCRE2_ERROR_NOMATCH)
            return refuse_match(found);
        const size_t *ends = pcre2_get_ovector_pointer(with->match);
        const size_t start = found < 0 ? text.size : ends[0], end = found < 0 ? text.size : ends[1];
        if (!splitter->drops_gaps)
            IO_TRY(split_from(with, stage + 1, (llm_span){text.at + at, start - at}));
        if (!splitter->drops_matches)
            IO_TRY(split_from(with, stage + 1, (llm_span){text.at + start, end - start}));
        at = from = end;
        /* An empty match cuts the text too, and the search goes on from the next character. */
        while (start == end && ++from < text.size && (text.at[from] & 0xc0) == 0x80)
            continue;
    }
    return SB_OK;
}

sb_status llm_split(const sb_tokenizer *tokenizer, llm_span text, llm_word_taker *take,
                    void *context) {
    enum { USUAL_STEPS = 10000000, STEPS_PER_BYTE = 8 };
    splitting with = {tokenizer,
                      take,
                      context,
                      pcre2_match_data_create(1, NULL),
                      pcre2_match_context_create(NULL),
                      .spaced = {0}};
    if (with.limits)
        pcre2_set_match_limit(
            with.limits,
            (uint32_t)llm_least(USUAL_STEPS + STEPS_PER_BYTE * (int64_t)text.size, UINT32_MAX));
    const sb_status status = with.match && with.limits ? split_from(&with, 0, text) : LLM_NO_MEMORY;
    pcre2_match_data_free(with.match);
    pcre2_match_context_free(with.limits);
    free(with.spaced.at);
    for (int stage = 0; stage < tokenizer->splitter_count; stage++)
        free(with.stand_ins[stage].at);
    return status;
}
