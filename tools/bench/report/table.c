/* The table of every result. A column that no result fills is left out. */
#include "base/base.h"
#include "bench/report/sections.h"

#include <math.h>
#include <string.h>

static const html_section section = {"results", "All results", NULL};

static html_label describe_operands(const json_t *result) {
    html_label label = {""};
    const json_t *inputs = report_field(result, "operator.inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        html_append(&label, ", ", report_value(json_array_get(inputs, i)).text);
    html_append(&label, " → ", report_text(result, "operator.output"));
    return label;
}

static html_label describe_settings(const json_t *result) {
    html_label label = report_threads(result);
    const html_label level = report_value(report_field(result, "operator.level"));
    if (*level.text)
        html_append(&label, " · ", html_format("level %s", level.text).text);
    html_append(&label, " · ", report_text(result, "arithmetic"));
    html_append(&label, " · ", report_text(result, "operator.isa"));
    return label;
}

static void print_test(FILE *out, const json_t *result) {
    html_print(out, "<b>%s</b><small>%s</small>", report_text(result, "run_id"),
               report_text(result, "testcase"));
    const char *original = report_text(result, "original_testcase");
    if (*original)
        html_print(out, "<small>in place of %s</small>", original);
    html_print(out, "<small>%s</small><small title=\"%s\">%s</small>",
               describe_operands(result).text, report_text(result, "operator.kernel"),
               describe_settings(result).text);
}

static void print_status(FILE *out, const json_t *result) {
    const bool failed = report_failed(result);
    html_print(out, "<span class=\"badge %s\">%s</span>", failed ? "bad" : "good",
               failed ? "failed" : "passed");
    const char *verdict = report_text(result, "gate.verdict");
    if (*verdict)
        html_print(out, "<small class=\"%s\">gate %s</small>",
                   strcmp(verdict, "met") != 0 ? "warn" : "quiet", html_shorten(verdict, 16).text);
}

static void print_metric(FILE *out, const json_t *metric) {
    const html_label value = report_value(report_field(metric, "value"));
    const char *name = report_text(metric, "name"), *file = report_text(metric, "raw_data_url");
    const size_t row_count = json_array_size(report_field(metric, "rows"));
    if (!*name)
        return;
    html_print(out, "<div class=\"pair\"><span class=\"quiet\">%s</span> ", name);
    if (*value.text)
        html_print(out, "<span>%s %s</span>", value.text, report_text(metric, "unit"));
    else if (row_count > 0)
        html_print(out, "<span>%zu row%s</span>", row_count, row_count == 1 ? "" : "s");
    else
        html_print(out, "<span title=\"%s\">%s</span>", file, *file ? "in a CSV file" : "–");
    fputs("</div>", out);
}

static void print_metrics(FILE *out, const json_t *result) {
    const json_t *metric;
    for (size_t i = 0; (metric = report_metric(result, i)); i++)
        print_metric(out, metric);
}

static void print_latency(FILE *out, const json_t *result) {
    const json_t *latency = report_field(report_subject(result), "latency");
    const double low = report_number(latency, "low"), high = report_number(latency, "high");
    html_print(out, "%s", html_number(report_number(latency, "median")).text);
    if (!isnan(low) && !isnan(high))
        html_print(out, "<small>%s to %s</small>", html_number(low).text, html_number(high).text);
}

static void print_share(FILE *out, const json_t *result) {
    html_print(out, "%s%%<small>%s</small>",
               html_number(100 * report_positive(result, "ceiling.share")).text,
               html_shorten(report_text(result, "ceiling.bound"), 16).text);
}

static void print_error(FILE *out, const json_t *result) {
    const json_t *accuracy = report_field(report_subject(result), "accuracy");
    html_print(out, "<span class=\"%s\">%s abs</span><small>%s rel</small>",
               json_is_false(report_field(accuracy, "pass")) ? "bad" : "",
               html_number(report_number(accuracy, "max_abs_error")).text,
               html_number(report_number(accuracy, "max_rel_error")).text);
}

static const char *digest(const json_t *result) {
    const char *own = report_text(result, "operator.digest");
    return *own ? own : report_text(report_subject(result), "digest");
}

static void print_digest(FILE *out, const json_t *result) {
    html_print(out, "<code>%s</code>", digest(result));
}

static bool always(const json_t *result) { return result != NULL; }
static bool has_metrics(const json_t *result) { return report_metric(result, 0) != NULL; }
static bool has_digest(const json_t *result) { return *digest(result) != '\0'; }

static bool has_latency(const json_t *result) {
    return !isnan(report_number(report_subject(result), "latency.median"));
}

static bool has_share(const json_t *result) {
    return !isnan(report_positive(result, "ceiling.share"));
}

static bool has_error(const json_t *result) {
    return json_is_object(report_field(report_subject(result), "accuracy"));
}

static const struct {
    const char *title, *detail, *style;
    bool (*is_filled)(const json_t *result);
    void (*print)(FILE *out, const json_t *result);
} columns[] = {
    {"Test", NULL, "name", always, print_test},
    {"Status", NULL, "tight", always, print_status},
    {"Metrics", NULL, "", has_metrics, print_metrics},
    {"Median, ms", "95% interval", "number", has_latency, print_latency},
    {"Of ceiling", "bound by", "number", has_share, print_share},
    {"Largest error", NULL, "number", has_error, print_error},
    {"Digest", NULL, "digest", has_digest, print_digest},
};

static void print_row(FILE *out, const json_t *result, const bool *shown) {
    fputs("<tr>", out);
    for (int column = 0; column < SB_COUNT(columns); column++) {
        if (!shown[column])
            continue;
        html_print(out, "<td class=\"%s\">", columns[column].style);
        if (columns[column].is_filled(result))
            columns[column].print(out, result);
        fputs("</td>", out);
    }
    fputs("</tr>\n", out);
}

void report_table(html_page *page, const json_t *results) {
    bool shown[SB_COUNT(columns)] = {false};
    html_page_enter(page, &section);
    fputs("<div class=\"card sheet wide\"><table>\n<thead><tr>", page->out);
    for (int column = 0; column < SB_COUNT(columns); column++) {
        for (size_t i = 0; i < json_array_size(results) && !shown[column]; i++)
            shown[column] = columns[column].is_filled(json_array_get(results, i));
        if (shown[column])
            html_print(page->out, "<th class=\"%s\">%s<small>%s</small></th>",
                       columns[column].style, columns[column].title, columns[column].detail);
    }
    fputs("</tr></thead>\n<tbody>\n", page->out);
    for (size_t i = 0; i < json_array_size(results); i++)
        print_row(page->out, json_array_get(results, i), shown);
    fputs("</tbody></table></div>\n", page->out);
}
