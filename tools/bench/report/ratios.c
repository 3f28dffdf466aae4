/* Speed over the fastest peer: a chart for each target set and thread count. */
#include "bench/report/sections.h"
#include "html/charts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const html_section section = {
    "ratios", "Speed against the fastest peer",
    "Right of the line at 1 is faster than the peer named. Whiskers are 95% intervals; a grey "
    "one includes 1."};

static bool is_one_sweep(const json_t *tests) {
    const char *first = report_text(json_array_get(tests, 0), "sweep.of");
    for (size_t i = 1; i < json_array_size(tests); i++)
        if (strcmp(first, report_text(json_array_get(tests, i), "sweep.of")) != 0)
            return false;
    return *first != '\0';
}

/* Room is short, so the name leaves out what the chart's caption says. */
static html_label bar_name(const json_t *test, bool one_sweep) {
    html_label point = {""};
    const char *key;
    json_t *value;
    json_object_foreach (report_field(test, "sweep.point"), key, value) {
        if (json_is_integer(value) && strcmp(key, "threads") != 0)
            html_append(&point, " ", html_format("%s %s", key, report_value(value).text).text);
        else if (json_is_string(value))
            html_append(&point, " ", json_string_value(value));
    }
    if (!*point.text)
        return html_format("%s", report_text(test, "run_id"));
    return one_sweep ? point : html_format("%s %s", report_text(test, "sweep.of"), point.text);
}

static html_bar make_bar(const json_t *test, bool one_sweep) {
    html_bar bar = {.name = bar_name(test, one_sweep),
                    .note = report_text(test, "ratio.peer"),
                    .tooltip = report_text(test, "run_id"),
                    .value = report_positive(test, "ratio.median"),
                    .low = report_positive(test, "ratio.low"),
                    .high = report_positive(test, "ratio.high")};
    bar.tone = bar.low > 1 ? HTML_GOOD : bar.high < 1 ? HTML_BAD : HTML_QUIET;
    return bar;
}

static void add_target(html_label *detail, const json_t *test, const char *path, const char *name) {
    const double target = report_positive(test, path);
    if (!isnan(target))
        html_append(detail, "", html_format(" (%s %g)", name, target).text);
}

static html_label summarise(const json_t *tests, double geometric_mean, double lowest) {
    const json_t *first = json_array_get(tests, 0);
    const size_t count = json_array_size(tests);
    html_label detail = html_format("geometric mean %.3f", geometric_mean);
    add_target(&detail, first, "target.geomean", "target");
    html_append(&detail, " · ", html_format("lowest %.3f", lowest).text);
    add_target(&detail, first, "target.floor", "floor");
    html_append(&detail, " · ", html_format("%zu test%s", count, count == 1 ? "" : "s").text);
    return detail;
}

static html_label make_title(const json_t *first, bool one_sweep) {
    const char *set = report_text(first, "target.set");
    const char *otherwise = one_sweep ? report_text(first, "sweep.of") : "In no target set";
    html_label title = html_format("%s", *set ? set : otherwise);
    html_append(&title, " · ", report_threads(first).text);
    return title;
}

static void print_group(html_page *page, const json_t *tests) {
    const size_t count = json_array_size(tests);
    html_bar *bars = html_page_allocate(page, count, sizeof *bars);
    if (!bars)
        return;
    const bool one_sweep = is_one_sweep(tests);
    double log_sum = 0, lowest = INFINITY, highest = 0;
    for (size_t i = 0; i < count; i++) {
        bars[i] = make_bar(json_array_get(tests, i), one_sweep);
        log_sum += log(bars[i].value);
        lowest = fmin(lowest, bars[i].value);
        highest = fmax(highest, bars[i].value);
    }
    const html_label title = make_title(json_array_get(tests, 0), one_sweep);
    const html_label detail = summarise(tests, exp(log_sum / (double)count), lowest);
    /* On a linear scale, one large win would flatten every other bar. */
    const html_bar_chart chart = {.caption = {title.text, detail.text},
                                  .unit = "×",
                                  .scale = highest > 3 ? HTML_LOG2 : HTML_LINEAR,
                                  .baseline = 1,
                                  .bars = bars,
                                  .bar_count = count};
    html_page_enter(page, &section);
    html_print_bars(page->out, &chart);
    free(bars);
}

void report_ratios(html_page *page, const json_t *results) {
    json_t *groups = json_object(), *tests;
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *result = json_array_get(results, i);
        if (isnan(report_positive(result, "ratio.median")))
            continue;
        const char *set = report_text(result, "target.set");
        report_group_add_by(page, groups, json_pack("[s,s]", set, report_threads(result).text),
                            result);
    }
    const char *key;
    json_object_foreach (groups, key, tests) {
        print_group(page, tests);
    }
    json_decref(groups);
}
