/* The parts that the charts share. */
#ifndef SB_HTML_FIGURE_H
#define SB_HTML_FIGURE_H

#include "html/charts.h"

/* In the units of the SVG, which are about a pixel when two cards share the page's width. */
enum {
    HTML_FIGURE_WIDTH = 536,
    HTML_PLOT_LEFT = 58,
    HTML_PLOT_RIGHT = HTML_FIGURE_WIDTH - 20,
    HTML_PLOT_TOP = 10,
    HTML_CHARACTER_WIDTH = 7 /* a digit of the widest usual font */
};

typedef struct html_plot {
    html_axis x, y;
} html_plot;

void html_figure_open(FILE *out, html_caption caption, double height);

/* Ends the figure with a legend of the named series. */
void html_figure_close(FILE *out, const html_series *series, size_t series_count);

void html_print_rule(FILE *out, const char *style, double x1, double y1, double x2, double y2);

/* Grid lines from `top` to `bottom`, with their values underneath. */
void html_print_x_ticks(FILE *out, const html_axis *x, double top, double bottom);

/* The y axis with its grid, and both titles. The x title goes at the foot of the figure. */
void html_print_frame(FILE *out, const html_plot *plot, const char *x_title, const char *y_title,
                      double height);

bool html_plot_accepts(const html_plot *plot, const html_point *point);
void html_plot_include(html_plot *plot, const html_series *series, size_t series_count);

int html_series_colour(const html_series *series);

/* A marker on each point, with its y value in the tooltip. */
void html_print_markers(FILE *out, const html_plot *plot, const html_series *series,
                        const char *unit);

#endif
