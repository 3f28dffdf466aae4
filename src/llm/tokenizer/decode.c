/* From ids to text. A token may end within a character, and a model may write bytes that are no
 * character at all. Each longest start of one that is not completed becomes U+FFFD. */
#include "llm/tokenizer/tokenizer.h"

#include <utf8proc.h>

/* Of the character that starts here, or 0. */
static size_t character_size(const char *bytes, size_t size) {
    return (size_t)llm_most(
        utf8proc_iterate((const uint8_t *)bytes, (utf8proc_ssize_t)size, &(int32_t){0}), 0);
}

sb_status llm_check_utf8(llm_span text) {
    for (size_t at = 0, size; at < text.size; at += size)
        if (!(size = character_size(text.at + at, text.size - at)))
            return IO_INVALID("the text is not UTF-8 at byte %zu", at);
    return SB_OK;
}

/* Whether a longer character starts with these bytes: then the least or the greatest ending fits.
 */
static bool can_go_on(const char *bytes, size_t size) {
    char least[] = "\x80\x80\x80\x80", greatest[] = "\xbf\xbf\xbf\xbf";
    return size < 4 && (character_size(memcpy(least, bytes, size), 4) > size ||
                        character_size(memcpy(greatest, bytes, size), 4) > size);
}

static sb_status mend(llm_decoder *decoder, bool is_last) {
    static const char replacement[] = "\xef\xbf\xbd";
    llm_bytes *text = &decoder->text;
    while (decoder->whole < text->count) {
        IO_TRY(LLM_ROOM(text, sizeof replacement));
        char *next = text->at + decoder->whole;
        const size_t left = text->count - decoder->whole, size = character_size(next, left);
        decoder->whole += size;
        if (size)
            continue;
        if (!is_last && can_go_on(next, left))
            break;
        size_t bad = 1;
        while (bad < left && can_go_on(next, bad + 1))
            bad++;
        memmove(next + 3, next + bad, left - bad + 1);
        memcpy(next, replacement, sizeof replacement - 1);
        text->count += 3 - bad;
    }
    return SB_OK;
}

sb_status llm_decode(const sb_tokenizer *tokenizer, llm_decoder *decoder, int32_t id) {
    const llm_vocabulary *vocabulary = &tokenizer->vocabulary;
    if (id < 0 || (size_t)id >= vocabulary->spellings.count)
        return SB_OK;
    const llm_spelling spelling = vocabulary->spellings.at[id];
    IO_TRY(llm_append(&decoder->text, vocabulary->bytes.at + spelling.offset, spelling.size));
    return mend(decoder, false);
}

sb_status llm_end_decoding(llm_decoder *decoder) {
    IO_TRY(llm_append(&decoder->text, "", 0));
    return mend(decoder, true);
}

sb_status sb_detokenize(const sb_tokenizer *tokenizer, const int32_t *ids, int64_t count,
                        char **text, size_t *bytes) {
    if (!tokenizer || !text || !bytes || count < 0 || (count && !ids))
        return IO_INVALID("sb_detokenize was given NULL, or a negative count");
    llm_decoder decoder = {0};
    sb_status status = SB_OK;
    for (int64_t i = 0; i < count && status == SB_OK; i++)
        status = llm_decode(tokenizer, &decoder, ids[i]);
    if (status == SB_OK)
        status = llm_end_decoding(&decoder);
    if (status != SB_OK)
        free(decoder.text.at);
    *text = status == SB_OK ? decoder.text.at : NULL;
    *bytes = status == SB_OK ? decoder.text.count : 0;
    return status;
}
