/* Running another program to its end, as a wrapper such as `time` does. */
#ifndef SB_CLI_CHILD_H
#define SB_CLI_CHILD_H

#include "cli/report.h"

/* `words` is the program, found on PATH, and its arguments. *code is its exit code, or 128 plus the
 * signal that ended it. Meanwhile the signals that would end this process go to the child.
 * `output` is the descriptor that becomes its standard output. */
cli_exit cli_run_child(char *const *words, int word_count, int output, int *code);

#endif
