/* Reads tokenizer.json, in version 1.0 or 2.0, and refuses by name what it cannot follow. */
#include "llm/tokenizer/sources.h"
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
        /* Version 2.0 puts the ids in the piece itself. */
        const json_t *piece = json_array_get(pieces, i), *special = io_get(piece, "SpecialToken");
        const json_t *ids = io_get(
            special ? io_get(io_get(stage, "special_tokens"), io_text_at(special, "id")) : piece,
            "ids");
        if (special && !ids)
            return IO_INVALID("the template's token '%.60s' has no ids", io_text_at(special, "id"));
        texts += !ids;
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

/* In version 2.0 the model says that it is byte-level, where 1.0 has a last pre-tokenizer. */
static sb_status read_splitters(sb_tokenizer *tokenizer, const json_t *file) {
    const bool is_byte_level = json_is_true(io_get(io_get(file, "model"), "byte_level"));
    const json_t *first = io_get(file, "piece_normalizer");
    if (first)
        IO_TRY(llm_read_piece_normalizer(tokenizer, first));
    IO_TRY(
        read_stages(tokenizer, io_get(file, "pre_tokenizer"), "pretokenizers", llm_read_splitter));
    if (tokenizer->ends_in_bytes && (is_byte_level || first))
        return LLM_LACKS("a ByteLevel pre_tokenizer beside %s is not supported",
                         first ? "a piece_normalizer" : "byte_level");
    return tokenizer->ends_in_bytes || is_byte_level
               ? SB_OK
               : LLM_LACKS("a tokenizer with neither a ByteLevel pre_tokenizer nor a byte_level "
                           "model is not supported");
}

static sb_status read_file(sb_tokenizer *tokenizer, const json_t *file) {
    const char *version = io_get(file, "version") ? io_text_at(file, "version") : "1.0";
    if (strcmp(version, "1.0") != 0 && strcmp(version, "2.0") != 0)
        return LLM_LACKS("the version '%.20s' is not supported, only 1.0 and 2.0", version);
    tokenizer->is_version_2 = !strcmp(version, "2.0");
    IO_TRY(llm_read_vocabulary(&tokenizer->vocabulary, io_get(file, "model")));
    IO_TRY(read_stages(tokenizer, io_get(file, "normalizer"), "normalizers", llm_read_normalizer));
    IO_TRY(read_splitters(tokenizer, file));
    IO_TRY(
        read_stages(tokenizer, io_get(file, "post_processor"), "processors", read_post_processor));
    return read_stages(tokenizer, io_get(file, "decoder"), "decoders", read_decoder);
}

static sb_status load_optional(const llm_path *folder, const char *name, json_t **object) {
    IO_TRY(llm_load_json_if_present(folder, name, object));
    return *object || (*object = json_object()) ? SB_OK : LLM_NO_MEMORY;
}

static sb_status load_sources(llm_sources *sources) {
    const llm_path *folder = sources->folder;
    IO_TRY(llm_load_json(folder, "tokenizer.json", &sources->tokenizer));
    IO_TRY(load_optional(folder, "tokenizer_config.json", &sources->options));
    IO_TRY(load_optional(folder, "config.json", &sources->model));
    if (io_get(sources->options, "added_tokens_decoder"))
        return SB_OK;
    IO_TRY(load_optional(folder, "special_tokens_map.json", &sources->special_tokens));
    return load_optional(folder, "added_tokens.json", &sources->added_tokens);
}

static sb_status read_all(sb_tokenizer *tokenizer, llm_sources *sources, json_t *batches) {
    const llm_path *folder = sources->folder;
    const llm_tokenizer_class *kind;
    IO_TRY(load_sources(sources));
    IO_TRY(llm_apply_class(sources, &kind));
    IO_TRY(llm_blame(folder, "tokenizer.json", read_file(tokenizer, sources->tokenizer)));
    IO_TRY(llm_gather_added(sources, kind, batches));
    IO_TRY(llm_blame(folder, "tokenizer_config.json",
                     llm_read_switch(sources->options, "split_special_tokens", false,
                                     &tokenizer->splits_special_tokens)));
    return llm_read_added(tokenizer, io_get(io_get(sources->tokenizer, "model"), "vocab"), batches);
}

sb_status llm_open_tokenizer(sb_tokenizer **tokenizer, const llm_path *folder) {
    llm_sources sources = {.folder = folder};
    json_t *batches = json_array();
    sb_tokenizer *made = calloc(1, sizeof *made);
    const sb_status status = made && batches ? read_all(made, &sources, batches) : LLM_NO_MEMORY;
    json_decref(batches);
    json_decref(sources.tokenizer);
    json_decref(sources.options);
    json_decref(sources.special_tokens);
    json_decref(sources.added_tokens);
    json_decref(sources.model);
    if (status == SB_OK)
        *tokenizer = made;
    else
        sb_tokenizer_close(made);
    return status;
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
