/* samebits score: how likely a language model finds each token of the prompts. */
#include "cli/serve.h"

#include <math.h>

static json_t *as_json(const sb_llm_sequence *sequence) {
    return json_pack("{s:o,s:o,s:o,s:s}", "prompt_ids",
                     cli_ids_json(sequence->prompt, sequence->prompt_count), "logprobs",
                     cli_floats_json(sequence->prompt_logprobs, sequence->prompt_count - 1),
                     "perplexity",
                     isfinite(sequence->perplexity) ? json_real(sequence->perplexity) : json_null(),
                     "digest", sequence->digest);
}

static void print(const sb_llm_sequence *sequence, size_t *printed) {
    (void)printed;
    if (sequence->finish != SB_LLM_UNFINISHED && !sequence->error)
        printf("tokens %lld  perplexity %.9g  digest %s\n", (long long)sequence->prompt_count,
               sequence->perplexity, sequence->digest);
}

static cli_exit run(const cli_arguments *arguments) {
    sb_llm_request request = SB_LLM_REQUEST_INIT;
    request.max_tokens = 0;
    request.scores_prompt = 1;
    return cli_serve(arguments, (cli_service){request, as_json, print, .generates = false});
}

const cli_command cli_score = {
    .name = "score",
    .operands = "MODEL",
    .summary = "give the log-probabilities and perplexity of prompts",
    .details =
        "Scores every token after the first, with the very bits that generate reports for it.\n"
        "It reads the lines that 'generate --json' prints, whose ids follow their prompt_ids;\n"
        "give it the same temperature, which a line may set too. A bad line fails alone.\n",
    .options = {CLI_MODEL_OPTIONS, CLI_SETTING_OPTIONS, &cli_option_json},
    .run = run,
};
