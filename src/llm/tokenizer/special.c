/* Gathers the added tokens from all of a tokenizer's files, in the order in which transformers adds
 * them. The order matters, since a new token takes the next free id, whichever id its file gives.
 *
 * A token is a text, or an object with `content` and flags. The files have three kinds: numbered
 * tokens, named ones such as eos_token, and a list of extra special ones. */
#include "llm/tokenizer/sources.h"
#include "llm/tokenizer/tokenizer.h"

#define CHECK_MEMORY(failed) IO_TRY((failed) ? LLM_NO_MEMORY : SB_OK)

static const char *const usual_names[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                          "pad_token", "cls_token", "mask_token"};
static const char extra_key[] = "extra_special_tokens",
                  old_extra_key[] = "additional_special_tokens",
                  options_file[] = "tokenizer_config.json";

typedef struct numbered_token {
    int32_t id;
    size_t order;
    json_t *token;
} numbered_token;

typedef struct gathering {
    const llm_sources *sources;
    const llm_tokenizer_class *kind;
    LLM_LIST(numbered_token) numbered;
    json_t *own_named; /* the tokens that have names of the model's own, such as image_token */
    json_t *named;     /* all the named tokens, by name */
    json_t *named_texts, *added_texts, *seen_forms; /* sets, which hold their members as keys */
} gathering;

static const char *text_of(const json_t *token) {
    return json_is_string(token) ? json_string_value(token) : io_text_at(token, "content");
}

static bool is_own_name(const char *key) {
    for (int i = 0; i < LLM_COUNT(usual_names); i++)
        if (!strcmp(key, usual_names[i]))
            return false;
    return llm_ends_with(key, "_token");
}

static sb_status check_token(const json_t *token, const char *key) {
    static const char *const flags[] = {"special", "normalized", "single_word", "lstrip", "rstrip"};
    if (!json_is_string(token) && !json_is_string(io_get(token, "content")))
        return IO_INVALID("%.60s has a token that is neither a text nor an object with content",
                          key);
    for (int i = 0; i < LLM_COUNT(flags); i++)
        IO_TRY(llm_read_switch(token, flags[i], false, &(bool){0}));
    return SB_OK;
}

/* Checks the named and the extra tokens of one file. */
static sb_status check_special_tokens(json_t *file) {
    const char *key, *name;
    json_t *value, *token;
    json_object_foreach (file, key, value) {
        if (json_is_null(value))
            continue;
        if (llm_ends_with(key, "_token") && !is_own_name(key))
            IO_TRY(check_token(value, key));
        if (strcmp(key, extra_key) != 0 && strcmp(key, old_extra_key) != 0)
            continue;
        if (!json_is_array(value) && !json_is_object(value))
            return IO_INVALID("%s must be a list of tokens", key);
        for (size_t i = 0; i < json_array_size(value); i++)
            IO_TRY(check_token(json_array_get(value, i), key));
        json_object_foreach (value, name, token)
            IO_TRY(check_token(token, key));
    }
    return SB_OK;
}

/* Given as an object, the extra tokens are named ones. */
static sb_status take_named_extras(gathering *with) {
    json_t *options = with->sources->options, *extras = io_get(options, extra_key);
    if (!json_is_object(extras))
        return SB_OK;
    CHECK_MEMORY(json_object_update(with->own_named, extras));
    json_object_del(options, extra_key);
    return SB_OK;
}

static sb_status read_options(gathering *with) {
    json_t *options = with->sources->options, *value,
           *old_extras = json_object_get(options, old_extra_key),
           *saved = io_get(options, "model_specific_special_tokens");
    const char *key;
    IO_TRY(check_special_tokens(options));
    if (old_extras && !llm_is_in_use(io_get(options, extra_key))) {
        CHECK_MEMORY(json_object_set(options, extra_key, old_extras));
        json_object_del(options, old_extra_key);
    }
    void *next;
    json_object_foreach_safe(options, next, key, value) {
        if (!is_own_name(key) || !json_is_string(value))
            continue;
        CHECK_MEMORY(json_object_set(with->own_named, key, value));
        json_object_del(options, key);
    }
    IO_TRY(take_named_extras(with));
    if (!json_object_size(with->own_named) && json_is_object(saved))
        CHECK_MEMORY(json_object_update(with->own_named, saved));
    return SB_OK;
}

/* special_tokens_map.json overrides the options, but adds to their extra tokens. */
static sb_status merge_special_tokens_map(gathering *with) {
    json_t *options = with->sources->options, *value;
    const char *key;
    IO_TRY(check_special_tokens(with->sources->special_tokens));
    json_object_foreach (with->sources->special_tokens, key, value) {
        const bool is_extra = !strcmp(key, extra_key);
        json_t *earlier = is_extra && json_is_array(value) ? io_get(options, key) : NULL;
        if (json_is_object(value) && !is_extra)
            CHECK_MEMORY(json_object_set(value, "special", json_true()));
        for (size_t i = 0; i < json_array_size(value); i++)
            if (json_is_object(json_array_get(value, i)))
                CHECK_MEMORY(json_object_set(json_array_get(value, i), "special", json_true()));
        CHECK_MEMORY(earlier ? json_array_extend(earlier, value)
                             : json_object_set(options, key, value));
    }
    return take_named_extras(with);
}

static sb_status add_numbered(gathering *with, const json_t *id, json_t *token) {
    numbered_token entry = {.order = with->numbered.count, .token = token};
    IO_TRY(llm_read_id(id, &entry.id));
    return LLM_PUSH(&with->numbered, entry);
}

static sb_status read_added_tokens_decoder(gathering *with, json_t *tokens) {
    const char *key;
    json_t *token;
    if (!json_is_object(tokens))
        return IO_INVALID("added_tokens_decoder must be an object");
    json_object_foreach (tokens, key, token) {
        IO_TRY(check_token(token, "added_tokens_decoder"));
        json_t *id = json_loads(key, JSON_DECODE_ANY, NULL);
        const sb_status status = add_numbered(with, id, token);
        json_decref(id);
        IO_TRY(status);
    }
    return SB_OK;
}

/* transformers has not yet unwrapped a token that was saved with its __type, so it misses that. */
static sb_status note_special(json_t *special_texts, const json_t *token) {
    if (!io_get(token, "__type"))
        CHECK_MEMORY(json_object_set(special_texts, text_of(token), json_true()));
    return SB_OK;
}

/* added_tokens.json has only an id for each text. The token is special if the options say so. */
static sb_status read_added_tokens_file(gathering *with, json_t *special_texts) {
    const json_t *options = with->sources->options, *extras = io_get(options, extra_key);
    const char *text;
    json_t *id;
    for (int i = 0; i < LLM_COUNT(usual_names); i++)
        IO_TRY(note_special(special_texts, io_get(options, usual_names[i])));
    for (size_t i = 0; i < json_array_size(extras); i++)
        IO_TRY(note_special(special_texts, json_array_get(extras, i)));
    json_object_foreach (with->sources->added_tokens, text, id) {
        const bool is_special = io_get(special_texts, text);
        json_t *token = json_pack("{s:s, s:O, s:b, s:b}", "content", text, "id", id, "special",
                                  is_special, "normalized", !is_special);
        /* The token takes its id's place in the file's object, which then owns it. */
        CHECK_MEMORY(json_object_set_new(with->sources->added_tokens, text, token));
        IO_TRY(add_numbered(with, io_get(token, "id"), token));
    }
    return SB_OK;
}

static sb_status read_tokenizer_file(gathering *with, bool numbers_them) {
    const json_t *tokens = io_get(with->sources->tokenizer, "added_tokens");
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        json_t *token = json_array_get(tokens, i);
        IO_TRY(check_token(token, "added_tokens"));
        if (numbers_them)
            IO_TRY(add_numbered(with, io_get(token, "id"), token));
    }
    return SB_OK;
}

/* Where the options have added_tokens_decoder, the two older files are not read. */
static sb_status read_files(gathering *with) {
    const llm_path *folder = with->sources->folder;
    json_t *decoder = io_get(with->sources->options, "added_tokens_decoder");
    IO_TRY(llm_blame(folder, options_file, read_options(with)));
    if (decoder) {
        IO_TRY(llm_blame(folder, options_file, read_added_tokens_decoder(with, decoder)));
    } else {
        IO_TRY(llm_blame(folder, "special_tokens_map.json", merge_special_tokens_map(with)));
        json_t *special_texts = json_object();
        const sb_status status = read_added_tokens_file(with, special_texts);
        json_decref(special_texts);
        IO_TRY(llm_blame(folder, "added_tokens.json", status));
    }
    return llm_blame(folder, "tokenizer.json", read_tokenizer_file(with, !decoder));
}

static const char *default_token(const gathering *with, const char *name) {
    const llm_tokenizer_class *kind = with->kind;
    if (!strcmp(name, "pad_token") && !kind->rebuilds)
        return json_string_value(io_get(io_get(with->sources->tokenizer, "padding"), name));
    return !strcmp(name, "bos_token")   ? kind->bos_token
           : !strcmp(name, "eos_token") ? kind->eos_token
           : !strcmp(name, "unk_token") ? kind->unk_token
           : !strcmp(name, "pad_token") ? kind->pad_token
                                        : NULL;
}

/* A usual name takes the flags of the numbered token that has its text, if there is one. */
static json_t *with_saved_flags(const gathering *with, json_t *token) {
    for (size_t i = with->numbered.count; i--;)
        if (!strcmp(text_of(with->numbered.at[i].token), text_of(token)))
            return with->numbered.at[i].token;
    return token;
}

/* A name that the options set to null has no token, not the class's default. */
static sb_status collect_named(gathering *with) {
    json_t *options = with->sources->options, *token;
    const char *name;
    for (int i = 0; i < LLM_COUNT(usual_names); i++) {
        const char *otherwise = default_token(with, name = usual_names[i]);
        if ((token = io_get(options, name)))
            CHECK_MEMORY(json_object_set(with->named, name, with_saved_flags(with, token)));
        else if (otherwise && !json_object_get(options, name))
            CHECK_MEMORY(json_object_set_new(with->named, name, json_string(otherwise)));
    }
    json_object_foreach (options, name, token)
        if (is_own_name(name) && *text_of(token))
            CHECK_MEMORY(json_object_set(with->named, name, token));
    CHECK_MEMORY(json_object_update(with->named, with->own_named));
    json_object_foreach (with->named, name, token)
        CHECK_MEMORY(json_object_set(with->named_texts, text_of(token), json_true()));
    return SB_OK;
}

static json_t *plain_special_token(const json_t *token) {
    return json_pack("{s:s, s:b}", "content", text_of(token), "special", true);
}

/* A bare text is special, and so is any token that has a name. */
static sb_status append_token(const gathering *with, json_t *batch, json_t *token) {
    json_t *copy = json_is_string(token) ? plain_special_token(token) : json_copy(token);
    CHECK_MEMORY(json_array_append_new(batch, copy));
    if (io_get(with->named_texts, text_of(token)))
        CHECK_MEMORY(json_object_set(copy, "special", json_true()));
    return SB_OK;
}

static int order_numbered(const void *first, const void *second) {
    const numbered_token *a = first, *b = second;
    return a->id != b->id ? a->id - b->id : (a->order > b->order) - (a->order < b->order);
}

/* They go in order of their ids. Of two with one id, the one that was read later counts. */
static sb_status append_numbered(gathering *with, json_t *batch) {
    const size_t count = with->numbered.count;
    numbered_token *tokens = with->numbered.at;
    if (count)
        qsort(tokens, count, sizeof *tokens, order_numbered);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && tokens[i + 1].id == tokens[i].id)
            continue;
        IO_TRY(append_token(with, batch, tokens[i].token));
        CHECK_MEMORY(json_object_set(with->added_texts, text_of(tokens[i].token), json_true()));
    }
    return SB_OK;
}

/* A named or extra token is added unless the tokenizer has its text, or its equal came before. */
static sb_status append_special(const gathering *with, json_t *token, json_t *batch,
                                json_t *resets) {
    char *form = json_dumps(token, JSON_ENCODE_ANY | JSON_SORT_KEYS);
    const bool is_repeated = form && io_get(with->seen_forms, form);
    const int failed = json_object_set(with->seen_forms, form, json_true());
    free(form);
    CHECK_MEMORY(failed);
    if (!is_repeated && !io_get(with->added_texts, text_of(token)))
        IO_TRY(append_token(with, batch, token));
    if (with->kind->resets_special_tokens)
        CHECK_MEMORY(json_array_append_new(resets, plain_special_token(token)));
    return SB_OK;
}

static sb_status gather(gathering *with, json_t *batches) {
    json_t *options = with->sources->options, *token,
           *saved = io_get(with->sources->tokenizer, "added_tokens");
    const char *name;
    IO_TRY(read_files(with));
    IO_TRY(collect_named(with));
    if (saved && !with->kind->rebuilds) {
        CHECK_MEMORY(json_array_append(batches, saved));
        for (size_t i = 0; i < json_array_size(saved); i++)
            CHECK_MEMORY(
                json_object_set(with->added_texts, text_of(json_array_get(saved, i)), json_true()));
    }
    json_t *batch = json_array();
    CHECK_MEMORY(json_array_append_new(batches, batch));
    json_t *resets = json_array();
    CHECK_MEMORY(json_array_append_new(batches, resets));
    IO_TRY(append_numbered(with, batch));
    json_object_foreach (with->named, name, token)
        IO_TRY(append_special(with, token, batch, resets));
    const json_t *extras =
        io_get(options, json_object_get(options, extra_key) ? extra_key : old_extra_key);
    for (size_t i = 0; i < json_array_size(extras); i++)
        IO_TRY(append_special(with, json_array_get(extras, i), batch, resets));
    return SB_OK;
}

sb_status llm_gather_added(const llm_sources *sources, const llm_tokenizer_class *kind,
                           json_t *batches) {
    gathering with = {sources,
                      kind,
                      .own_named = json_object(),
                      .named = json_object(),
                      .named_texts = json_object(),
                      .added_texts = json_object(),
                      .seen_forms = json_object()};
    const sb_status status = gather(&with, batches);
    free(with.numbered.at);
    json_decref(with.own_named);
    json_decref(with.named);
    json_decref(with.named_texts);
    json_decref(with.added_texts);
    json_decref(with.seen_forms);
    return status;
}
