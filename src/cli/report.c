#include "cli/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void cli_complain(const char *format, ...) {
    char message[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* Messages quote the contents of files, which must not get to control the terminal. */
    for (char *c = message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    fprintf(stderr, "samebits: %s\n", message);
}

cli_exit cli_print_json(json_t *value) {
    char *text = value ? json_dumps(value, JSON_REAL_PRECISION(9)) : NULL;
    json_decref(value);
    if (!text)
        return CLI_FAIL(CLI_FAILURE, "out of memory");
    puts(text);
    free(text);
    return CLI_SUCCESS;
}
