/* The prompts of generate, score and tokenize: --prompt TEXT, or the lines of --prompts FILE. */
#ifndef SB_CLI_PROMPTS_H
#define SB_CLI_PROMPTS_H

#include "cli/options.h"
#include "samebits_llm.h"

#include <stdio.h>
#include <sys/types.h>

extern const cli_option cli_option_prompt, cli_option_prompts;

typedef struct cli_prompts {
    const cli_arguments *arguments;
    const char *path; /* NULL for --prompt */
    int file;
    unsigned char ahead[1 << 14]; /* read from it, and taken up to `next` */
    ssize_t next, end;
    bool has_ended, after_return;
    long line_number;
    char *line;
    json_t *named_keys; /* the unknown ones that have had their warning */
    bool has_failed;    /* on some line, or in reading */
} cli_prompts;

/* Close them after a failure too. */
cli_exit cli_open_prompts(const cli_arguments *arguments, cli_prompts *prompts);
void cli_close_prompts(cli_prompts *prompts);

/* False if the next one would have to be waited for, as from a program that awaits an answer. */
bool cli_prompt_is_at_hand(const cli_prompts *prompts);

/* One line's request, with what that points at. */
typedef struct cli_prompt {
    long line_number;
    sb_llm_request request;
    json_t *fields;
    int32_t *ids;
    const char *stops[SB_LLM_MAX_STOPS];
} cli_prompt;

/* Reads the next one over the defaults in `prompt->request`. False at the end. `*status` is that of
 * the line alone. A request that is scored takes in the `ids` that generate printed, and fails if
 * they do not spell its `text`. */
bool cli_next_prompt(cli_prompts *prompts, const sb_tokenizer *tokenizer, cli_prompt *prompt,
                     sb_status *status);
void cli_release_prompt(cli_prompt *prompt);

/* Complains of the latest failure under a line's number. Gives the JSON that stands for its result.
 */
json_t *cli_fail_prompt(cli_prompts *prompts, long line_number);

json_t *cli_ids_json(const int32_t *ids, int64_t count);

#endif
