/* The style sheet. A section holds cards, which take half its width, or all if they are "wide".
 * A "sheet" card holds a table, which scrolls if the card is also "capped". */
#ifndef SB_HTML_STYLE_H
#define SB_HTML_STYLE_H

#include <stdio.h>

/* The classes c0, c1 and so on, for the series of a chart. */
enum { HTML_COLOUR_COUNT = 8 };

void html_print_style(FILE *out);

#endif
