/* samebits tokenize: the ids that a model's tokenizer gives. */
#include "cli/prompts.h"

static cli_exit print_ids(cli_prompts *prompts, const cli_prompt *prompt, sb_status status,
                          bool as_json) {
    const sb_llm_request *request = &prompt->request;
    json_t *failure = status == SB_OK ? NULL : cli_fail_prompt(prompts, prompt->line_number);
    if (as_json)
        return cli_print_json(
            status == SB_OK
                ? json_pack("{s:o}", "ids", cli_ids_json(request->prompt, request->prompt_count))
                : failure);
    json_decref(failure);
    for (int64_t i = 0; status == SB_OK && i < request->prompt_count; i++)
        printf("%s%d", i ? " " : "", request->prompt[i]);
    putchar('\n');
    return CLI_SUCCESS;
}

static cli_exit run(const cli_arguments *arguments) {
    cli_prompts prompts;
    sb_tokenizer *tokenizer = NULL;
    cli_exit code = cli_open_prompts(arguments, &prompts);
    if (code == CLI_SUCCESS)
        code = cli_check(sb_tokenizer_open(&tokenizer, arguments->operands[0]));
    while (code == CLI_SUCCESS && !ferror(stdout)) {
        cli_prompt prompt = {.request = SB_LLM_REQUEST_INIT};
        sb_status status;
        if (!cli_next_prompt(&prompts, tokenizer, &prompt, &status))
            break;
        code = print_ids(&prompts, &prompt, status, cli_value(arguments, &cli_option_json));
        cli_release_prompt(&prompt);
        if (!cli_prompt_is_at_hand(&prompts))
            fflush(stdout);
    }
    sb_tokenizer_close(tokenizer);
    cli_close_prompts(&prompts);
    return code == CLI_SUCCESS && prompts.has_failed ? CLI_FAILURE : code;
}

const cli_command cli_tokenize = {
    .name = "tokenize",
    .operands = "MODEL",
    .summary = "turn prompts into a language model's token ids",
    .details =
        "MODEL is a Hugging Face folder, or a name in the local Hugging Face cache. It needs\n"
        "tokenizer.json, but no weights. It prints a line of ids for each prompt.\n",
    .options = {&cli_option_prompt, &cli_option_prompts, &cli_option_json},
    .run = run,
};
