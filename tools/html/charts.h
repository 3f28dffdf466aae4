/* Charts, each printed as a card with inline SVG. Every text is plain, and a value that cannot be
 * plotted (see html_can_plot) is left out. */
#ifndef SB_HTML_CHARTS_H
#define SB_HTML_CHARTS_H

#include "html/axis.h"
#include "html/text.h"

typedef struct html_caption {
    const char *title;
    const char *detail; /* or NULL */
} html_caption;

typedef struct html_point {
    double x, y;
    const char *name; /* for the tooltip, or NULL */
} html_point;

typedef struct html_series {
    const char *name; /* NULL keeps it out of the legend */
    size_t style;     /* picks the colour and the marker */
    const html_point *points;
    size_t point_count;
} html_series;

typedef struct html_line_chart {
    html_caption caption;
    const char *x_title, *y_title;
    html_scale x_scale;
    const char *const *categories; /* if there are any, x is an index into them */
    size_t category_count;
    const html_series *series;
    size_t series_count;
} html_line_chart;

/* The y axis is linear and includes zero. The first series is drawn on top. */
void html_print_lines(FILE *out, const html_line_chart *chart);

typedef struct html_roofline {
    html_caption caption;
    double gflops, gbps;       /* the two roofs; either may be NaN */
    const html_series *series; /* x is FLOP per byte, and y is GFLOP/s */
    size_t series_count;
} html_roofline;

void html_print_roofline(FILE *out, const html_roofline *chart);

typedef enum html_tone { HTML_PLAIN, HTML_GOOD, HTML_BAD, HTML_QUIET } html_tone;

typedef struct html_bar {
    html_label name;
    const char *note;    /* after the value, or NULL */
    const char *tooltip; /* or NULL for the name */
    double value;
    double low, high; /* the whiskers, or NaN */
    html_tone tone;
} html_bar;

typedef struct html_bar_chart {
    html_caption caption;
    const char *unit; /* printed right after each value */
    html_scale scale;
    double baseline; /* where the bars start: 0 for amounts, 1 for ratios */
    const html_bar *bars;
    size_t bar_count;
} html_bar_chart;

void html_print_bars(FILE *out, const html_bar_chart *chart);

#endif
