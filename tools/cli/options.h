/* Parsing a subcommand's arguments, and the options that several subcommands share. */
#ifndef SB_CLI_OPTIONS_H
#define SB_CLI_OPTIONS_H

#include "cli/command.h"
#include "core/setting_list.h"

#define CLI_SETTING_NAME(constant, name, ...) cli_option_##name,
extern const cli_option SB_CALL_SETTINGS(CLI_SETTING_NAME) cli_option_json;

/* The addresses of the settings' options, with commas between them. */
#define CLI_SETTING_OPTIONS CLI_WITHOUT_COMMA(SB_CALL_SETTINGS(CLI_COMMA_AND_ADDRESS))
#define CLI_COMMA_AND_ADDRESS(constant, name, ...) , &cli_option_##name
#define CLI_WITHOUT_COMMA(list) CLI_AFTER_FIRST(list)
#define CLI_AFTER_FIRST(first, ...) __VA_ARGS__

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

/* Reads one setting's option. An absent one leaves `value` as it is. */
cli_exit cli_setting(const cli_arguments *arguments, const cli_option *option, sb_setting setting,
                     int *value);

/* The settings: from the options, else the environment, else the defaults. */
cli_exit cli_settings(const cli_arguments *arguments, sb_options *settings);

#endif
