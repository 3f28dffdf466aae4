/* The header: how many tests passed, and where and when they ran. */
#include "bench/report/sections.h"

#include <math.h>
#include <string.h>

enum { MOST_VALUES = 4 };

typedef html_label describer(const json_t *result);

static const json_t *first_node(const json_t *result) {
    return json_array_get(report_field(result, "environment.cluster"), 0);
}

static html_label describe_machine(const json_t *result) {
    const json_t *node = first_node(result);
    html_label label = html_format("%s", report_text(node, "machine.cpu_model"));
    const double cores = report_positive(node, "machine.cores");
    const double memory = report_positive(node, "machine.memory_gb");
    if (!isnan(cores))
        html_append(&label, ", ", html_format("%g core%s", cores, cores == 1 ? "" : "s").text);
    if (!isnan(memory))
        html_append(&label, ", ", html_format("%s GB", html_number(memory).text).text);
    const json_t *accelerators = report_field(node, "machine.accelerators");
    for (size_t i = 0; i < json_array_size(accelerators); i++)
        html_append(&label, ", ", report_text(json_array_get(accelerators, i), "model"));
    return label;
}

/* InfiniMetrics writes "unknown" for what it does not know. */
static const char *known_text(const json_t *object, const char *key) {
    const char *text = report_text(object, key);
    return strcmp(text, "unknown") != 0 ? text : "";
}

static html_label describe_library(const json_t *result) {
    html_label label = {""};
    const json_t *libraries = report_field(first_node(result), "framework");
    for (size_t i = 0; i < json_array_size(libraries); i++) {
        html_append(&label, ", ", known_text(json_array_get(libraries, i), "name"));
        html_append(&label, " ", known_text(json_array_get(libraries, i), "version"));
    }
    const double numerics = report_positive(result, "numerics_version");
    if (!isnan(numerics))
        html_append(&label, ", ", html_format("numerics version %g", numerics).text);
    return label;
}

/* A folder may mix runs, so this lists each distinct description. */
static void print_distinct(html_page *page, const json_t *results, const char *title,
                           describer *describe) {
    json_t *seen = json_object();
    for (size_t i = 0; i < json_array_size(results); i++) {
        const html_label label = describe(json_array_get(results, i));
        const size_t count = json_object_size(seen);
        if (*label.text && report_ordinal(page, seen, label.text) == count && count < MOST_VALUES)
            html_print(page->out, "<dt>%s</dt><dd>%s</dd>\n", count ? "" : title, label.text);
    }
    if (json_object_size(seen) > MOST_VALUES)
        html_print(page->out, "<dt></dt><dd>and %zu more</dd>\n",
                   json_object_size(seen) - MOST_VALUES);
    json_decref(seen);
}

static void print_time(FILE *out, const json_t *results) {
    const char *first = "", *last = "";
    for (size_t i = 0; i < json_array_size(results); i++) {
        const char *time = report_text(json_array_get(results, i), "time");
        if (*time && (!*first || strcmp(time, first) < 0))
            first = time;
        if (strcmp(time, last) > 0)
            last = time;
    }
    if (strcmp(first, last) != 0)
        html_print(out, "<dt>Time</dt><dd>%s to %s</dd>\n", first, last);
    else
        html_print(out, "<dt>Time</dt><dd>%s</dd>\n", *first ? first : "not recorded");
}

static void print_tile(FILE *out, size_t count, const char *title, const char *tone) {
    html_print(out, "<div class=\"card tile\"><b class=\"%s\">%zu</b> <small>%s</small></div>\n",
               count ? tone : "quiet", count, title);
}

void report_header(html_page *page, const json_t *results) {
    size_t failed = 0, warned = 0;
    for (size_t i = 0; i < json_array_size(results); i++) {
        failed += report_failed(json_array_get(results, i));
        warned += json_array_size(report_field(json_array_get(results, i), "warnings")) > 0;
    }
    fputs("<div class=\"summary\">\n<dl class=\"card\">\n", page->out);
    print_distinct(page, results, "Machine", describe_machine);
    print_distinct(page, results, "Library", describe_library);
    print_time(page->out, results);
    fputs("</dl>\n", page->out);
    print_tile(page->out, json_array_size(results) - failed, "passed", "good");
    print_tile(page->out, failed, "failed", "bad");
    print_tile(page->out, warned, "with warnings", "warn");
    fputs("</div>\n", page->out);
}
