/* The pre-tokenizer: each splitter cuts the pieces of the one before at the matches of a pattern.
 */
#include "llm/tokenizer/tokenizer.h"

/* What ByteLevel means by use_regex. */
static const char usual_words[] =
    "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

/* What PCRE2 would take, but in another sense. `before` is the last item that was not a digit or a
 * comma, so '{' within a count. */
static const char *misread_at(const char *at, bool in_class, char before) {
    if (in_class && (*at == '[' || !strncmp(at, "&&", 2)))
        return "an operation on classes";
    if (!in_class && before == '{' && !strncmp(at, "}+", 2))
        return "a + after a count";
    return *at == '\\' && at[1] && strchr("wWbBhHv", at[1]) ? "one of \\w, \\b, \\h and \\v" : NULL;
}

/* The patterns are written for Oniguruma, whose \s leaves out U+180E, whose ^ and $ see lines, and
 * whose scripts leave out the characters that several share. */
static sb_status respell(const char *pattern, llm_bytes *spelled) {
    bool in_class = false;
    char before = 0;
    IO_TRY(llm_append(spelled, "(?m)", 4));
    for (const char *at = pattern, *end; *at; at = end) {
        const char *misread = misread_at(at, in_class, before);
        if (misread)
            return LLM_LACKS("the pattern '%.100s' is not supported: it has %s", pattern, misread);
        const bool is_property = !strncmp(at, "\\p{", 3) || !strncmp(at, "\\P{", 3);
        end = at + (is_property ? 3 : *at == '\\' && at[1] ? 2 : 1);
        if (*at == '\\' && (at[1] == 's' || at[1] == 'S'))
            IO_TRY(llm_append(spelled, at[1] == 's' ? "\\p{White_Space}" : "\\P{White_Space}", 15));
        else
            IO_TRY(llm_append(spelled, at, (size_t)(end - at)));
        if (is_property && strcspn(end, "}") > 2)
            IO_TRY(llm_append(spelled, "sc=", 3));
        in_class = in_class ? *at != ']' : *at == '[';
        if (!strchr("0123456789,", *at))
            before = *at;
    }
    return SB_OK;
}

static sb_status compile(const char *pattern, bool is_literal, pcre2_code **compiled) {
    llm_bytes spelled = {0};
    int error = 0;
    size_t place;
    const sb_status status =
        is_literal ? llm_append(&spelled, pattern, strlen(pattern)) : respell(pattern, &spelled);
    if (status == SB_OK)
        *compiled = pcre2_compile(
            (PCRE2_SPTR)spelled.at, spelled.count,
            PCRE2_UTF | (is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C), &error,
            &place, NULL);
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

static sb_status read_split(const json_t *stage, llm_splitter *splitter) {
    const json_t *pattern = io_get(stage, "pattern");
    const char *behavior = io_text_at(stage, "behavior");
    const bool removes = !strcmp(behavior, "Removed"), is_literal = io_get(pattern, "String");
    if (!removes && strcmp(behavior, "Isolated") != 0)
        return LLM_LACKS("the Split behavior '%.60s' is not supported, only Isolated and Removed",
                         behavior);
    *(json_is_true(io_get(stage, "invert")) ? &splitter->drops_gaps : &splitter->drops_matches) =
        removes;
    return compile(io_text_at(pattern, is_literal ? "String" : "Regex"), is_literal,
                   &splitter->pattern);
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
                       false, &splitter->pattern);
    if (strcmp(type, "ByteLevel") != 0)
        return LLM_LACKS(
            "the pre_tokenizer '%.60s' is not supported, only ByteLevel, Split and Digits", type);
    tokenizer->ends_in_bytes = true;
    splitter->adds_space = json_is_true(io_get(stage, "add_prefix_space"));
    return json_is_false(io_get(stage, "use_regex"))
               ? SB_OK
               : compile(usual_words, false, &splitter->pattern);
}

typedef struct splitting {
    const sb_tokenizer *tokenizer;
    llm_word_taker *take;
    void *context;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    llm_bytes spaced; /* only the last splitter adds a space */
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
    for (size_t at = 0; at < text.size;) {
        const int found = splitter->pattern
                              ? pcre2_match(splitter->pattern, (PCRE2_SPTR)text.at, text.size, at,
                                            PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART,
                                            with->match, with->limits)
                              : PCRE2_ERROR_NOMATCH;
        if (found < PCRE2_ERROR_NOMATCH)
            return refuse_match(found);
        const size_t *ends = pcre2_get_ovector_pointer(with->match);
        const size_t start = found < 0 ? text.size : ends[0], end = found < 0 ? text.size : ends[1];
        if (!splitter->drops_gaps)
            IO_TRY(split_from(with, stage + 1, (llm_span){text.at + at, start - at}));
        if (!splitter->drops_matches)
            IO_TRY(split_from(with, stage + 1, (llm_span){text.at + start, end - start}));
        at = end;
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
    return status;
}
