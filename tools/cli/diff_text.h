/* The results of prof/diff.h, for people. */
#ifndef SB_CLI_DIFF_TEXT_H
#define SB_CLI_DIFF_TEXT_H

#include <jansson.h>

void cli_print_dump_diff(const json_t *result);
void cli_print_profile_diff(const json_t *result);

#endif
