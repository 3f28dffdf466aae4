/* samebits generate: continues prompts with a language model. */
#include "cli/serve.h"

static const cli_option
    option_max_tokens = {"max-tokens", 'n', "N",
                         "the most new tokens (default: the model's own limit, or 128)"},
    option_top_k = {"top-k", 0, "K", "draw among the K likeliest tokens (default 0: all)"},
    option_top_p = {"top-p", 0, "P", "draw among the fewest that hold this share (default 1)"},
    option_seed = {"seed", 0, "N", "of the draws (default 0)"},
    option_stop = {"stop", 0, "TEXT", "end at this text; it may be given several times"},
    option_ignore_end = {"ignore-eos", 0, NULL, "go on past the model's end tokens"},
    option_ignore_config = {"ignore-generation-config", 0, NULL,
                            "read only the end tokens from generation_config.json"};

static json_t *as_json(const sb_llm_sequence *sequence) {
    return json_pack(
        "{s:o,s:o,s:o,s:s,s:o,s:s}", "prompt_ids",
        cli_ids_json(sequence->prompt, sequence->prompt_count), "ids",
        cli_ids_json(sequence->ids, sequence->count), "text",
        sequence->text ? json_stringn(sequence->text, sequence->text_bytes) : json_null(),
        "finish_reason", sequence->finish == SB_LLM_STOP ? "stop" : "length", "logprobs",
        cli_floats_json(sequence->logprobs, sequence->count), "digest", sequence->digest);
}

/* Without a tokenizer, the ids stand in for the text. */
static void print(const sb_llm_sequence *sequence, size_t *printed) {
    if (sequence->text)
        *printed += fwrite(sequence->text + *printed, 1, sequence->text_bytes - *printed, stdout);
    for (; !sequence->text && *printed < (size_t)sequence->count; ++*printed)
        printf("%s%d", *printed ? " " : "", sequence->ids[*printed]);
    if (sequence->finish != SB_LLM_UNFINISHED)
        putchar('\n');
}

static cli_exit run(const cli_arguments *arguments) {
    const char *stops[CLI_MAX_GIVEN + 1];
    sb_llm_request request = SB_LLM_REQUEST_INIT;
    request.max_tokens = SB_LLM_MODEL_DEFAULT;
    CLI_TRY(cli_integer(arguments, &option_max_tokens, 0, INT64_MAX, &request.max_tokens));
    CLI_TRY(cli_integer(arguments, &option_top_k, 0, INT64_MAX, &request.top_k));
    CLI_TRY(cli_integer(arguments, &option_seed, INT64_MIN, INT64_MAX, &request.seed));
    CLI_TRY(cli_number(arguments, &option_top_p, 0, 1, &request.top_p));
    while ((stops[request.stop_count] = cli_nth_value(arguments, &option_stop, request.stop_count)))
        request.stop_count++;
    request.stops = stops;
    request.ignores_end_tokens = cli_value(arguments, &option_ignore_end) != NULL;
    return cli_serve(arguments, (cli_service){request, as_json, print, .generates = true,
                                              .ignores_generation_config =
                                                  cli_value(arguments, &option_ignore_config)});
}

const cli_command cli_generate = {
    .name = "generate",
    .operands = "MODEL",
    .summary = "continue prompts with a language model, the same in any batch",
    .details =
        "MODEL is a Hugging Face folder, or a name in the local Hugging Face cache. A line of\n"
        "--prompts may set its own seed, temperature, max_tokens, top_k, top_p, stop and\n"
        "ignore_eos. Its result depends on those, the model, --dtype and --arithmetic, and on\n"
        "nothing else. A bad line fails alone.\n",
    .options = {CLI_MODEL_OPTIONS, &option_max_tokens, &option_top_k, &option_top_p, &option_seed,
                &option_stop, &option_ignore_end, &option_ignore_config, CLI_SETTING_OPTIONS,
                &cli_option_json},
    .run = run,
};
