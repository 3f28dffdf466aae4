/* Maps values to pixels, and chooses round ticks. */
#ifndef SB_HTML_AXIS_H
#define SB_HTML_AXIS_H

#include <stdbool.h>

typedef enum html_scale { HTML_LINEAR, HTML_LOG2, HTML_LOG10 } html_scale;

enum { HTML_MAX_TICKS = 12 };

typedef struct html_axis {
    html_scale scale;
    double low, high;
    double start, end; /* the pixels of low and high */
    double ticks[HTML_MAX_TICKS];
    int tick_count;
} html_axis;

/* False for NaN, for what has no logarithm if one is needed, and for magnitudes so extreme that
 * the arithmetic of a layout could overflow. Charts leave such values out. */
bool html_can_plot(html_scale scale, double value);

/* Make an empty axis, include the values, fit it, and then ask for positions. */
html_axis html_axis_empty(html_scale scale);
void html_axis_include(html_axis *axis, double value);

/* Widens the range to round values, and lays it from pixel `start` to `end`. */
void html_axis_fit(html_axis *axis, double start, double end);

/* Ends a fitted axis at `high`, if that is inside its range. */
void html_axis_trim(html_axis *axis, double high);

/* Always from `start` to `end`, whatever the value. */
double html_axis_position(const html_axis *axis, double value);

#endif
