/* The keys of a line of prompts that a command does not read.
 *
 * Files of prompts often carry keys of their own, such as an id, so those are named and are no
 * failure. A key that was meant as one of ours, or that asks for what we lack, fails its line,
 * whose result would be wrong. */
#ifndef SB_CLI_PROMPT_KEYS_H
#define SB_CLI_PROMPT_KEYS_H

#include "cli/prompts.h"

/* `is_scored` tells that the line's ids and text are read too. */
sb_status cli_check_prompt_keys(cli_prompts *prompts, json_t *fields, bool is_scored);

#endif
