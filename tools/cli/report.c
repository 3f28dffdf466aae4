#include "cli/report.h"

#include "io/text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((format(printf, 3, 0))) static void
print_line(FILE *to, const char *start, const char *format, va_list arguments) {
    char line[8192];
    vsnprintf(line, sizeof line, format, arguments);
    io_defuse(line);
    fprintf(to, "%s%s\n", start, line);
}

static bool keeps_complaints;
static char first_complaint[1024];

void cli_keep_complaints(void) { keeps_complaints = true; }
const char *cli_kept_complaint(void) { return first_complaint; }

void cli_complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!keeps_complaints)
        print_line(stderr, "samebits: ", format, arguments);
    else if (!*first_complaint)
        vsnprintf(first_complaint, sizeof first_complaint, format, arguments);
    va_end(arguments);
}

void cli_say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(stdout, "", format, arguments);
    va_end(arguments);
}

static cli_exit print_json(json_t *value, int digits) {
    char *text = value ? json_dumps(value, JSON_REAL_PRECISION(digits)) : NULL;
    json_decref(value);
    if (!text)
        return CLI_FAIL(CLI_FAILURE, "out of memory");
    io_print_json_line(stdout, text);
    free(text);
    return CLI_SUCCESS;
}

cli_exit cli_print_json(json_t *value) { return print_json(value, 9); }

cli_exit cli_print_exact_json(json_t *value) { return print_json(value, 17); }
