/* Horizontal bars from a baseline, with whiskers. */
#include "html/figure.h"

#include <math.h>

enum { ROW_HEIGHT = 20, FOOT_HEIGHT = 20, LONGEST_NAME = 30, LONGEST_NOTE = 14, VALUE_WIDTH = 52 };

static const char *const tone_classes[] = {
    [HTML_PLAIN] = "c0", [HTML_GOOD] = "good", [HTML_BAD] = "bad", [HTML_QUIET] = "quiet"};

static double text_width(const char *text, int limit) {
    return text ? fmin((double)html_character_count(text), limit) * HTML_CHARACTER_WIDTH : 0;
}

/* The bars get the width that the names and notes leave. */
static html_axis fit_axis(const html_bar_chart *chart) {
    html_axis axis = html_axis_empty(chart->scale);
    double name_width = 0, note_width = 0;
    html_axis_include(&axis, chart->baseline);
    for (size_t i = 0; i < chart->bar_count; i++) {
        const html_bar *bar = &chart->bars[i];
        html_axis_include(&axis, bar->value);
        html_axis_include(&axis, bar->low);
        html_axis_include(&axis, bar->high);
        name_width = fmax(name_width, text_width(bar->name.text, LONGEST_NAME));
        note_width = fmax(note_width, text_width(bar->note, LONGEST_NOTE));
    }
    html_axis_fit(&axis, name_width + 12, HTML_FIGURE_WIDTH - note_width - VALUE_WIDTH - 6);
    return axis;
}

static void print_shapes(FILE *out, const html_bar *bar, const html_axis *axis, double baseline,
                         double y) {
    const double from = html_axis_position(axis, baseline);
    const double to = html_axis_position(axis, bar->value);
    html_print(out, "<path class=\"bar\" d=\"M%.1f %.1fH%.1fv12H%.1fz\"/>", from, y - 6, to, from);
    if (html_can_plot(axis->scale, bar->low) && html_can_plot(axis->scale, bar->high))
        html_print(out, "<path class=\"whisker\" d=\"M%.1f %.1fv8m0-4H%.1fm0-4v8\"/>",
                   html_axis_position(axis, bar->low), y - 4, html_axis_position(axis, bar->high));
    html_print(out, "<circle class=\"mark\" cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\"/>", to, y);
}

static void print_row(FILE *out, const html_bar_chart *chart, const html_axis *axis, size_t index) {
    const html_bar *bar = &chart->bars[index];
    const double y = ((double)index + 0.5) * ROW_HEIGHT, value_end = axis->end + VALUE_WIDTH;
    html_print(out,
               "<g class=\"%s\"><title>%s</title>"
               "<text class=\"strong\" x=\"4\" y=\"%.1f\">%s</text>",
               tone_classes[bar->tone], bar->tooltip ? bar->tooltip : bar->name.text, y + 4,
               html_shorten(bar->name.text, LONGEST_NAME).text);
    if (html_can_plot(axis->scale, bar->value))
        print_shapes(out, bar, axis, chart->baseline, y);
    const bool near_one = bar->value >= 0.1 && bar->value < 10; /* these line up at the point */
    html_print(out, "<text class=\"end strong\" x=\"%.1f\" y=\"%.1f\">%s%s</text>", value_end,
               y + 4, (near_one ? html_format("%.2f", bar->value) : html_number(bar->value)).text,
               chart->unit);
    if (bar->note)
        html_print(out, "<text x=\"%.1f\" y=\"%.1f\">%s</text>", value_end + 6, y + 4,
                   html_shorten(bar->note, LONGEST_NOTE).text);
    fputs("</g>\n", out);
}

void html_print_bars(FILE *out, const html_bar_chart *chart) {
    const html_axis axis = fit_axis(chart);
    const double bottom = (double)chart->bar_count * ROW_HEIGHT;
    const double baseline = html_axis_position(&axis, chart->baseline);
    html_figure_open(out, chart->caption, bottom + FOOT_HEIGHT);
    for (size_t i = 0; i < chart->bar_count; i += 2)
        html_print(out, "<rect class=\"band\" y=\"%zu\" width=\"%d\" height=\"%d\"/>\n",
                   i * ROW_HEIGHT, HTML_FIGURE_WIDTH, ROW_HEIGHT);
    html_print_x_ticks(out, &axis, 0, bottom);
    html_print_rule(out, "whisker", baseline, 0, baseline, bottom);
    for (size_t i = 0; i < chart->bar_count; i++)
        print_row(out, chart, &axis, i);
    html_figure_close(out, NULL, 0);
}
