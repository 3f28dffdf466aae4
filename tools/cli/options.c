#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SETTING_OPTION(constant, name, variable, lowest, highest, value_name, choices, usual)      \
    const cli_option cli_option_##name = {#name, 0, #constant,                                     \
                                          choices " (" variable "; default: " usual ")"};
SB_CALL_SETTINGS(SETTING_OPTION)

const cli_option cli_option_json = {"json", 0, NULL, "print JSON instead of text"};

static const cli_option option_help = {"help", 'h', NULL, "print this help"};

/* getopt_long's code for option i without a letter is this plus i, past every character. */
enum { FIRST_LONG_CODE = 256 };

/* A command's options, then --help, in the forms that getopt_long wants. */
typedef struct option_table {
    int count;
    struct option longs[CLI_MAX_OPTIONS + 2];
    char letters[2 * (size_t)CLI_MAX_OPTIONS + sizeof "+:h"];
} option_table;

static int option_count(const cli_command *command) {
    int count = 0;
    while (count < CLI_MAX_OPTIONS && command->options[count])
        count++;
    return count;
}

static void add_option(option_table *table, const cli_option *option) {
    const int code = option->letter ? option->letter : FIRST_LONG_CODE + table->count;
    table->longs[table->count++] =
        (struct option){option->name, option->value ? required_argument : no_argument, NULL, code};
    if (option->letter) {
        char *end = table->letters + strlen(table->letters);
        end[0] = option->letter;
        end[1] = option->value ? ':' : '\0';
    }
}

/* "->" is an einsum of one scalar, and no option starts that way. */
static bool is_operand(const char *word) { return word[0] != '-' || !word[1] || word[1] == '>'; }

static cli_exit take_option(const option_table *table, int argc, char **argv,
                            cli_arguments *arguments) {
    const char *word = argv[optind];
    const int code = getopt_long(argc, argv, table->letters, table->longs, NULL);
    if (code == ':')
        return cli_usage_error(arguments->command, "%s needs a value", word);
    int index = 0;
    while (index < table->count && table->longs[index].val != code)
        index++;
    if (index == table->count)
        return cli_usage_error(arguments->command, "%s has no option %s", argv[0], word);
    if (code == option_help.letter) {
        arguments->help = true;
        return CLI_SUCCESS;
    }
    if (arguments->given_count == CLI_MAX_GIVEN)
        return cli_usage_error(arguments->command, "there are more than %d options", CLI_MAX_GIVEN);
    arguments->given[arguments->given_count].option = arguments->command->options[index];
    arguments->given[arguments->given_count++].value = table->longs[index].has_arg ? optarg : "";
    return CLI_SUCCESS;
}

cli_exit cli_parse(const cli_command *command, int argc, char **argv, cli_arguments *arguments) {
    /* "+" keeps getopt_long from reordering, so that this loop decides what is an operand. */
    option_table table = {.letters = "+:"};
    for (int i = 0; i < option_count(command); i++)
        add_option(&table, command->options[i]);
    add_option(&table, &option_help);

    *arguments = (cli_arguments){.command = command, .operands = argv + 1};
    bool options_ended = false;
    for (optind = 1; optind < argc;) {
        if (options_ended || is_operand(argv[optind])) {
            argv[++arguments->operand_count] = argv[optind++];
        } else if (!strcmp(argv[optind], "--")) {
            options_ended = true;
            optind++;
        } else {
            CLI_TRY(take_option(&table, argc, argv, arguments));
        }
    }
    return CLI_SUCCESS;
}

static void print_usage(FILE *stream, const cli_command *command) {
    fprintf(stream, "usage: samebits %s %s%s[OPTION...]\n", command->name, command->operands,
            command->operands[0] ? " " : "");
}

static void print_option(const cli_option *option) {
    char short_form[] = {'-', option->letter, ',', '\0'}, long_form[64];
    snprintf(long_form, sizeof long_form, "--%s %s", option->name,
             option->value ? option->value : "");
    printf("  %3s %-19s %s\n", option->letter ? short_form : "", long_form, option->summary);
}

void cli_print_help(const cli_command *command) {
    print_usage(stdout, command);
    printf("\n%s\noptions:\n", command->details);
    for (int i = 0; i < option_count(command); i++)
        print_option(command->options[i]);
    print_option(&option_help);
}

cli_exit cli_usage_error(const cli_command *command, const char *format, ...) {
    char problem[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    cli_complain("%s", problem);
    print_usage(stderr, command);
    fprintf(stderr, "See 'samebits %s --help'.\n", command->name);
    return CLI_USAGE;
}

const char *cli_value(const cli_arguments *arguments, const cli_option *option) {
    for (int i = arguments->given_count - 1; i >= 0; i--)
        if (arguments->given[i].option == option)
            return arguments->given[i].value;
    return NULL;
}

const char *cli_nth_value(const cli_arguments *arguments, const cli_option *option, int n) {
    for (int i = 0; i < arguments->given_count; i++)
        if (arguments->given[i].option == option && n-- == 0)
            return arguments->given[i].value;
    return NULL;
}

cli_exit cli_positive(const cli_arguments *arguments, const cli_option *option, double *number) {
    const char *text = cli_value(arguments, option);
    if (!text)
        return CLI_SUCCESS;
    char *end;
    *number = strtod(text, &end);
    if (*end || !(*number > 0 && *number <= 1e9))
        return CLI_FAIL(CLI_USAGE, "--%s: '%s' is not a number above 0, up to 1e9", option->name,
                        text);
    return CLI_SUCCESS;
}

cli_exit cli_number(const cli_arguments *arguments, const cli_option *option, double low,
                    double high, double *number) {
    const char *text = cli_value(arguments, option);
    if (!text)
        return CLI_SUCCESS;
    char *end;
    *number = strtod(text, &end);
    if (*end || end == text || !(*number >= low && *number <= high))
        return CLI_FAIL(CLI_USAGE, "--%s: '%s' is not a number from %g to %g", option->name, text,
                        low, high);
    return CLI_SUCCESS;
}

cli_exit cli_integer(const cli_arguments *arguments, const cli_option *option, int64_t low,
                     int64_t high, int64_t *integer) {
    const char *text = cli_value(arguments, option);
    if (!text)
        return CLI_SUCCESS;
    char *end;
    errno = 0;
    *integer = strtoll(text, &end, 10);
    if (*end || end == text || errno || *integer < low || *integer > high)
        return CLI_FAIL(CLI_USAGE, "--%s: '%s' is not a whole number from %" PRId64 " to %" PRId64,
                        option->name, text, low, high);
    return CLI_SUCCESS;
}

cli_exit cli_count(const cli_arguments *arguments, const cli_option *option, int limit,
                   int *count) {
    int64_t value = *count;
    CLI_TRY(cli_integer(arguments, option, 1, limit, &value));
    *count = (int)value;
    return CLI_SUCCESS;
}

cli_exit cli_setting(const cli_arguments *arguments, const cli_option *option, sb_setting setting,
                     int *value) {
    const char *text = cli_value(arguments, option);
    if (text && sb_setting_parse(setting, text, value) != SB_OK)
        return CLI_FAIL(CLI_USAGE, "--%s: %s", option->name, sb_last_error());
    return CLI_SUCCESS;
}

cli_exit cli_settings(const cli_arguments *arguments, sb_options *settings) {
    *settings = (sb_options)SB_OPTIONS_INIT;
#define READ(constant, name, ...)                                                                  \
    CLI_TRY(cli_setting(arguments, &cli_option_##name, SB_SETTING_##constant, &settings->name));
    SB_CALL_SETTINGS(READ)
    return cli_check_usage(sb_options_resolve(settings));
}
