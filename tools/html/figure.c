#include "html/figure.h"

#include "base/base.h"
#include "html/style.h"

#include <math.h>

void html_figure_open(FILE *out, html_caption caption, double height) {
    html_print(out,
               "<figure class=\"card\"><figcaption>%s<small>%s</small></figcaption>\n"
               "<svg viewBox=\"0 0 %d %.1f\" role=\"img\" aria-label=\"%s\">\n",
               caption.title, caption.detail, HTML_FIGURE_WIDTH, height, caption.title);
}

int html_series_colour(const html_series *series) {
    return (int)(series->style % HTML_COLOUR_COUNT);
}

/* Leaves the element open for a tooltip. */
static void open_marker(FILE *out, const html_series *series, double x, double y) {
    /* Five shapes and eight colours make forty styles before one repeats. */
    static const char *const shapes[] = {"m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "m-3.5-3.5h7v7h-7z",
                                         "m0-5l4.7 8.5h-9.4z", "m0-5l5 5l-5 5l-5-5z",
                                         "m0 5l4.7-8.5h-9.4z"};
    html_print(out, "<path class=\"mark c%d\" d=\"M%.1f %.1f%s\">", html_series_colour(series), x,
               y, shapes[series->style % SB_COUNT(shapes)]);
}

void html_figure_close(FILE *out, const html_series *series, size_t series_count) {
    fputs("</svg>\n<div class=\"legend\">", out);
    for (size_t i = 0; i < series_count; i++) {
        if (!series[i].name)
            continue;
        fputs("<span><svg width=\"12\" height=\"12\">", out);
        open_marker(out, &series[i], 6, 6);
        html_print(out, "</path></svg>%s</span>", series[i].name);
    }
    fputs("</div></figure>\n", out);
}

void html_print_rule(FILE *out, const char *style, double x1, double y1, double x2, double y2) {
    html_print(out, "<path class=\"%s\" d=\"M%.1f %.1fL%.1f %.1f\"/>\n", style, x1, y1, x2, y2);
}

static html_label tick_label(const html_axis *axis, double value) {
    if (axis->scale == HTML_LOG2 && value < 1 && value > 1e-4)
        return html_format("1/%.0f", 1 / value);
    if (axis->scale == HTML_LOG2 && value >= 1e6)
        return html_format("2^%.0f", log2(value));
    return html_format("%g", value);
}

void html_print_x_ticks(FILE *out, const html_axis *x, double top, double bottom) {
    for (int i = 0; i < x->tick_count; i++) {
        const double position = html_axis_position(x, x->ticks[i]);
        html_print_rule(out, "grid", position, top, position, bottom);
        html_print(out, "<text class=\"middle\" x=\"%.1f\" y=\"%.1f\">%s</text>\n", position,
                   bottom + 15, tick_label(x, x->ticks[i]).text);
    }
}

void html_print_frame(FILE *out, const html_plot *plot, const char *x_title, const char *y_title,
                      double height) {
    const html_axis *y = &plot->y;
    for (int i = 0; i < y->tick_count; i++) {
        const double position = html_axis_position(y, y->ticks[i]);
        html_print_rule(out, "grid", HTML_PLOT_LEFT, position, HTML_PLOT_RIGHT, position);
        html_print(out, "<text class=\"end\" x=\"%d\" y=\"%.1f\">%s</text>\n", HTML_PLOT_LEFT - 7,
                   position + 4, tick_label(y, y->ticks[i]).text);
    }
    html_print_rule(out, "rule", HTML_PLOT_LEFT, y->start, HTML_PLOT_RIGHT, y->start);
    html_print(out,
               "<text class=\"middle strong\" x=\"%d\" y=\"%.1f\">%s</text>\n"
               "<text class=\"middle strong\" transform=\"translate(11 %.1f) rotate(-90)\">"
               "%s</text>\n",
               (HTML_PLOT_LEFT + HTML_PLOT_RIGHT) / 2, height - 6, html_shorten(x_title, 60).text,
               (y->start + y->end) / 2, html_shorten(y_title, 30).text);
}

bool html_plot_accepts(const html_plot *plot, const html_point *point) {
    return html_can_plot(plot->x.scale, point->x) && html_can_plot(plot->y.scale, point->y);
}

void html_plot_include(html_plot *plot, const html_series *series, size_t series_count) {
    for (size_t i = 0; i < series_count; i++) {
        for (size_t j = 0; j < series[i].point_count; j++) {
            const html_point *point = &series[i].points[j];
            if (!html_plot_accepts(plot, point))
                continue;
            html_axis_include(&plot->x, point->x);
            html_axis_include(&plot->y, point->y);
        }
    }
}

void html_print_markers(FILE *out, const html_plot *plot, const html_series *series,
                        const char *unit) {
    for (size_t i = 0; i < series->point_count; i++) {
        const html_point *point = &series->points[i];
        if (!html_plot_accepts(plot, point))
            continue;
        open_marker(out, series, html_axis_position(&plot->x, point->x),
                    html_axis_position(&plot->y, point->y));
        html_print(out, "<title>%s: %s %s</title></path>\n",
                   point->name ? point->name : html_number(point->x).text,
                   html_number(point->y).text, unit);
    }
}
