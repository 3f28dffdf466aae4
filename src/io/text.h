/* Users' text, kept as text wherever it is written. */
#ifndef SB_IO_TEXT_H
#define SB_IO_TEXT_H

#include <jansson.h>
#include <stdio.h>

/* As json_string, with "" for NULL. In text that is not UTF-8, bytes above 127 become '?'. */
json_t *io_json_text(const char *text);

/* One cell of a CSV file. What a spreadsheet would run as a formula gets a ' in front. */
void io_print_csv_cell(FILE *csv, const char *text);

/* Puts '?' for each control character, which could otherwise command a terminal. */
void io_defuse(char *text);

/* As fprintf, through io_defuse. Only a line break that ends `format` is kept. */
void io_print_defused(FILE *to, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints JSON on a line. Jansson leaves U+0080 to U+009F as they are, and this escapes them too. */
void io_print_json_line(FILE *to, const char *json);

#endif
