/* Unicode's four normal forms. utf8proc does the work, in steps, since its own ordering of
 * combining marks takes quadratic time on a long run of them. */
#include "llm/tokenizer/tokenizer.h"

#include <utf8proc.h>

enum { LONGEST_DECOMPOSITION = 32, CHARACTER_BITS = 21, CLASS_SHIFT = 56 };

/* One form after another is the last one, with the variants folded if any of them does that. */
sb_status llm_read_normalizer(sb_tokenizer *tokenizer, const json_t *stage) {
    static const char *const forms[] = {"NFD", "NFC", "NFKD", "NFKC"};
    for (int form = 0; form < LLM_COUNT(forms); form++) {
        if (strcmp(io_text_at(stage, "type"), forms[form]) != 0)
            continue;
        tokenizer->normalizes = true;
        tokenizer->composes = form & 1;
        tokenizer->folds_variants |= form >> 1;
        return SB_OK;
    }
    return LLM_LACKS("the normalizer '%.60s' is not supported, only NFC, NFD, NFKC and NFKD",
                     io_text_at(stage, "type"));
}

static int class_of(int32_t character) { return utf8proc_get_property(character)->combining_class; }

static int order_keys(const void *first, const void *second) {
    const uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

/* By class, and within a class as they stand. */
static sb_status order_marks(int32_t *marks, size_t count) {
    uint64_t *keys = malloc(count * sizeof *keys);
    if (!keys)
        return LLM_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        keys[i] =
            (uint64_t)class_of(marks[i]) << CLASS_SHIFT | i << CHARACTER_BITS | (uint64_t)marks[i];
    qsort(keys, count, sizeof *keys, order_keys);
    for (size_t i = 0; i < count; i++)
        marks[i] = (int32_t)(keys[i] % (1 << CHARACTER_BITS));
    free(keys);
    return SB_OK;
}

static sb_status decompose(llm_span text, utf8proc_option_t options, llm_ids *characters) {
    for (size_t at = 0; at < text.size;) {
        int32_t character;
        at += (size_t)utf8proc_iterate((const uint8_t *)text.at + at,
                                       (utf8proc_ssize_t)(text.size - at), &character);
        IO_TRY(LLM_ROOM(characters, LONGEST_DECOMPOSITION));
        characters->count += (size_t)utf8proc_decompose_char(
            character, characters->at + characters->count, LONGEST_DECOMPOSITION, options, NULL);
    }
    for (size_t start = 0, end; start < characters->count; start = end + 1) {
        for (end = start; end < characters->count && class_of(characters->at[end]);)
            end++;
        if (end - start > 1)
            IO_TRY(order_marks(characters->at + start, end - start));
    }
    return SB_OK;
}

/* In runs that start at U+11A7, which composes with nothing. After a syllable, utf8proc drops it.
 */
static sb_status compose(llm_ids characters, utf8proc_option_t options, llm_bytes *text) {
    for (size_t start = 0, end; start < characters.count; start = end) {
        for (end = start + 1; end < characters.count && characters.at[end] != 0x11a7;)
            end++;
        int32_t *run = characters.at + start;
        const utf8proc_ssize_t count =
            utf8proc_normalize_utf32(run, (utf8proc_ssize_t)(end - start), options);
        IO_TRY(LLM_ROOM(text, 4 * (size_t)count));
        for (utf8proc_ssize_t i = 0; i < count; i++)
            text->count += (size_t)utf8proc_encode_char(run[i], (uint8_t *)text->at + text->count);
    }
    return SB_OK;
}

sb_status llm_normalize(const sb_tokenizer *tokenizer, llm_span *text, llm_bytes *room) {
    if (!tokenizer->normalizes || !text->size)
        return SB_OK;
    const utf8proc_option_t options =
        UTF8PROC_STABLE | (tokenizer->composes ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
        (tokenizer->folds_variants ? UTF8PROC_COMPAT : 0);
    llm_ids characters = {0};
    sb_status status = decompose(*text, options, &characters);
    room->count = 0;
    if (status == SB_OK)
        status = compose(characters, options, room);
    free(characters.at);
    *text = (llm_span){room->at, room->count};
    return status;
}
