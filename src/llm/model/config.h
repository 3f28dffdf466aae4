/* A model's shape and arithmetic, from config.json, with transformers' defaults. */
#ifndef SB_LLM_MODEL_CONFIG_H
#define SB_LLM_MODEL_CONFIG_H

#include "llm/folder.h"

enum { LLM_MOST_LAYERS = 1024 };

typedef struct llm_rope {
    enum { LLM_ROPE_PLAIN, LLM_ROPE_LINEAR, LLM_ROPE_LLAMA3 } scaling;
    double theta, factor, low_factor, high_factor, original_context;
} llm_rope;

typedef struct llm_config {
    const char *architecture;
    bool is_gpt2; /* learnt positions, layer norms and a plain MLP; otherwise rope, RMS norms and a
                     gated one */
    int64_t vocabulary, context, width, layers, heads, kv_heads, head_width, hidden;
    int dtype; /* what the config asks to compute in, or SB_INHERIT if it does not say */
    double eps;
    const char *activation; /* an operator */
    bool uses_gelu_new;     /* which transformers computes in steps, unlike gelu_pytorch_tanh */
    bool is_tied, has_qkv_bias, has_output_bias, has_mlp_bias, normalizes_heads;
    bool scales_by_width, scales_by_layer; /* attention's scores */
    llm_rope rope;
    int64_t window;
    bool slides[LLM_MOST_LAYERS]; /* whether a layer's attention keeps to the window */
} llm_config;

sb_status llm_read_config(const llm_path *folder, llm_config *config);

/* The angle by which one step in position turns each of head_width / 2 pairs. */
sb_status llm_rope_frequencies(const llm_config *config, float *frequencies);

#endif
