/* Exit codes, and what is printed with them: results to stdout, failures to stderr. */
#ifndef SB_CLI_REPORT_H
#define SB_CLI_REPORT_H

#include "io/json.h"

typedef enum cli_exit { CLI_SUCCESS = 0, CLI_FAILURE = 1, CLI_USAGE = 2 } cli_exit;

#define CLI_TRY(call)                                                                              \
    do {                                                                                           \
        const cli_exit code = (call);                                                              \
        if (code != CLI_SUCCESS)                                                                   \
            return code;                                                                           \
    } while (0)

/* Prints a message and gives `code`, in a form that the static analyser can follow. */
#define CLI_FAIL(code, ...) (cli_complain(__VA_ARGS__), (code))

/* Prints one line to stderr, after the program's name. */
void cli_complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* From now on it prints nothing, and keeps the first. That is "" until there is one. */
void cli_keep_complaints(void);
const char *cli_kept_complaint(void);

/* Passes on the library's message if `status` is a failure. */
static inline cli_exit cli_check(sb_status status) {
    return status == SB_OK ? CLI_SUCCESS : CLI_FAIL(CLI_FAILURE, "%s", sb_last_error());
}

/* As cli_check, for a value that the user typed: an invalid one is a usage error, and one that is
 * sound but not available here is a failure. */
static inline cli_exit cli_check_usage(sb_status status) {
    return status == SB_ERROR_INVALID ? CLI_FAIL(CLI_USAGE, "%s", sb_last_error())
                                      : cli_check(status);
}

/* Prints one line to stdout. It may hold names from files, whose control characters become '?'. */
void cli_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints `value` on one line and releases it. NULL means that memory ran out. */
cli_exit cli_print_json(json_t *value);

/* The same, with numbers that read back as the very doubles. */
cli_exit cli_print_exact_json(json_t *value);

#endif
