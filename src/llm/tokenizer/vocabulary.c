/* Reads the BPE model: its tokens as bytes, and its merges as ids. */
#include "llm/tokenizer/tokenizer.h"

#include <utf8proc.h>

/* The byte-level alphabet writes printable Latin-1 as itself, and the other bytes, in order, from
 * U+0100 on. Gives -1 for a character that is not in it. */
static int byte_of(int32_t character) {
    if (character < 256)
        return character > ' ' && (character < 127 || character > 160) && character != 173
                   ? character
                   : -1;
    const int32_t n = character - 256;
    return n <= ' ' ? n : n < 67 ? n - 33 + 127 : n == 67 ? 173 : -1;
}

/* Appends the token's bytes, if it is all in the alphabet. `to` has room. */
static bool read_alphabet(const char *token, size_t size, llm_bytes *to) {
    size_t end = to->count;
    for (size_t at = 0; at < size;) {
        int32_t character;
        at += (size_t)utf8proc_iterate((const uint8_t *)token + at, (utf8proc_ssize_t)(size - at),
                                       &character);
        if (byte_of(character) < 0)
            return false;
        to->at[end++] = (char)byte_of(character);
    }
    to->count = end;
    return true;
}

sb_status llm_read_id(const json_t *value, int32_t *id) {
    const json_int_t number = json_integer_value(value);
    if (!json_is_integer(value) || number < 0 || number >= LLM_MOST_TOKENS)
        return IO_INVALID("a token's id is not an integer below %d", LLM_MOST_TOKENS);
    *id = (int32_t)number;
    return SB_OK;
}

sb_status llm_spell(llm_vocabulary *vocabulary, int32_t id, llm_span bytes) {
    while (vocabulary->spellings.count <= (size_t)id)
        IO_TRY(LLM_PUSH(&vocabulary->spellings, (llm_spelling){0}));
    vocabulary->spellings.at[id] =
        (llm_spelling){(uint32_t)vocabulary->bytes.count, (uint32_t)bytes.size};
    return llm_append(&vocabulary->bytes, bytes.at, bytes.size);
}

int llm_order_words(const void *first, const void *second) {
    return llm_compare_spans(((const llm_word *)first)->text, ((const llm_word *)second)->text);
}

static sb_status read_tokens(llm_vocabulary *vocabulary, json_t *tokens, bool keeps_words) {
    llm_bytes *plain = &vocabulary->word_bytes;
    const char *token;
    json_t *value;
    size_t total = 0;
    json_object_foreach (tokens, token, value)
        total += strlen(token);
    IO_TRY(LLM_ROOM(plain, total)); /* so that the words never move */
    json_object_foreach (tokens, token, value) {
        int32_t id;
        IO_TRY(llm_read_id(value, &id));
        const size_t start = plain->count;
        if (!read_alphabet(token, strlen(token), plain)) {
            IO_TRY(llm_spell(vocabulary, id, (llm_span){token, strlen(token)}));
            continue;
        }
        IO_TRY(llm_spell(vocabulary, id, (llm_span){plain->at + start, plain->count - start}));
        if (plain->count == start + 1)
            vocabulary->of_byte[(uint8_t)plain->at[start]] = id;
        if (keeps_words)
            IO_TRY(LLM_PUSH(&vocabulary->words,
                            (llm_word){{plain->at + start, plain->count - start}, id}));
        else
            plain->count = start;
    }
    if (vocabulary->words.count)
        qsort(vocabulary->words.at, vocabulary->words.count, sizeof(llm_word), llm_order_words);
    return SB_OK;
}

/* A merge is "left right", or ["left", "right"]. `joined` is room to work in. */
static sb_status read_merge(const json_t *tokens, const json_t *entry, llm_bytes *joined,
                            llm_merge *merge) {
    const char *left = json_string_value(json_is_array(entry) ? json_array_get(entry, 0) : entry);
    const char *space = left && !json_is_array(entry) ? strchr(left, ' ') : NULL;
    const char *right = space ? space + 1 : json_string_value(json_array_get(entry, 1));
    if (!left || !right)
        return IO_INVALID("merge %d is not two tokens", merge->rank);
    joined->count = 0;
    IO_TRY(llm_append(joined, left, space ? (size_t)(space - left) : strlen(left)));
    const json_t *first = json_object_get(tokens, joined->at),
                 *second = json_object_get(tokens, right);
    IO_TRY(llm_append(joined, right, strlen(right)));
    const json_t *both = json_object_get(tokens, joined->at);
    if (!first || !second || !both)
        return IO_INVALID("merge %d, for '%.60s', names a token that the vocabulary lacks",
                          merge->rank, joined->at);
    merge->left = (int32_t)json_integer_value(first);
    merge->right = (int32_t)json_integer_value(second);
    merge->result = (int32_t)json_integer_value(both);
    return SB_OK;
}

/* Of two merges of one pair, the later counts, so it comes first. */
static int order_merges(const void *first, const void *second) {
    const llm_merge *a = first, *b = second;
    return a->left != b->left     ? a->left - b->left
           : a->right != b->right ? a->right - b->right
                                  : b->rank - a->rank;
}

static sb_status read_merges(llm_vocabulary *vocabulary, const json_t *tokens, const json_t *list) {
    const size_t count = json_array_size(list), ids = vocabulary->spellings.count;
    llm_merge *merges = vocabulary->merges.at = calloc(count + 1, sizeof *merges);
    if (!merges || !(vocabulary->first_merge = calloc(ids + 1, sizeof(uint32_t))))
        return LLM_NO_MEMORY;
    llm_bytes joined = {0};
    sb_status status = SB_OK;
    for (size_t i = 0; i < count && status == SB_OK; i++) {
        merges[i].rank = (int32_t)i;
        status = read_merge(tokens, json_array_get(list, i), &joined, &merges[i]);
    }
    free(joined.at);
    IO_TRY(status);
    qsort(merges, count, sizeof *merges, order_merges);
    for (size_t i = 0; i < count; i++) {
        const llm_merge *last =
            vocabulary->merges.count ? &merges[vocabulary->merges.count - 1] : NULL;
        if (last && last->left == merges[i].left && last->right == merges[i].right)
            continue;
        vocabulary->first_merge[merges[i].left + 1]++;
        merges[vocabulary->merges.count++] = merges[i];
    }
    for (size_t id = 0; id < ids; id++)
        vocabulary->first_merge[id + 1] += vocabulary->first_merge[id];
    return SB_OK;
}

sb_status llm_read_vocabulary(llm_vocabulary *vocabulary, const json_t *model) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    json_t *tokens = io_get(model, "vocab");
    if (io_get(model, "type") && strcmp(io_text_at(model, "type"), "BPE") != 0)
        return LLM_LACKS("the model '%.60s' is not supported, only byte-level BPE",
                         io_text_at(model, "type"));
    if (!json_is_object(tokens) || !json_is_array(io_get(model, "merges")))
        return IO_INVALID("its model has no vocab and merges");
    if (json_is_true(io_get(model, "byte_fallback")))
        return LLM_LACKS(
            "byte_fallback, as in SentencePiece, is not supported, only byte-level BPE");
    if (json_number_value(io_get(model, "dropout")) != 0)
        return LLM_LACKS("BPE dropout is not supported");
    for (int i = 0; i < LLM_COUNT(affixes); i++)
        if (*io_text_at(model, affixes[i]))
            return LLM_LACKS("%s is not supported", affixes[i]);
    memset(vocabulary->of_byte, LLM_NO_TOKEN, sizeof vocabulary->of_byte);
    IO_TRY(read_tokens(vocabulary, tokens, json_is_true(io_get(model, "ignore_merges"))));
    const json_t *unknown =
        io_get(model, "unk_token") ? io_get(tokens, io_text_at(model, "unk_token")) : NULL;
    vocabulary->unknown = unknown ? (int32_t)json_integer_value(unknown) : LLM_NO_TOKEN;
    vocabulary->fuses_unknown = json_is_true(io_get(model, "fuse_unk"));
    return read_merges(vocabulary, tokens, io_get(model, "merges"));
}

void llm_free_vocabulary(llm_vocabulary *vocabulary) {
    free(vocabulary->bytes.at);
    free(vocabulary->spellings.at);
    free(vocabulary->merges.at);
    free(vocabulary->first_merge);
    free(vocabulary->words.at);
    free(vocabulary->word_bytes.at);
}
