/* A roofline for each thread count and type of multiply-add, with a series for each operator. */
#include "bench/report/sections.h"
#include "html/charts.h"

#include <math.h>
#include <stdlib.h>

static const html_section section = {
    "roofline", "Roofline",
    "The roofs are the measured rates of multiply-adds and of reading the largest operands. A test "
    "that fits in a cache can lie above the slope."};

static html_point place(const json_t *test) {
    return (html_point){
        report_positive(test, "operator.flops") / report_positive(test, "operator.bytes"),
        report_speed(test, report_subject(test), "operator.flops"), report_text(test, "run_id")};
}

static int compare_numbers(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The median of a field over the tests of at least `least_bytes`, or NaN if none has it. */
static double median(html_page *page, const json_t *tests, const char *path, double least_bytes) {
    double *values = html_page_allocate(page, json_array_size(tests), sizeof *values);
    if (!values)
        return NAN;
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(tests); i++) {
        const json_t *test = json_array_get(tests, i);
        const double value = report_positive(test, path);
        if (!isnan(value) && report_positive(test, "operator.bytes") >= least_bytes)
            values[count++] = value;
    }
    qsort(values, count, sizeof *values, compare_numbers);
    const double middle = count ? (values[(count - 1) / 2] + values[count / 2]) / 2 : NAN;
    free(values);
    return middle;
}

/* Smaller tests measured the speed of a cache. */
static double memory_roof(html_page *page, const json_t *tests) {
    double most_bytes = 0;
    for (size_t i = 0; i < json_array_size(tests); i++) {
        const json_t *test = json_array_get(tests, i);
        if (!isnan(report_positive(test, "ceiling.gbps")))
            most_bytes = fmax(most_bytes, report_positive(test, "operator.bytes"));
    }
    return median(page, tests, "ceiling.gbps", most_bytes);
}

static void print_chart(html_page *page, const json_t *tests, const html_series *series,
                        size_t series_count) {
    const json_t *first = json_array_get(tests, 0);
    html_label title = html_format("%s", report_text(first, "ceiling.fma_dtype"));
    html_append(&title, " · ", report_threads(first).text);
    const html_roofline chart = {.caption = {.title = title.text},
                                 .gflops = median(page, tests, "ceiling.gflops", 0),
                                 .gbps = memory_roof(page, tests),
                                 .series = series,
                                 .series_count = series_count};
    html_page_enter(page, &section);
    html_print_roofline(page->out, &chart);
}

static void fill_series(html_page *page, json_t *operators, json_t *styles, html_series *series,
                        html_point *points) {
    const char *name;
    json_t *tests;
    json_object_foreach (operators, name, tests) {
        *series++ = (html_series){*name ? name : NULL, report_ordinal(page, styles, name), points,
                                  json_array_size(tests)};
        for (size_t i = 0; i < json_array_size(tests); i++)
            *points++ = place(json_array_get(tests, i));
    }
}

static void print_group(html_page *page, const json_t *tests, json_t *styles) {
    json_t *operators = json_object();
    for (size_t i = 0; i < json_array_size(tests); i++) {
        json_t *test = json_array_get(tests, i);
        report_group_add(page, operators, report_text(test, "operator.name"), test);
    }
    html_series *series = html_page_allocate(page, json_object_size(operators), sizeof *series);
    html_point *points = html_page_allocate(page, json_array_size(tests), sizeof *points);
    if (series && points) {
        fill_series(page, operators, styles, series, points);
        print_chart(page, tests, series, json_object_size(operators));
    }
    free(series);
    free(points);
    json_decref(operators);
}

static bool belongs(const json_t *result) {
    const html_point point = place(result);
    return json_is_object(report_field(result, "ceiling")) && html_can_plot(HTML_LOG10, point.x) &&
           html_can_plot(HTML_LOG10, point.y);
}

void report_rooflines(html_page *page, const json_t *results) {
    json_t *groups = json_object(), *styles = json_object(), *tests;
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *result = json_array_get(results, i);
        const char *dtype = report_text(result, "ceiling.fma_dtype");
        if (belongs(result))
            report_group_add_by(page, groups,
                                json_pack("[s,s]", dtype, report_threads(result).text), result);
    }
    const char *key;
    json_object_foreach (groups, key, tests) {
        print_group(page, tests, styles);
    }
    json_decref(groups);
    json_decref(styles);
}
