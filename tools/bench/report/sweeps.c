/* Speed along each sweep: one key runs along x, and the other keys choose the chart. */
#include "bench/report/sections.h"
#include "html/charts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const html_section section = {
    "sweeps", "Sweeps", "Higher is faster. At each point a peer is shown in its fastest way."};

typedef struct sweep_chart {
    html_page *page;
    json_t *styles; /* a contender looks the same in every chart */
    const char *x_key;
    const char *work;   /* as report_speed takes it */
    json_t *categories; /* the values of x_key, numbered in run order */
    json_t *lines;      /* for each contender, its points as [x, y, run_id] */
    size_t point_count;
} sweep_chart;

static html_label swept_value(const json_t *test, const char *key) {
    return report_value(json_object_get(report_field(test, "sweep.point"), key));
}

/* The key with the most distinct values; the earliest, if several tie. */
static html_label widest_key(html_page *page, const json_t *tests) {
    json_t *values_by_key = json_object(), *value;
    const char *key;
    for (size_t i = 0; i < json_array_size(tests); i++) {
        json_object_foreach (report_field(json_array_get(tests, i), "sweep.point"), key, value) {
            if (!json_object_get(values_by_key, key))
                json_object_set_new(values_by_key, key, json_object());
            report_ordinal(page, json_object_get(values_by_key, key), report_value(value).text);
        }
    }
    html_label widest = {""};
    size_t most = 0;
    json_object_foreach (values_by_key, key, value) {
        if (json_object_size(value) > most) {
            most = json_object_size(value);
            widest = html_format("%s", key);
        }
    }
    json_decref(values_by_key);
    return widest;
}

/* A new object with the swept keys other than x. */
static json_t *facet_of(const json_t *test, const char *x_key) {
    json_t *facet = json_copy(report_field(test, "sweep.point"));
    json_object_del(facet, x_key);
    return facet;
}

static html_label describe_facet(const json_t *test, const char *x_key) {
    html_label label = {""};
    const char *key;
    json_t *value;
    json_object_foreach (report_field(test, "sweep.point"), key, value) {
        if (strcmp(key, x_key) != 0)
            html_append(&label, " · ", html_format("%s %s", key, report_value(value).text).text);
    }
    return label;
}

/* A chart has one unit, and a product's sweep often starts with shapes that reading bounds. */
static bool any_fma_bound(const json_t *tests) {
    for (size_t i = 0; i < json_array_size(tests); i++)
        if (strcmp(report_text(json_array_get(tests, i), "ceiling.bound"), "fma") == 0)
            return true;
    return false;
}

static double fastest_speed(const json_t *test, const json_t *ways, const char *work) {
    double speed = 0;
    for (size_t i = 0; i < json_array_size(ways); i++)
        speed = fmax(speed, report_speed(test, json_array_get(ways, i), work));
    return speed;
}

/* New groups of the contenders that were timed, by the "peer" of "peer/way". */
static json_t *group_ways(const sweep_chart *chart, const json_t *test) {
    const json_t *contenders = report_field(test, "contenders");
    json_t *peers = json_object();
    for (size_t i = 0; i < json_array_size(contenders); i++) {
        json_t *contender = json_array_get(contenders, i);
        html_label peer = html_format("%s", report_text(contender, "name"));
        if (i > 0) /* the subject is never merged with a peer */
            peer.text[strcspn(peer.text, "/")] = '\0';
        if (!isnan(report_speed(test, contender, chart->work)))
            report_group_add(chart->page, peers, peer.text, contender);
    }
    return peers;
}

static void add_test(sweep_chart *chart, const json_t *test) {
    const size_t x =
        report_ordinal(chart->page, chart->categories, swept_value(test, chart->x_key).text);
    json_t *peers = group_ways(chart, test), *ways;
    const char *peer;
    json_object_foreach (peers, peer, ways) {
        json_t *point = json_pack("[f,f,s]", (double)x, fastest_speed(test, ways, chart->work),
                                  report_text(test, "run_id"));
        report_group_add(chart->page, chart->lines, peer, point);
        json_decref(point);
        chart->point_count++;
    }
    json_decref(peers);
}

static void fill_series(const sweep_chart *chart, html_series *series, html_point *points) {
    const char *name;
    json_t *line;
    json_object_foreach (chart->lines, name, line) {
        *series++ = (html_series){name, report_ordinal(chart->page, chart->styles, name), points,
                                  json_array_size(line)};
        for (size_t i = 0; i < json_array_size(line); i++, points++)
            json_unpack(json_array_get(line, i), "[f,f,s]", &points->x, &points->y, &points->name);
    }
}

static void fill_categories(const sweep_chart *chart, const char **categories) {
    const char *name;
    json_t *index;
    json_object_foreach (chart->categories, name, index) {
        *categories++ = name;
    }
}

static void print_chart(const sweep_chart *chart, html_caption caption, const char *unit) {
    html_line_chart lines = {.caption = caption,
                             .x_title = chart->x_key,
                             .y_title = unit,
                             .category_count = json_object_size(chart->categories),
                             .series_count = json_object_size(chart->lines)};
    const char **categories = html_page_allocate(chart->page, lines.category_count, sizeof(char *));
    html_series *series = html_page_allocate(chart->page, lines.series_count, sizeof *series);
    html_point *points = html_page_allocate(chart->page, chart->point_count, sizeof *points);
    if (categories && series && points) {
        fill_categories(chart, categories);
        fill_series(chart, series, points);
        lines.categories = categories;
        lines.series = series;
        html_page_enter(chart->page, &section);
        html_print_lines(chart->page->out, &lines);
    }
    free(categories);
    free(series);
    free(points);
}

static void print_facet(html_page *page, json_t *styles, const json_t *tests, const char *x_key) {
    const bool in_flops = any_fma_bound(tests);
    sweep_chart chart = {.page = page,
                         .styles = styles,
                         .x_key = x_key,
                         .work = in_flops ? "operator.flops" : "operator.bytes",
                         .categories = json_object(),
                         .lines = json_object()};
    for (size_t i = 0; i < json_array_size(tests); i++)
        add_test(&chart, json_array_get(tests, i));
    const json_t *first = json_array_get(tests, 0);
    const html_label detail = describe_facet(first, x_key);
    if (chart.point_count > 0)
        print_chart(&chart, (html_caption){report_text(first, "sweep.of"), detail.text},
                    in_flops ? "GFLOP/s" : "GB/s");
    json_decref(chart.categories);
    json_decref(chart.lines);
}

static void print_sweep(html_page *page, json_t *styles, const json_t *tests) {
    const html_label x_key = widest_key(page, tests);
    json_t *facets = json_object(), *facet;
    for (size_t i = 0; i < json_array_size(tests); i++) {
        json_t *test = json_array_get(tests, i);
        report_group_add_by(page, facets, facet_of(test, x_key.text), test);
    }
    const char *key;
    json_object_foreach (facets, key, facet) {
        print_facet(page, styles, facet, x_key.text);
    }
    json_decref(facets);
}

void report_sweeps(html_page *page, const json_t *results) {
    json_t *sweeps = json_object(), *styles = json_object(), *tests;
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *result = json_array_get(results, i);
        if (json_object_size(report_field(result, "sweep.point")) > 0)
            report_group_add(page, sweeps, report_text(result, "sweep.of"), result);
    }
    const char *key;
    json_object_foreach (sweeps, key, tests) {
        print_sweep(page, styles, tests);
    }
    json_decref(sweeps);
    json_decref(styles);
}
