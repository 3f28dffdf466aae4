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

#endif
