/* Language models whose output never depends on the batch, the threads or the device.
 *
 * Link with libsamebits_llm. Errors are as in samebits.h; docs/llm.md is the guide. A tokenizer may
 * be shared among threads. A model and its sequences are for one thread at a time. */
#ifndef SAMEBITS_LLM_H
#define SAMEBITS_LLM_H

#include "samebits.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Wherever a function takes `model`, that is a Hugging Face folder, or a name in the local Hugging
 * Face cache, such as "openai-community/gpt2". Nothing is downloaded. */

/* ---- Tokenizers --------------------------------------------------------------------------- */

typedef struct sb_tokenizer sb_tokenizer;

SB_API sb_status sb_tokenizer_open(sb_tokenizer **tokenizer, const char *model);
SB_API void sb_tokenizer_close(sb_tokenizer *tokenizer);

/* `text` is UTF-8. With `framed`, the ids include those that the post-processor adds, such as a
 * start token. free() releases `*ids`. */
SB_API sb_status sb_tokenize(const sb_tokenizer *tokenizer, const char *text, size_t bytes,
                             int framed, int32_t **ids, int64_t *count);

/* Leaves out special and unknown ids, and puts U+FFFD for bytes that are not UTF-8. A zero follows
 * the text, which free() releases. */
SB_API sb_status sb_detokenize(const sb_tokenizer *tokenizer, const int32_t *ids, int64_t count,
                               char **text, size_t *bytes);

/* ---- Models ------------------------------------------------------------------------------- */

#define SB_LLM_MAX_BATCH 4096
#define SB_LLM_MAX_CHUNK 65536

typedef struct sb_llm sb_llm;

/* Start from SB_LLM_OPTIONS_INIT. Only `dtype` and `ignores_generation_config` can change a
 * result. */
typedef struct sb_llm_options {
    size_t size;
    int dtype; /* of the activations: SB_F32, SB_BF16, or SB_INHERIT to follow the checkpoint */
    int batch; /* the most sequences that run at once */
    int prefill_chunk;   /* the most prompt tokens in one step */
    int reuses_prefixes; /* whether sequences share the cache of a common start */
    /* The most that the cache holds. 0 is what fits in half the memory that the process may use. */
    int64_t cache_tokens;
    /* NULL, or a mesh of samebits_dist.h, over which the weights and the cache are split. Every
     * rank then makes the same calls on the model, and gets all the results. */
    struct sb_mesh *mesh;
    int ignores_generation_config; /* then only its end tokens are read */
    /* Set this if you read each sequence's `error`: one that fails then does not fail its step. */
    int reads_sequence_errors;
} sb_llm_options;

#define SB_LLM_OPTIONS_INIT                                                                        \
    { sizeof(sb_llm_options), SB_INHERIT, 16, 512, 1, 0, NULL, 0, 0 }

/* The model keeps the settings that are in force now. Either kind of options may be NULL. */
SB_API sb_status sb_llm_open(sb_llm **llm, const char *model, const sb_llm_options *options,
                             const sb_options *settings);

/* Sequences that are still running are cancelled. Each can be read until it is released. */
SB_API void sb_llm_close(sb_llm *llm);

/* Replaces all the weights, from CPU tensors under a checkpoint's names, and drops the prefix
 * cache. The dtype stays. No sequence may be unfinished. After a failure the old weights stand, so
 * both are in memory for a moment. */
SB_API sb_status sb_llm_load_weights(sb_llm *llm, const char *const *names,
                                     const sb_tensor *const *tensors, int count);

/* The model's own, or NULL if its folder has no tokenizer.json. */
SB_API const sb_tokenizer *sb_llm_tokenizer(const sb_llm *llm);

/* The library owns this struct, keeps it up to date, and may append fields. */
typedef struct sb_llm_info {
    const char *folder;       /* where the model was found */
    const char *architecture; /* the config's model_type */
    sb_dtype dtype;
    int64_t vocabulary;
    int64_t context;
    size_t weight_bytes;     /* of this rank, as is the next */
    size_t cache_bytes;      /* the most that have been in use */
    int64_t computed_tokens; /* that went through the model */
    int64_t reused_tokens;   /* that were found in the cache instead */
    int64_t unfinished;      /* sequences, running or waiting */
    /* NULL, or why the model can only score: its generation config is unreadable or unsupported. */
    const char *cannot_generate;
} sb_llm_info;

SB_API const sb_llm_info *sb_llm_describe(const sb_llm *llm);

/* ---- Sequences ---------------------------------------------------------------------------- */

#define SB_LLM_MAX_STOPS 64
#define SB_LLM_MAX_STOP_BYTES 1024

/* As max_tokens: the generation config's max_new_tokens or max_length, or else 128. */
#define SB_LLM_MODEL_DEFAULT INT64_MIN

/* Start from SB_LLM_REQUEST_INIT. The result depends on nothing but this, the model and the
 * dtype. */
typedef struct sb_llm_request {
    size_t size;
    const int32_t *prompt;
    int64_t prompt_count;
    int64_t max_tokens; /* it also stops when the context is full */
    double temperature; /* 0 takes the likeliest token */
    int64_t top_k;      /* 0 for all */
    double top_p;
    int64_t seed;
    const char *const *stops; /* texts that end the sequence; they need a tokenizer */
    int stop_count;
    int ignores_end_tokens;
    int scores_prompt; /* also give the log-probabilities of the prompt */
} sb_llm_request;

#define SB_LLM_REQUEST_INIT                                                                        \
    { sizeof(sb_llm_request), NULL, 0, 128, 0, 0, 1, 0, NULL, 0, 0, 0 }

typedef enum sb_llm_finish {
    SB_LLM_UNFINISHED = 0,
    SB_LLM_STOP = 1,   /* an end token or a stop text */
    SB_LLM_LENGTH = 2, /* max_tokens, or the context */
    SB_LLM_CANCELLED = 3,
    SB_LLM_FAILED = 4 /* its logits were not finite, or it outgrew the cache */
} sb_llm_finish;

/* The library owns this struct, and may append fields. Each step may lengthen and move its arrays,
 * but never changes what they held. A log-probability is log_softmax(logits / T), before top_k and
 * top_p, where T is the temperature, or 1 if that is 0. */
typedef struct sb_llm_sequence {
    sb_llm_finish finish;
    const int32_t *prompt;
    int64_t prompt_count;
    const int32_t *ids; /* the new tokens, with any end token */
    const float *logprobs;
    int64_t count;
    /* Whole UTF-8 characters, without the end token or the stop text. NULL without a tokenizer. */
    const char *text;
    size_t text_bytes;

    /* These are set when it finishes. */
    char digest[33];              /* XXH3-128 of the f32 logits behind each log-probability */
    const float *prompt_logprobs; /* if asked for: of each prompt token after the first */
    double perplexity;            /* of those; NaN without any */
    const char *error;            /* why it failed, or NULL. The three above are then not set */
} sb_llm_sequence;

/* Checks the request, copies it, and queues it. Sequences start in the order of their requests. */
SB_API sb_status sb_llm_submit(sb_llm *llm, const sb_llm_request *request,
                               const sb_llm_sequence **sequence);

/* One pass through the model: a token for each running sequence, and a chunk of the prompts. It
 * does nothing if none is unfinished. If a sequence fails, the others go on, and the step returns
 * that error unless `reads_sequence_errors` is set. Any other failure cancels those that were
 * running. */
SB_API sb_status sb_llm_step(sb_llm *llm);

/* Frees a sequence, finished or not. */
SB_API void sb_llm_release(const sb_llm_sequence *sequence);

#ifdef __cplusplus
}
#endif

#endif
