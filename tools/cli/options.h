/* Parsing a subcommand's arguments, and the options that several subcommands share. */
#ifndef SB_CLI_OPTIONS_H
#define SB_CLI_OPTIONS_H

#include "cli/command.h"

extern const cli_option cli_option_level, cli_option_threads, cli_option_isa, cli_option_device,
    cli_option_json;

#define CLI_SETTING_OPTIONS                                                                        \
    &cli_option_level, &cli_option_threads, &cli_option_isa, &cli_option_device

/* argv[0] is the subcommand. Options and operands may mix until "--". This reorders argv. */
cli_exit cli_parse(const cli_command *command, int argc, char **argv, cli_arguments *arguments);

void cli_print_help(const cli_command *command);

/* Prints the problem and the subcommand's usage line. */
cli_exit cli_usage_error(const cli_command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The last value given, "" for a switch that is on, and NULL for an option that is absent. */
const char *cli_value(const cli_arguments *arguments, const cli_option *option);

/* For an option that may repeat: its values in order, from 0, and then NULL. */
const char *cli_nth_value(const cli_arguments *arguments, const cli_option *option, int n);

/* Reads a number above 0. An absent option leaves `number` as it is. */
cli_exit cli_positive(const cli_arguments *arguments, const cli_option *option, double *number);

/* Reads a whole number from 1 to `limit`. An absent option leaves `count` as it is. */
cli_exit cli_count(const cli_arguments *arguments, const cli_option *option, int limit, int *count);

/* Each reads a value from `low` to `high`. An absent option leaves it as it is. */
cli_exit cli_integer(const cli_arguments *arguments, const cli_option *option, int64_t low,
                     int64_t high, int64_t *integer);
cli_exit cli_number(const cli_arguments *arguments, const cli_option *option, double low,
                    double high, double *number);

/* The four settings: from the options, else the environment, else the defaults. */
cli_exit cli_settings(const cli_arguments *arguments, sb_options *settings);

#endif
