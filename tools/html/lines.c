/* The line chart. */
#include "html/figure.h"

#include <math.h>

enum {
    PLOT_BOTTOM = 200,
    FOOT_HEIGHT = 40,
    MOST_MARKERS = 48, /* more would hide the line */
    MOST_CATEGORY_LABELS = 16,
    LONGEST_CATEGORY = 22
};

typedef struct category_layout {
    size_t stride; /* one label in this many is printed */
    bool slanted;
    double width; /* of the longest label */
} category_layout;

static category_layout lay_out_categories(const html_line_chart *chart) {
    category_layout layout = {.stride = 1};
    if (chart->category_count == 0)
        return layout;
    layout.stride += (chart->category_count - 1) / MOST_CATEGORY_LABELS;
    for (size_t i = 0; i < chart->category_count; i++) {
        const double length = (double)html_character_count(chart->categories[i]);
        layout.width = fmax(layout.width, fmin(length, LONGEST_CATEGORY) * HTML_CHARACTER_WIDTH);
    }
    const double room = (double)(HTML_PLOT_RIGHT - HTML_PLOT_LEFT) / (double)chart->category_count;
    layout.slanted = layout.width + 8 > room * (double)layout.stride;
    return layout;
}

static void print_categories(FILE *out, const html_line_chart *chart, const html_axis *x,
                             category_layout layout) {
    for (size_t i = 0; i < chart->category_count; i += layout.stride) {
        const double position = html_axis_position(x, (double)i);
        html_print_rule(out, "grid", position, HTML_PLOT_TOP, position, PLOT_BOTTOM);
        html_print(
            out, "<text class=\"%s\" transform=\"translate(%.1f %d) rotate(%d)\">%s</text>\n",
            layout.slanted ? "end" : "middle", position, PLOT_BOTTOM + 15, layout.slanted ? -40 : 0,
            html_shorten(chart->categories[i], LONGEST_CATEGORY).text);
    }
}

static html_plot fit_plot(const html_line_chart *chart, category_layout layout) {
    html_plot plot = {html_axis_empty(chart->x_scale), html_axis_empty(HTML_LINEAR)};
    html_plot_include(&plot, chart->series, chart->series_count);
    html_axis_include(&plot.y, 0);
    html_axis_fit(&plot.y, PLOT_BOTTOM, HTML_PLOT_TOP);
    if (chart->category_count == 0) {
        html_axis_fit(&plot.x, HTML_PLOT_LEFT, HTML_PLOT_RIGHT);
        return plot;
    }
    /* A slanted label reaches to the left of its place. */
    const double reach = layout.slanted ? layout.width * 0.75 : 0;
    plot.x = (html_axis){.low = -0.5,
                         .high = (double)chart->category_count - 0.5,
                         .start = fmax(HTML_PLOT_LEFT, reach),
                         .end = HTML_PLOT_RIGHT};
    return plot;
}

static void print_series(FILE *out, const html_plot *plot, const html_series *series,
                         const char *unit) {
    size_t drawn = 0;
    html_print(out, "<polyline class=\"line c%d\" points=\"", html_series_colour(series));
    for (size_t i = 0; i < series->point_count; i++) {
        const html_point *point = &series->points[i];
        if (html_plot_accepts(plot, point))
            html_print(out, "%s%.1f,%.1f", drawn++ ? " " : "",
                       html_axis_position(&plot->x, point->x),
                       html_axis_position(&plot->y, point->y));
    }
    html_print(out, "\"><title>%s</title></polyline>\n", series->name);
    if (drawn <= MOST_MARKERS)
        html_print_markers(out, plot, series, unit);
}

void html_print_lines(FILE *out, const html_line_chart *chart) {
    const category_layout layout = lay_out_categories(chart);
    const html_plot plot = fit_plot(chart, layout);
    const double height = PLOT_BOTTOM + FOOT_HEIGHT + (layout.slanted ? layout.width * 0.65 : 0);
    html_figure_open(out, chart->caption, height);
    html_print_x_ticks(out, &plot.x, HTML_PLOT_TOP, PLOT_BOTTOM);
    print_categories(out, chart, &plot.x, layout);
    html_print_frame(out, &plot, chart->x_title, chart->y_title, height);
    for (size_t i = chart->series_count; i > 0; i--)
        print_series(out, &plot, &chart->series[i - 1], chart->y_title);
    html_figure_close(out, chart->series, chart->series_count);
}
