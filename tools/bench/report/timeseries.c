/* A line chart for each metric that carries its rows. */
#include "bench/report/sections.h"
#include "html/charts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const html_section section = {"timeseries", "Series", NULL};

static const char *column_name(const json_t *columns, size_t index) {
    const char *name = json_string_value(json_array_get(columns, index));
    return name ? name : "";
}

static double cell(const json_t *row, size_t column) {
    const json_t *value = json_array_get(row, column);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static size_t read_points(const json_t *rows, size_t x, size_t y, html_point *points) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const html_point point = {.x = cell(row, x), .y = cell(row, y)};
        if (html_can_plot(HTML_LINEAR, point.x) && html_can_plot(HTML_LINEAR, point.y))
            points[count++] = point;
    }
    return count;
}

/* True if x doubles at each step, or climbs through many doublings with steps in between. */
static bool doubles(const html_point *points, size_t count) {
    if (count < 3 || !html_can_plot(HTML_LOG2, points[0].x))
        return false;
    double least_growth = INFINITY;
    for (size_t i = 1; i < count; i++)
        least_growth = fmin(least_growth, points[i].x / points[i - 1].x);
    return least_growth > 1.9 || (least_growth > 1.1 && points[count - 1].x >= 32 * points[0].x);
}

static void print_metric(html_page *page, const json_t *result, const json_t *metric) {
    const json_t *columns = report_field(metric, "columns"), *rows = report_field(metric, "rows");
    if (json_array_size(columns) < 2)
        return;
    const size_t y = json_array_size(columns) - 1;
    const size_t x = y > 1 && strcmp(column_name(columns, 0), "index") == 0 ? 1 : 0;
    html_point *points = html_page_allocate(page, json_array_size(rows), sizeof *points);
    if (!points)
        return;
    const html_series series = {.points = points, .point_count = read_points(rows, x, y, points)};
    const char *unit = report_text(metric, "unit");
    const html_line_chart chart = {
        .caption = {report_text(metric, "name"), report_text(result, "run_id")},
        .x_title = column_name(columns, x),
        .y_title = *unit ? unit : column_name(columns, y),
        .x_scale = doubles(points, series.point_count) ? HTML_LOG2 : HTML_LINEAR,
        .series = &series,
        .series_count = 1};
    if (series.point_count > 0) {
        html_page_enter(page, &section);
        html_print_lines(page->out, &chart);
    }
    free(points);
}

void report_timeseries(html_page *page, const json_t *results) {
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i), *metric;
        for (size_t j = 0; (metric = report_metric(result, j)); j++)
            print_metric(page, result, metric);
    }
}
