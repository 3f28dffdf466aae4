/* Reads tokenizer.json, and refuses by name what it cannot follow. */
#include "llm/tokenizer/tokenizer.h"

typedef sb_status stage_reader(sb_tokenizer *tokenizer, const json_t *stage);

/* A stage is null, one of its kind, or a Sequence of them under `key`. */
static sb_status read_stages(sb_tokenizer *tokenizer, const json_t *stage, const char *key,
                             stage_reader *read_one) {
    if (strcmp(io_text_at(stage, "type"), "Sequence") != 0)
        return stage ? read_one(tokenizer, stage) : SB_OK;
    for (size_t i = 0; i < json_array_size(io_get(stage, key)); i++)
        IO_TRY(read_stages(tokenizer, json_array_get(io_get(stage, key), i), key, read_one));
    return SB_OK;
}

static sb_status push_ids(llm_ids *to, const json_t *ids) {
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int32_t id;
        IO_TRY(llm_read_id(json_array_get(ids, i), &id));
        IO_TRY(LLM_PUSH(to, id));
    }
    return SB_OK;
}

/* ByteLevel, as a post-processor, changes only offsets. */
static sb_status read_post_processor(sb_tokenizer *tokenizer, const json_t *stage) {
    const char *type = io_text_at(stage, "type");
    if (!strcmp(type, "ByteLevel"))
        return SB_OK;
    if (strcmp(type, "TemplateProcessing") != 0)
        return LLM_LACKS(
            "the post_processor '%.60s' is not supported, only ByteLevel and TemplateProcessing",
            type);
    const json_t *pieces = io_get(stage, "single");
    int texts = 0;
    if (tokenizer->before.count || tokenizer->after.count)
        return LLM_LACKS("a second TemplateProcessing is not supported");
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *special = io_get(json_array_get(pieces, i), "SpecialToken");
        const json_t *ids =
            io_get(io_get(io_get(stage, "special_tokens"), io_text_at(special, "id")), "ids");
        if (special && !ids)
            return IO_INVALID("the template's token '%.60s' has no ids", io_text_at(special, "id"));
        texts += !special;
        IO_TRY(push_ids(texts ? &tokenizer->after : &tokenizer->before, ids));
    }
    return texts == 1
               ? SB_OK
               : LLM_LACKS("a template that holds the text %d times is not supported", texts);
}

static sb_status read_decoder(sb_tokenizer *tokenizer, const json_t *stage) {
    (void)tokenizer;
    return strcmp(io_text_at(stage, "type"), "ByteLevel") != 0
               ? LLM_LACKS("the decoder '%.60s' is not supported, only ByteLevel",
                           io_text_at(stage, "type"))
               : SB_OK;
}

static sb_status read_all(sb_tokenizer *tokenizer, const json_t *file) {
    IO_TRY(llm_read_vocabulary(&tokenizer->vocabulary, io_get(file, "model")));
    IO_TRY(read_stages(tokenizer, io_get(file, "normalizer"), "normalizers", llm_read_normalizer));
    IO_TRY(
        read_stages(tokenizer, io_get(file, "pre_tokenizer"), "pretokenizers", llm_read_splitter));
    if (!tokenizer->ends_in_bytes)
        return LLM_LACKS("a pre_tokenizer without ByteLevel is not supported");
    IO_TRY(
        read_stages(tokenizer, io_get(file, "post_processor"), "processors", read_post_processor));
    IO_TRY(read_stages(tokenizer, io_get(file, "decoder"), "decoders", read_decoder));
    return llm_read_added(tokenizer, io_get(file, "added_tokens"));
}

sb_status llm_open_tokenizer(sb_tokenizer **tokenizer, const llm_path *folder) {
    json_t *file;
    IO_TRY(llm_load_json(folder, "tokenizer.json", &file));
    sb_tokenizer *made = calloc(1, sizeof *made);
    const sb_status status = made ? read_all(made, file) : LLM_NO_MEMORY;
    json_decref(file);
    if (status == SB_OK)
        *tokenizer = made;
    else
        sb_tokenizer_close(made);
    return llm_blame(folder, "tokenizer.json", status);
}

sb_status sb_tokenizer_open(sb_tokenizer **tokenizer, const char *model) {
    llm_path folder;
    if (!tokenizer)
        return IO_INVALID("sb_tokenizer_open was given NULL for its result");
    *tokenizer = NULL;
    IO_TRY(llm_find_folder(model, &folder));
    return llm_open_tokenizer(tokenizer, &folder);
}

void sb_tokenizer_close(sb_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    llm_free_vocabulary(&tokenizer->vocabulary);
    llm_free_added(&tokenizer->added[0]);
    llm_free_added(&tokenizer->added[1]);
    for (int i = 0; i < tokenizer->splitter_count; i++)
        pcre2_code_free(tokenizer->splitters[i].pattern);
    free(tokenizer->before.at);
    free(tokenizer->after.at);
    free(tokenizer);
}
