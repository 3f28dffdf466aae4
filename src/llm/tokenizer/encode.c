/* From text to ids. */
#include "llm/tokenizer/tokenizer.h"

enum { MOST_TEXT_BYTES = 1 << 26 };

typedef struct encoding {
    const sb_tokenizer *tokenizer;
    llm_ids ids;
    llm_merger merger;
    llm_bytes normalized;
} encoding;

static sb_status take_word(void *context, llm_span word) {
    encoding *with = context;
    return llm_merge_word(&with->tokenizer->vocabulary, &with->merger, word, &with->ids);
}

static sb_status encode(encoding *with, llm_span text, bool is_normalized) {
    llm_added_search search = {&with->tokenizer->added[is_normalized], text,
                               .skips_special = with->tokenizer->splits_special_tokens,
                               .is_version_2 = with->tokenizer->is_version_2};
    while (text.size) {
        llm_span between;
        const int32_t id = llm_next_added(&search, &between);
        if (is_normalized) {
            IO_TRY(llm_split(with->tokenizer, between, take_word, with));
        } else {
            IO_TRY(llm_normalize(with->tokenizer, &between, &with->normalized));
            IO_TRY(encode(with, between, true));
        }
        if (id == LLM_NO_TOKEN)
            break;
        IO_TRY(LLM_PUSH(&with->ids, id));
    }
    return SB_OK;
}

static sb_status push_all(llm_ids *to, const llm_ids *from) {
    for (size_t i = 0; i < from->count; i++)
        IO_TRY(LLM_PUSH(to, from->at[i]));
    return SB_OK;
}

static sb_status encode_framed(encoding *with, llm_span text) {
    IO_TRY(push_all(&with->ids, &with->tokenizer->before));
    IO_TRY(encode(with, text, false));
    return push_all(&with->ids, &with->tokenizer->after);
}

sb_status sb_tokenize(const sb_tokenizer *tokenizer, const char *text, size_t bytes, int framed,
                      int32_t **ids, int64_t *count) {
    if (!ids || !count || (bytes && !text))
        return IO_INVALID("sb_tokenize was given NULL");
    *ids = NULL;
    *count = 0;
    if (!tokenizer)
        return IO_INVALID("the model has no tokenizer.json, so it takes only ids");
    if (bytes > MOST_TEXT_BYTES)
        return IO_INVALID("the text has %zu bytes, and the limit is %d", bytes, MOST_TEXT_BYTES);
    const llm_span whole = {text, bytes};
    IO_TRY(llm_check_utf8(whole));
    encoding with = {.tokenizer = tokenizer};
    const sb_status status = framed ? encode_framed(&with, whole) : encode(&with, whole, false);
    free(with.merger.symbols.at);
    free(with.merger.heap.at);
    free(with.normalized.at);
    if (status != SB_OK) {
        free(with.ids.at);
        return status;
    }
    *ids = with.ids.at;
    *count = (int64_t)with.ids.count;
    return SB_OK;
}
