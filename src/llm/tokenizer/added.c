/* Added tokens, which are found in the text as they are written, before it is split. */
#include "llm/tokenizer/tokenizer.h"

#include <utf8proc.h>

static sb_status read_token(sb_tokenizer *tokenizer, const json_t *entry, llm_bytes *room) {
    llm_span text = {io_text_at(entry, "content"), json_string_length(io_get(entry, "content"))};
    llm_added token = {.single_word = json_is_true(io_get(entry, "single_word")),
                       .strips_left = json_is_true(io_get(entry, "lstrip")),
                       .strips_right = json_is_true(io_get(entry, "rstrip"))};
    const bool is_normalized = json_is_true(io_get(entry, "normalized"));
    IO_TRY(llm_read_id(io_get(entry, "id"), &token.word.id));
    IO_TRY(llm_spell(&tokenizer->vocabulary, token.word.id,
                     json_is_true(io_get(entry, "special")) ? NULL : text.at, text.size));
    if (is_normalized)
        IO_TRY(llm_normalize(tokenizer, &text, room));
    if (!text.size)
        return SB_OK;
    llm_added_set *set = &tokenizer->added[is_normalized];
    IO_TRY(LLM_ROOM(&set->tokens, 1));
    char *copy = malloc(text.size);
    if (!copy)
        return LLM_NO_MEMORY;
    token.word.text = (llm_span){memcpy(copy, text.at, text.size), text.size};
    set->tokens.at[set->tokens.count++] = token;
    set->starts[(uint8_t)*text.at] = true;
    return SB_OK;
}

sb_status llm_read_added(sb_tokenizer *tokenizer, const json_t *list) {
    llm_bytes room = {0};
    sb_status status = SB_OK;
    for (size_t i = 0; i < json_array_size(list) && status == SB_OK; i++)
        status = read_token(tokenizer, json_array_get(list, i), &room);
    free(room.at);
    IO_TRY(status);
    for (llm_added_set *set = tokenizer->added; set < tokenizer->added + 2; set++) {
        if (set->tokens.count)
            qsort(set->tokens.at, set->tokens.count, sizeof(llm_added), llm_order_words);
        for (size_t i = 0; i < set->tokens.count; i++)
            if (!i || set->tokens.at[i].word.text.size != set->tokens.at[i - 1].word.text.size)
                IO_TRY(LLM_PUSH(&set->sizes, set->tokens.at[i].word.text.size));
    }
    return SB_OK;
}

static bool is_space(int32_t character) {
    const utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || character == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/* Letters, marks, digits, connectors and joiners. */
static bool is_in_word(int32_t character) {
    const utf8proc_category_t category = utf8proc_category(character);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || character == 0x200c || character == 0x200d;
}

/* The size of the character that starts at `at`, if it passes the test. Otherwise 0. */
static size_t after(llm_span text, size_t at, bool (*test)(int32_t)) {
    int32_t character = 0;
    const utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text.at + at,
                                                   (utf8proc_ssize_t)(text.size - at), &character);
    return size > 0 && test(character) ? (size_t)size : 0;
}

static size_t before(llm_span text, size_t at, bool (*test)(int32_t)) {
    if (!at)
        return 0;
    while (--at && (text.at[at] & 0xc0) == 0x80)
        continue;
    return after(text, at, test);
}

static const llm_added *longest_at(const llm_added_set *set, llm_span text, size_t at) {
    const llm_added *found = NULL;
    for (size_t i = set->sizes.count; i-- && !found;)
        if (set->sizes.at[i] <= text.size - at)
            found = bsearch(&(llm_word){{text.at + at, set->sizes.at[i]}, 0}, set->tokens.at,
                            set->tokens.count, sizeof *found, llm_order_words);
    return found;
}

int32_t llm_find_added(const llm_added_set *set, llm_span text, size_t from, llm_span *taken) {
    for (size_t start = from; start < text.size; start++) {
        const llm_added *token =
            set->starts[(uint8_t)text.at[start]] ? longest_at(set, text, start) : NULL;
        if (!token)
            continue;
        size_t end = start + token->word.text.size, size;
        if (token->single_word &&
            (before(text, start, is_in_word) || after(text, end, is_in_word))) {
            start = end - 1;
            continue;
        }
        while (token->strips_left && start > from && (size = before(text, start, is_space)))
            start -= size;
        while (token->strips_right && (size = after(text, end, is_space)))
            end += size;
        *taken = (llm_span){text.at + start, end - start};
        return token->word.id;
    }
    *taken = (llm_span){text.at + text.size, 0};
    return LLM_NO_TOKEN;
}

int32_t llm_added_id(const sb_tokenizer *tokenizer, llm_span text) {
    for (const llm_added_set *set = tokenizer->added; set < tokenizer->added + 2; set++) {
        const llm_added *token = longest_at(set, text, 0);
        if (token && token->word.text.size == text.size)
            return token->word.id;
    }
    return LLM_NO_TOKEN;
}

void llm_free_added(llm_added_set *set) {
    for (size_t i = 0; i < set->tokens.count; i++)
        free((void *)set->tokens.at[i].word.text.at);
    free(set->tokens.at);
    free(set->sizes.at);
}
