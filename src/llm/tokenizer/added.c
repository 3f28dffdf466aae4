/* Gives the added tokens their ids, and sorts them for the search. */
#include "llm/tokenizer/tokenizer.h"

/* The tokenizers package pays no heed to the id that a file gives an added token. A text that it
 * knows keeps its id, and a new one takes the next after the vocabulary and the tokens so far.
 * `known` has a record for each text: its id, and its latest entry. Once special, it stays so. */
static sb_status number_token(json_t *known, const json_t *vocab, json_t *entry, int32_t *next_id,
                              int32_t *greatest_id) {
    const json_t *content = io_get(entry, "content");
    const char *text = io_text_at(entry, "content");
    if (!json_string_length(content))
        return SB_OK;
    char *key = json_dumps(content, JSON_ENCODE_ANY); /* A key cannot hold a zero byte as it is. */
    if (!key)
        return LLM_NO_MEMORY;
    const json_t *earlier = io_get(known, key),
                 *given = earlier                                       ? io_get(earlier, "id")
                          : strlen(text) == json_string_length(content) ? io_get(vocab, text)
                                                                        : NULL;
    const int32_t id = given ? (int32_t)json_integer_value(given) : (*next_id)++;
    const bool is_special =
        json_is_true(io_get(entry, "special")) || json_is_true(io_get(earlier, "special"));
    const int failed = json_object_set_new(
        known, key, json_pack("{s:i, s:b, s:O}", "id", id, "special", is_special, "entry", entry));
    free(key);
    *greatest_id = (int32_t)llm_most(*greatest_id, id);
    return failed ? LLM_NO_MEMORY : SB_OK;
}

static sb_status number_tokens(json_t *known, const json_t *vocab, const json_t *batches) {
    int32_t greatest_id = LLM_NO_TOKEN;
    for (size_t i = 0; i < json_array_size(batches); i++) {
        const json_t *batch = json_array_get(batches, i);
        int32_t next_id = (int32_t)llm_most(greatest_id + 1, (int64_t)json_object_size(vocab));
        for (size_t j = 0; j < json_array_size(batch); j++)
            IO_TRY(number_token(known, vocab, json_array_get(batch, j), &next_id, &greatest_id));
    }
    return SB_OK;
}

/* An added token decodes to its own text. But the vocabulary may have the same text in the
 * byte-level alphabet, where it stands for other bytes. If the merges make that token from those
 * bytes, ordinary text needs it to keep them. */
static sb_status spell_added(llm_vocabulary *vocabulary, int32_t id, llm_span text) {
    llm_merger merger = {0};
    llm_ids ids = {0};
    sb_status status = SB_OK;
    if ((size_t)id < vocabulary->spellings.count) {
        const llm_spelling spelling = vocabulary->spellings.at[id];
        status =
            llm_merge_word(vocabulary, &merger,
                           (llm_span){vocabulary->bytes.at + spelling.offset, spelling.size}, &ids);
    }
    const bool is_merged = ids.count == 1 && *ids.at == id;
    free(merger.symbols.at);
    free(merger.heap.at);
    free(ids.at);
    return status != SB_OK || is_merged ? status : llm_spell(vocabulary, id, text);
}

static sb_status read_token(sb_tokenizer *tokenizer, const json_t *record, llm_bytes *room) {
    const json_t *entry = io_get(record, "entry"), *normalized = io_get(entry, "normalized");
    llm_span text = {io_text_at(entry, "content"), json_string_length(io_get(entry, "content"))};
    llm_added token = {.is_special = json_is_true(io_get(record, "special")),
                       .single_word = json_is_true(io_get(entry, "single_word")),
                       .strips_left = json_is_true(io_get(entry, "lstrip")),
                       .strips_right = json_is_true(io_get(entry, "rstrip"))};
    const bool is_normalized =
        normalized ? json_is_true(normalized) : !json_is_true(io_get(entry, "special"));
    IO_TRY(llm_read_id(io_get(record, "id"), &token.word.id));
    IO_TRY(token.is_special ? llm_spell(&tokenizer->vocabulary, token.word.id, (llm_span){"", 0})
                            : spell_added(&tokenizer->vocabulary, token.word.id, text));
    if (is_normalized)
        IO_TRY(llm_normalize(tokenizer, &text, room));
    llm_added_set *set = &tokenizer->added[is_normalized];
    IO_TRY(LLM_ROOM(&set->tokens, 1));
    char *copy = malloc(text.size + 1);
    if (!copy)
        return LLM_NO_MEMORY;
    token.word.text = (llm_span){memcpy(copy, text.at, text.size), text.size};
    set->tokens.at[set->tokens.count++] = token;
    set->starts[(uint8_t)*text.at] = true;
    return SB_OK;
}

sb_status llm_read_added(sb_tokenizer *tokenizer, const json_t *vocab, const json_t *batches) {
    json_t *known = json_object(), *record;
    const char *key;
    llm_bytes room = {0};
    sb_status status = number_tokens(known, vocab, batches);
    json_object_foreach (known, key, record)
        if (status == SB_OK)
            status = read_token(tokenizer, record, &room);
    json_decref(known);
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

void llm_free_added(llm_added_set *set) {
    for (size_t i = 0; i < set->tokens.count; i++)
        free((void *)set->tokens.at[i].word.text.at);
    free(set->tokens.at);
    free(set->sizes.at);
}
