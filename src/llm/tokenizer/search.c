/* Finds added tokens in a text as they are written, before it is split. */
#include "llm/tokenizer/tokenizer.h"

#include <utf8proc.h>

static bool is_space(int32_t character) {
    const utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || character == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/* Letters, marks, digits, connectors and joiners. Unicode counts the Latin letters in circles and
 * squares as alphabetic too, although their category is that of symbols. */
static bool is_in_word(int32_t character) {
    static const int32_t others[][2] = {{0x200c, 0x200d},
                                        {0x24b6, 0x24e9},
                                        {0x1f130, 0x1f149},
                                        {0x1f150, 0x1f169},
                                        {0x1f170, 0x1f189}};
    for (int i = 0; i < LLM_COUNT(others); i++)
        if (character >= others[i][0] && character <= others[i][1])
            return true;
    const utf8proc_category_t category = utf8proc_category(llm_stand_in(character));
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC;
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

/* Remembering the answer keeps the time linear where many tokens lie in one run of spaces. */
static size_t skip_spaces(llm_added_search *search, size_t from) {
    if (from > search->spaces_end) {
        search->spaces_end = from;
        for (size_t size; (size = after(search->text, search->spaces_end, is_space));)
            search->spaces_end += size;
    }
    return search->spaces_end;
}

/* For a file of version 1.0, the tokenizers package always searches on from the end of the text
 * that matched. So it finds a token that is made of spaces where the token before has stripped
 * them, and misses one within a single_word token that was passed over. For version 2.0 it does
 * neither. */
int32_t llm_next_added(llm_added_search *search, llm_span *between) {
    const llm_span text = search->text;
    while (search->next < text.size) {
        size_t start = search->next++;
        const llm_added *token = search->set->starts[(uint8_t)text.at[start]]
                                     ? longest_at(search->set, text, start)
                                     : NULL;
        if (!token)
            continue;
        const size_t end = search->next = start + token->word.text.size, done = search->done;
        if (token->is_special && search->skips_special)
            continue;
        if (token->single_word &&
            (before(text, start, is_in_word) || after(text, end, is_in_word))) {
            search->next = search->is_version_2 ? start + 1 : end;
            continue;
        }
        for (size_t size;
             token->strips_left && start > done && (size = before(text, start, is_space));)
            start -= size;
        search->done = token->strips_right ? skip_spaces(search, end) : end;
        if (search->is_version_2)
            search->next = search->done;
        if (token->strips_left && done >= search->done) /* Nothing is left for it to take. */
            continue;
        *between = (llm_span){text.at + done, start > done ? start - done : 0};
        return token->word.id;
    }
    *between = (llm_span){text.at + search->done, text.size - search->done};
    return LLM_NO_TOKEN;
}
