#include "llm/model/config.h"

#include <inttypes.h>
#include <strings.h>

enum { LLAMA, QWEN2, QWEN3, GPT2, MOST_SIZE = 1 << 24 };

static const struct {
    const char *type, *class_name, *bare_name;
    int64_t context;
} families[] = {{"llama", "LlamaForCausalLM", "LlamaModel", 2048},
                {"qwen2", "Qwen2ForCausalLM", "Qwen2Model", 32768},
                {"qwen3", "Qwen3ForCausalLM", "Qwen3Model", 32768},
                {"gpt2", "GPT2LMHeadModel", "GPT2Model", 1024}};

/* `otherwise` is 0 for a key that is needed. */
static sb_status read_size(const json_t *file, const char *key, int64_t otherwise, int64_t most,
                           int64_t *size) {
    const json_t *value = io_get(file, key);
    const double number = value ? json_number_value(value) : (double)otherwise;
    if (!(number >= 1 && number <= (double)most) || number != (double)(int64_t)number)
        return IO_INVALID("%s must be a whole number from 1 to %" PRId64, key, most);
    *size = (int64_t)number;
    return SB_OK;
}

static sb_status read_positive(const json_t *file, const char *key, double otherwise,
                               double *number) {
    *number = io_get(file, key) ? json_number_value(io_get(file, key)) : otherwise;
    return *number >= 1e-30 && *number <= 1e30
               ? SB_OK
               : IO_INVALID("%s must be a number from 1e-30 to 1e30", key);
}

/* The class with the language-model head, or the bare model, whose embedding then is the head.
 * A model that was saved under PyTorch's fully_shard may have FSDP before its class's name. */
static sb_status check_architecture(const json_t *file, int family) {
    const char *name = json_string_value(json_array_get(io_get(file, "architectures"), 0));
    if (name && !strncmp(name, "FSDP", strlen("FSDP")))
        name += strlen("FSDP");
    if (!name || !strcasecmp(name, families[family].class_name) ||
        !strcasecmp(name, families[family].bare_name))
        return SB_OK;
    return LLM_LACKS("the architecture %.60s is not supported, only %s", name,
                     families[family].class_name);
}

static sb_status refuse_features(const json_t *file, int family) {
    static const char *const lacked[] = {"configuration_files",
                                         "add_cross_attention",
                                         "is_encoder_decoder",
                                         "pruned_heads",
                                         "rope_interleaved",
                                         "attn_logit_softcapping",
                                         "final_logit_softcapping",
                                         "num_experts",
                                         "num_local_experts",
                                         "dual_chunk_attention_config",
                                         "use_bidirectional_attention",
                                         "per_layer_config",
                                         "kv_sharing_modes",
                                         "attention_chunk_size",
                                         "compression_config",
                                         "quantization"};
    const json_t *quantization = io_get(file, "quantization_config");
    if (quantization)
        return LLM_LACKS(
            "quantization_config (%.40s) is not supported, only weights in f32, f16 or bf16",
            io_text_at(quantization, "quant_method"));
    for (int i = 0; i < LLM_COUNT(lacked); i++)
        if (llm_is_in_use(io_get(file, lacked[i])))
            return LLM_LACKS("%s is not supported", lacked[i]);
    if (json_is_false(io_get(file, "is_causal")))
        return LLM_LACKS("is_causal=false is not supported");
    if ((family == LLAMA || family == GPT2) && llm_is_in_use(io_get(file, "sliding_window")))
        return LLM_LACKS("sliding_window is not supported for %s", families[family].type);
    return check_architecture(file, family);
}

static sb_status read_activation(const json_t *file, const char *key, const char *otherwise,
                                 llm_config *config) {
    static const char *const names[][2] = {{"silu", "silu"},
                                           {"swish", "silu"},
                                           {"gelu", "gelu"},
                                           {"gelu_new", "gelu_tanh"},
                                           {"gelu_pytorch_tanh", "gelu_tanh"},
                                           {"relu", "relu"}};
    const char *name = io_get(file, key) ? io_text_at(file, key) : otherwise;
    for (int i = 0; i < LLM_COUNT(names); i++)
        if (!strcmp(name, names[i][0]))
            config->activation = names[i][1];
    config->uses_gelu_new = !strcmp(name, "gelu_new");
    return config->activation ? SB_OK : LLM_LACKS("the %s '%.60s' is not supported", key, name);
}

/* transformers 5 writes rope_parameters, and earlier versions rope_theta and rope_scaling. */
static sb_status read_rope(const json_t *file, llm_config *config) {
    const json_t *given = llm_is_in_use(io_get(file, "rope_scaling"))
                              ? io_get(file, "rope_scaling")
                              : io_get(file, "rope_parameters");
    const char *type_key = io_get(given, "rope_type") ? "rope_type" : "type",
               *type = io_text_at(given, type_key);
    const json_t *part =
        io_get(io_get(given, "partial_rotary_factor") ? given : file, "partial_rotary_factor");
    llm_rope *rope = &config->rope;
    if (part && json_number_value(part) != 1)
        return LLM_LACKS("partial_rotary_factor is not supported");
    if ((given && !json_is_object(given)) || io_get(given, "full_attention") ||
        io_get(given, "sliding_attention") || io_get(given, "mrope_section"))
        return LLM_LACKS("rope_parameters for each kind of layer or axis are not supported");
    IO_TRY(read_positive(io_get(given, "rope_theta") ? given : file, "rope_theta", 10000,
                         &rope->theta));
    if (!io_get(given, type_key) || !strcmp(type, "default"))
        return SB_OK;
    if (strcmp(type, "linear") != 0 && strcmp(type, "llama3") != 0)
        return LLM_LACKS(
            "the rope_scaling or rope_type '%.60s' is not supported, only linear and llama3", type);
    rope->scaling = !strcmp(type, "linear") ? LLM_ROPE_LINEAR : LLM_ROPE_LLAMA3;
    IO_TRY(read_positive(given, "factor", 0, &rope->factor));
    if (rope->scaling == LLM_ROPE_LINEAR)
        return SB_OK;
    IO_TRY(read_positive(given, "low_freq_factor", 0, &rope->low_factor));
    IO_TRY(read_positive(given, "high_freq_factor", 0, &rope->high_factor));
    /* Unlike the keys above, this one is taken from the top level first. */
    static const char original[] = "original_max_position_embeddings";
    return read_positive(io_get(file, original) ? file : given, original, (double)config->context,
                         &rope->original_context);
}

/* Only Qwen has a window. Without layer_types, the layers from max_window_layers on keep to it. */
static sb_status read_window(const json_t *file, int family, llm_config *config) {
    const json_t *types = io_get(file, "layer_types"), *first = io_get(file, "max_window_layers");
    bool is_used = false;
    if (family == QWEN2 || family == QWEN3)
        IO_TRY(llm_read_switch(file, "use_sliding_window", false, &is_used));
    if (is_used && !json_is_null(json_object_get(file, "sliding_window")))
        IO_TRY(read_size(file, "sliding_window", 4096, MOST_SIZE, &config->window));
    if (config->window && first && !json_is_number(first))
        return IO_INVALID("max_window_layers must be a number");
    for (int64_t layer = 0; layer < config->layers; layer++) {
        const char *type = json_string_value(json_array_get(types, (size_t)layer));
        if (types && !type)
            return IO_INVALID("layer_types must name the type of each layer");
        config->slides[layer] =
            config->window && (type ? !strcmp(type, "sliding_attention")
                                    : (double)layer >= (first ? json_number_value(first) : 28));
        if (type && !config->slides[layer] && strcmp(type, "full_attention") != 0)
            return LLM_LACKS("'%.60s' in layer_types is not supported%s", type,
                             config->window ? "" : " without a sliding_window");
    }
    return SB_OK;
}

static sb_status read_llama(const json_t *file, int family, llm_config *config) {
    IO_TRY(read_size(file, "max_position_embeddings", families[family].context, MOST_SIZE,
                     &config->context));
    IO_TRY(read_size(file, "hidden_size", 0, MOST_SIZE, &config->width));
    IO_TRY(read_size(file, "intermediate_size", 0, MOST_SIZE, &config->hidden));
    IO_TRY(read_size(file, "num_hidden_layers", 0, LLM_MOST_LAYERS, &config->layers));
    IO_TRY(read_size(file, "num_attention_heads", 0, 1 << 12, &config->heads));
    const bool has_qwens_default = family != LLAMA && !json_object_get(file, "num_key_value_heads");
    IO_TRY(read_size(file, "num_key_value_heads",
                     has_qwens_default ? llm_least(32, config->heads) : config->heads,
                     config->heads, &config->kv_heads));
    IO_TRY(read_size(file, "head_dim", family == QWEN3 ? 128 : config->width / config->heads,
                     1 << 12, &config->head_width));
    if (config->heads % config->kv_heads || config->head_width % 2)
        return IO_INVALID(
            "num_key_value_heads must divide num_attention_heads, and head_dim must be even");
    IO_TRY(read_positive(file, "rms_norm_eps", 1e-6, &config->eps));
    IO_TRY(read_activation(file, "hidden_act", "silu", config));
    if (family != QWEN2)
        IO_TRY(llm_read_switch(file, "attention_bias", false, &config->has_output_bias));
    if (family == LLAMA)
        IO_TRY(llm_read_switch(file, "mlp_bias", false, &config->has_mlp_bias));
    config->has_qkv_bias = family == QWEN2 || config->has_output_bias;
    config->normalizes_heads = family == QWEN3;
    config->scales_by_width = true;
    return read_rope(file, config);
}

/* transformers takes Llama's names for GPT-2's sizes too. */
static const char *either(const json_t *file, const char *key, const char *alias) {
    return io_get(file, alias) ? alias : key;
}

static sb_status read_gpt2(const json_t *file, llm_config *config) {
    IO_TRY(read_size(file, either(file, "n_positions", "max_position_embeddings"),
                     families[GPT2].context, MOST_SIZE, &config->context));
    IO_TRY(read_size(file, either(file, "n_embd", "hidden_size"), 768, MOST_SIZE, &config->width));
    IO_TRY(read_size(file, "n_inner", 4 * config->width, MOST_SIZE, &config->hidden));
    IO_TRY(read_size(file, either(file, "n_layer", "num_hidden_layers"), 12, LLM_MOST_LAYERS,
                     &config->layers));
    IO_TRY(read_size(file, either(file, "n_head", "num_attention_heads"), 12, 1 << 12,
                     &config->heads));
    if (config->width % config->heads)
        return IO_INVALID("n_head must divide n_embd");
    config->kv_heads = config->heads;
    config->head_width = config->width / config->heads;
    config->has_qkv_bias = config->has_output_bias = config->has_mlp_bias = true;
    IO_TRY(read_positive(file, "layer_norm_epsilon", 1e-5, &config->eps));
    IO_TRY(llm_read_switch(file, "scale_attn_weights", true, &config->scales_by_width));
    IO_TRY(
        llm_read_switch(file, "scale_attn_by_inverse_layer_idx", false, &config->scales_by_layer));
    return read_activation(file, "activation_function", "gelu_new", config);
}

/* The runner computes in f32 for any dtype but bf16. Older configs name the key torch_dtype. */
static sb_status read_dtype(const json_t *file, llm_config *config) {
    const char *key = io_get(file, "dtype") ? "dtype" : "torch_dtype";
    config->dtype = !io_get(file, key)                           ? SB_INHERIT
                    : !strcmp(io_text_at(file, key), "bfloat16") ? SB_BF16
                                                                 : SB_F32;
    return !io_get(file, key) || json_is_string(io_get(file, key))
               ? SB_OK
               : IO_INVALID("%s must be a text, such as \"bfloat16\"", key);
}

static sb_status read_model(const json_t *file, llm_config *config) {
    int family = 0;
    while (strcmp(io_text_at(file, "model_type"), families[family].type) != 0)
        if (++family == LLM_COUNT(families))
            return LLM_LACKS(
                "the model_type '%.60s' is not supported, only llama, qwen2, qwen3 and gpt2",
                io_text_at(file, "model_type"));
    IO_TRY(refuse_features(file, family));
    config->architecture = families[family].type;
    config->is_gpt2 = family == GPT2;
    IO_TRY(read_dtype(file, config));
    IO_TRY(
        read_size(file, "vocab_size", config->is_gpt2 ? 50257 : 0, 1 << 22, &config->vocabulary));
    IO_TRY(llm_read_switch(file, "tie_word_embeddings", config->is_gpt2, &config->is_tied));
    IO_TRY(config->is_gpt2 ? read_gpt2(file, config) : read_llama(file, family, config));
    return read_window(file, family, config);
}

sb_status llm_read_config(const llm_path *folder, llm_config *config) {
    json_t *file;
    *config = (llm_config){0};
    IO_TRY(llm_load_json(folder, "config.json", &file));
    const sb_status status = read_model(file, config);
    json_decref(file);
    return llm_blame(folder, "config.json", status);
}
