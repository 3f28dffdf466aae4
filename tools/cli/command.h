/* A subcommand is one file that defines a cli_command, and a line in main.c's list. */
#ifndef SB_CLI_COMMAND_H
#define SB_CLI_COMMAND_H

#include "cli/report.h"

#include <stdbool.h>

enum { CLI_MAX_OPTIONS = 24, CLI_MAX_GIVEN = 256 };

typedef struct cli_option {
    const char *name;
    char letter;       /* 0 if it has no short form */
    const char *value; /* what --help calls its value; NULL for a switch */
    const char *summary;
} cli_option;

typedef struct cli_arguments cli_arguments;

typedef struct cli_command {
    const char *name;
    const char *operands;
    const char *summary; /* NULL if it is not for users */
    const char *details;
    const cli_option *options[CLI_MAX_OPTIONS]; /* --help is implied */
    cli_exit (*run)(const cli_arguments *arguments);
} cli_command;

struct cli_arguments {
    const cli_command *command;
    bool help;
    struct {
        const cli_option *option;
        const char *value;
    } given[CLI_MAX_GIVEN]; /* in order; see cli_value */
    int given_count;
    char *const *operands;
    int operand_count;
};

extern const cli_command cli_einsum, cli_op, cli_ops, cli_demo, cli_check_command, cli_bench,
    cli_compare, cli_report, cli_prof, cli_diff, cli_generate, cli_score, cli_tokenize, cli_run,
    cli_bench_ranks;

#endif
