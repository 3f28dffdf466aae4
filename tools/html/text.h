/* Writing markup so that text stays text, and short labels for people. */
#ifndef SB_HTML_TEXT_H
#define SB_HTML_TEXT_H

#include <stdio.h>

/* As fprintf, where the format is markup and every %s is escaped, for an element's content or a
 * quoted attribute. NULL prints nothing. The other conversions are %d, %zu, %.1f and %%. */
void html_print(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Plain UTF-8, not yet escaped. What does not fit is cut between characters. */
typedef struct html_label {
    char text[256];
} html_label;

html_label html_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Adds `text`, after `separator` if the label has something already. An empty text adds nothing. */
void html_append(html_label *label, const char *separator, const char *text);

/* At most `limit` (3 to 60) characters. The middle goes, as similar names differ at their ends. */
html_label html_shorten(const char *text, int limit);

size_t html_character_count(const char *text);

/* At least three significant digits, and a dash for what is not finite. */
html_label html_number(double value);

#endif
