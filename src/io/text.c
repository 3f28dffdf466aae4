#include "io/text.h"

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

void io_defuse(char *text) {
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) /* U+0080 to U+009F */
            c[0] = c[1] = '?';
        else if (*c < ' ' || *c == 0x7f)
            *c = '?';
    }
}
