/* What generate and score share: prompts go through a model, and their results come out in order.
 */
#ifndef SB_CLI_SERVE_H
#define SB_CLI_SERVE_H

#include "cli/prompts.h"

extern const cli_option cli_option_temperature, cli_option_model_dtype, cli_option_batch,
    cli_option_prefill_chunk, cli_option_cache_tokens, cli_option_no_reuse, cli_option_tp;

#define CLI_MODEL_OPTIONS                                                                          \
    &cli_option_prompt, &cli_option_prompts, &cli_option_temperature, &cli_option_model_dtype,     \
        &cli_option_batch, &cli_option_prefill_chunk, &cli_option_cache_tokens,                    \
        &cli_option_no_reuse, &cli_option_tp

typedef struct cli_service {
    sb_llm_request defaults; /* whose temperature is read here */
    json_t *(*as_json)(const sb_llm_sequence *sequence);
    /* Is called after each step for the earliest sequence that is left, and last when it has
     * finished or failed. `*printed` starts at 0 for each. */
    void (*print)(const sb_llm_sequence *sequence, size_t *printed);
    bool generates; /* and streams its text, so a terminal needs no other sign of progress */
    bool ignores_generation_config;
} cli_service;

cli_exit cli_serve(const cli_arguments *arguments, cli_service service);

/* Numbers that read back as the same floats. One that is not finite is null. */
json_t *cli_floats_json(const float *values, int64_t count);

#endif
