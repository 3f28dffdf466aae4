#include "bench/report/fields.h"

#include "html/axis.h"

#include <math.h>
#include <string.h>

json_t *report_field(const json_t *object, const char *path) {
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        object = json_object_get(object, html_format("%.*s", (int)(dot - path), path).text);
    return json_object_get(object, path);
}

const char *report_text(const json_t *object, const char *path) {
    const char *text = json_string_value(report_field(object, path));
    return text ? text : "";
}

double report_number(const json_t *object, const char *path) {
    const json_t *value = report_field(object, path);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static double positive(double value) { return html_can_plot(HTML_LOG10, value) ? value : NAN; }

double report_positive(const json_t *object, const char *path) {
    return positive(report_number(object, path));
}

html_label report_value(const json_t *value) {
    if (json_is_string(value))
        return html_format("%s", json_string_value(value));
    if (json_is_integer(value))
        return html_format("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_boolean(value))
        return html_format("%s", json_is_true(value) ? "true" : "false");
    return json_is_real(value) ? html_number(json_real_value(value)) : (html_label){""};
}

html_label report_threads(const json_t *result) {
    const double count = report_positive(result, "operator.threads");
    if (isnan(count))
        return (html_label){""};
    return html_format("%g thread%s", count, count == 1 ? "" : "s");
}

bool report_failed(const json_t *result) {
    /* In this format "success" is a code too: 0 is the good one. */
    const double code = report_number(result, "result_code");
    const double either = isnan(code) ? report_number(result, "success") : code;
    return isnan(either) ? *report_text(result, "error_msg") != '\0' : either != 0;
}

json_t *report_subject(const json_t *result) {
    return json_array_get(report_field(result, "contenders"), 0);
}

double report_speed(const json_t *result, const json_t *contender, const char *work) {
    const double milliseconds = report_positive(contender, "latency.median");
    return positive(report_positive(result, work) / milliseconds / 1e6);
}

json_t *report_metric(const json_t *result, size_t index) {
    const json_t *metrics = report_field(result, "metrics");
    const size_t count = json_array_size(metrics);
    return index < count ? json_array_get(metrics, index)
                         : json_array_get(report_field(result, "other_metrics"), index - count);
}
