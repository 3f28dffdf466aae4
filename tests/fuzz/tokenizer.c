/* An input is a list of a tokenizer.json and a text, or else that file alone. */
#include "fuzz.h"
#include "samebits_llm.h"

static void there_and_back(const sb_tokenizer *tokenizer, const char *text, size_t size) {
    int32_t *ids;
    int64_t count;
    char *back;
    if (sb_tokenize(tokenizer, text, size, size % 2, &ids, &count) != SB_OK)
        return;
    for (int64_t first = 0; first < 2 && first < count; first++) {
        FUZZ_REQUIRE(sb_detokenize(tokenizer, ids + first, count - first, &back, &size) == SB_OK);
        json_t *valid = json_stringn(back, size);
        FUZZ_REQUIRE(valid);
        json_decref(valid);
        free(back);
    }
    free(ids);
}

void fuzz_tokenizer(const char *data, size_t size) {
    json_t *list = json_loadb(data, size, JSON_ALLOW_NUL, NULL);
    char *file = list ? fuzz_spell(json_array_get(list, 0), false, 0, &size) : NULL;
    fuzz_write("tokenizer.json", file ? file : data, size);
    free(file);
    const json_t *text = json_array_get(list, 1);
    sb_tokenizer *tokenizer;
    if (sb_tokenizer_open(&tokenizer, ".") == SB_OK) {
        there_and_back(tokenizer, text ? json_string_value(text) : "", json_string_length(text));
        sb_tokenizer_close(tokenizer);
    }
    json_decref(list);
}
