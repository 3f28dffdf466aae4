#include "io/text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

json_t *io_json_text(const char *text) {
    json_t *value = json_string(text ? text : "");
    char *plain = value || !text ? NULL : strdup(text);
    if (!plain)
        return value;
    for (char *letter = plain; *letter; letter++)
        if (*letter & 0x80)
            *letter = '?';
    value = json_string(plain);
    free(plain);
    return value;
}

void io_print_csv_cell(FILE *csv, const char *text) {
    const bool quoted = strpbrk(text, ",\"\r\n") != NULL;
    if (quoted)
        fputc('"', csv);
    if (*text && strchr("=+-@\t\r", *text))
        fputc('\'', csv);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', csv);
        fputc(*text, csv);
    }
    if (quoted)
        fputc('"', csv);
}

/* U+0080 to U+009F, which some terminals obey as they do an escape sequence. */
static bool is_c1_control(const unsigned char *c) {
    return c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0;
}

void io_defuse(char *text) {
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (is_c1_control(c))
            c[0] = c[1] = '?';
        else if (*c < ' ' || *c == 0x7f)
            *c = '?';
    }
}

void io_print_defused(FILE *to, const char *format, ...) {
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    io_defuse(text);
    if (*format && format[strlen(format) - 1] == '\n')
        text[strlen(text) - 1] = '\n';
    fputs(text, to);
}

void io_print_json_line(FILE *to, const char *json) {
    for (const char *lead; (lead = strchr(json, 0xc2)); json = lead + 2) {
        fwrite(json, 1, (size_t)(lead - json), to);
        if (is_c1_control((const unsigned char *)lead))
            fprintf(to, "\\u%04X", (unsigned char)lead[1]);
        else
            fwrite(lead, 1, 2, to);
    }
    fprintf(to, "%s\n", json);
}
