/* transformers' tokenizer classes. python/samebits/_special_tokens.py has their default tokens too,
 * for chat templates. */
#include "llm/tokenizer/sources.h"

#define END "<|endoftext|>"
#define QWEN_PATTERN(letter, letters)                                                              \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?" letter "+|\\p{N}| ?[^\\s" letters        \
    "\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

static const char as_saved[] = "TokenizersBackend";

/* A LlamaTokenizer is for SentencePiece, so transformers passes over it for a byte-level file. */
static const llm_tokenizer_class classes[] = {
    {.name = as_saved},
    {.name = "PreTrainedTokenizer"},
    {.name = "PythonBackend"},
    {.name = "BloomTokenizer"},
    {.name = "LlamaTokenizer"},
    {"GPT2Tokenizer", .rebuilds = true, .bos_token = END, .eos_token = END, .unk_token = END},
    {"CodeGenTokenizer", .rebuilds = true, .bos_token = END, .eos_token = END, .unk_token = END},
    {"GPTNeoXTokenizer", .rebuilds = true, .uses_nfc = true, .drops_post_processor = true,
     .bos_token = END, .eos_token = END, .unk_token = END, .pad_token = "<|padding|>"},
    {"Qwen2Tokenizer", .rebuilds = true, .uses_nfc = true, .resets_special_tokens = true,
     .pattern = QWEN_PATTERN("\\p{L}", "\\p{L}"), .eos_token = END, .unk_token = END,
     .pad_token = END},
    {"Qwen3_5Tokenizer", .rebuilds = true, .uses_nfc = true,
     .pattern = QWEN_PATTERN("[\\p{L}\\p{M}]", "\\p{L}\\p{M}"), .eos_token = END, .unk_token = END,
     .pad_token = END},
};

/* Many qwen2 folders name a wrong class, so transformers heeds theirs only beside an auto_map.
 * NULL means that the class is the default of a family that we do not know. */
static const char *class_name(const llm_sources *sources) {
    const char *type = io_text_at(sources->model, "model_type"),
               *own = io_text_at(sources->options, "tokenizer_class"),
               *named = *own ? own : io_text_at(sources->model, "tokenizer_class");
    const json_t *code = io_get(sources->options, "auto_map");
    const bool has_code = json_is_array(code) || io_get(code, "AutoTokenizer");
    if (*named && (has_code || strcmp(type, "qwen2") != 0))
        return named;
    if (!strcmp(type, "qwen2") || !strcmp(type, "qwen3"))
        return "Qwen2Tokenizer";
    if (!strcmp(type, "gpt2"))
        return "GPT2Tokenizer";
    return !*type || !strcmp(type, "llama") ? as_saved : NULL;
}

static sb_status find_class(const llm_sources *sources, const llm_tokenizer_class **found) {
    const char *name = class_name(sources);
    if (!name)
        return LLM_LACKS("the tokenizer class of the model_type '%.60s' is not known; to use "
                         "tokenizer.json as it stands, set tokenizer_class to %s",
                         io_text_at(sources->model, "model_type"), as_saved);
    const size_t size = strlen(name) - (llm_ends_with(name, "Fast") ? strlen("Fast") : 0);
    for (*found = classes; *found < classes + LLM_COUNT(classes); ++*found)
        if (strlen((*found)->name) == size && !strncmp((*found)->name, name, size))
            return SB_OK;
    return LLM_LACKS("the tokenizer_class '%.60s' is not supported; to use tokenizer.json as it "
                     "stands, set tokenizer_class to %s",
                     name, as_saved);
}

static sb_status refuse_options(const llm_sources *sources) {
    static const char *const lacked[] = {"fast_tokenizer_files", "init_inputs"};
    static const char forced[] =
        "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output";
    const json_t *options = sources->options;
    const char *type = io_text_at(sources->model, "model_type");
    for (int i = 0; i < LLM_COUNT(lacked); i++)
        if (llm_is_in_use(io_get(options, lacked[i])))
            return LLM_LACKS("%s is not supported", lacked[i]);
    if (llm_is_in_use(io_get(options, "clean_up_tokenization_spaces")) &&
        llm_is_in_use(io_get(options, forced)))
        return LLM_LACKS("%s is not supported", forced);
    /* It has an effect only on Mistral's families, and on a config that names no family. */
    const bool may_be_mistral = strstr(type, "stral") || strstr(type, "xtral") ||
                                (!*type && json_object_size(sources->model));
    if (may_be_mistral && llm_is_in_use(io_get(options, "fix_mistral_regex")))
        return LLM_LACKS("fix_mistral_regex is not supported");
    return SB_OK;
}

static sb_status rebuild(const llm_sources *sources, const llm_tokenizer_class *kind) {
    bool adds_space;
    IO_TRY(llm_read_switch(sources->options, "add_prefix_space", false, &adds_space));
    json_t *file = sources->tokenizer, *model = io_get(file, "model");
    json_t *stage = json_pack("{s:s, s:b, s:b}", "type", "ByteLevel", "add_prefix_space",
                              adds_space, "use_regex", !kind->pattern);
    if (kind->pattern)
        stage = json_pack("{s:s, s:[{s:s, s:{s:s}}, o]}", "type", "Sequence", "pretokenizers",
                          "type", "Split", "pattern", "Regex", kind->pattern, stage);
    if (json_object_set_new(file, "pre_tokenizer", stage) ||
        json_object_set_new(file, "normalizer",
                            kind->uses_nfc ? json_pack("{s:s}", "type", "NFC") : json_null()))
        return LLM_NO_MEMORY;
    json_object_del(file, "piece_normalizer");
    json_object_del(file, "decoder");
    if (kind->drops_post_processor)
        json_object_del(file, "post_processor");
    json_object_del(model, "byte_level");
    json_object_del(model, "ignore_merges");
    json_object_del(model, "unk_token");
    return SB_OK;
}

sb_status llm_apply_class(const llm_sources *sources, const llm_tokenizer_class **found) {
    const bool is_models = !*io_text_at(sources->options, "tokenizer_class");
    IO_TRY(llm_blame(sources->folder, is_models ? "config.json" : "tokenizer_config.json",
                     find_class(sources, found)));
    sb_status status = refuse_options(sources);
    if (status == SB_OK && (*found)->rebuilds)
        status = rebuild(sources, *found);
    return llm_blame(sources->folder, "tokenizer_config.json", status);
}
