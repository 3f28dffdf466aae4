/* The roofline: speed against arithmetic intensity, under what the machine can do. */
#include "html/figure.h"

#include <math.h>

enum { PLOT_BOTTOM = 260, HEIGHT = 300 };

static bool has_roof(double roof) { return html_can_plot(HTML_LOG10, roof); }

/* The highest speed at an intensity. */
static double roof_at(const html_roofline *chart, double intensity) {
    return fmin(has_roof(chart->gflops) ? chart->gflops : INFINITY,
                has_roof(chart->gbps) ? chart->gbps * intensity : INFINITY);
}

static html_plot fit_plot(const html_roofline *chart) {
    html_plot plot = {html_axis_empty(HTML_LOG10), html_axis_empty(HTML_LOG10)};
    html_plot_include(&plot, chart->series, chart->series_count);
    /* Room on both sides of the ridge, and above it, for the roofs' labels. */
    if (has_roof(chart->gflops) && has_roof(chart->gbps)) {
        html_axis_include(&plot.x, chart->gflops / chart->gbps / 8);
        html_axis_include(&plot.x, chart->gflops / chart->gbps * 4);
    }
    html_axis_fit(&plot.x, HTML_PLOT_LEFT, HTML_PLOT_RIGHT);
    const double top = fmax(plot.y.high, roof_at(chart, plot.x.high)) * 2;
    html_axis_include(&plot.y, roof_at(chart, plot.x.low));
    html_axis_include(&plot.y, top);
    html_axis_fit(&plot.y, PLOT_BOTTOM, HTML_PLOT_TOP);
    html_axis_trim(&plot.y, top); /* or most of a decade above the roof would be empty */
    return plot;
}

static html_point roof_corner(const html_roofline *chart, const html_plot *plot, double intensity) {
    return (html_point){.x = html_axis_position(&plot->x, intensity),
                        .y = html_axis_position(&plot->y, roof_at(chart, intensity))};
}

static void print_slope_label(FILE *out, double gbps, html_point left, html_point ridge) {
    const double degrees = atan2(ridge.y - left.y, ridge.x - left.x) * 180 / M_PI;
    html_print(out,
               "<text class=\"strong\" x=\"14\" y=\"16\" "
               "transform=\"translate(%.1f %.1f) rotate(%.1f)\">%s GB/s</text>\n",
               (left.x + ridge.x) / 2, (left.y + ridge.y) / 2, degrees, html_number(gbps).text);
}

static void print_roof(FILE *out, const html_roofline *chart, const html_plot *plot) {
    const bool flat = has_roof(chart->gflops), sloped = has_roof(chart->gbps);
    if (!flat && !sloped)
        return;
    const double ridge_intensity = !sloped ? plot->x.low
                                   : flat  ? chart->gflops / chart->gbps
                                           : plot->x.high;
    const html_point left = roof_corner(chart, plot, plot->x.low),
                     ridge = roof_corner(chart, plot, ridge_intensity),
                     right = roof_corner(chart, plot, plot->x.high);
    const html_label path = html_format("M%.1f %.1fL%.1f %.1fL%.1f %.1f", left.x, left.y, ridge.x,
                                        ridge.y, right.x, right.y);
    html_print(out, "<path class=\"under\" d=\"%sV%dH%dz\"/>\n<path class=\"line\" d=\"%s\"/>\n",
               path.text, PLOT_BOTTOM, HTML_PLOT_LEFT, path.text);
    if (sloped)
        print_slope_label(out, chart->gbps, left, ridge);
    if (flat)
        html_print(out, "<text class=\"end strong\" x=\"%.1f\" y=\"%.1f\">%s GFLOP/s</text>\n",
                   right.x - 4, right.y - 7, html_number(chart->gflops).text);
}

void html_print_roofline(FILE *out, const html_roofline *chart) {
    const html_plot plot = fit_plot(chart);
    html_figure_open(out, chart->caption, HEIGHT);
    html_print_x_ticks(out, &plot.x, HTML_PLOT_TOP, PLOT_BOTTOM);
    html_print_frame(out, &plot, "FLOP per byte", "GFLOP/s", HEIGHT);
    print_roof(out, chart, &plot);
    for (size_t i = 0; i < chart->series_count; i++)
        html_print_markers(out, &plot, &chart->series[i], "GFLOP/s");
    html_figure_close(out, chart->series, chart->series_count);
}
