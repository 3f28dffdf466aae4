#include "prof/page.h"

#include "html/charts.h"
#include "html/page.h"
#include "io/failure.h"
#include "prof/summary.h"

#include <math.h>
#include <string.h>

enum { MOST_BARS = 12, MOST_SERIES = 8, MOST_POINTS = 200 };

static void print_tile(FILE *out, const char *value, const char *title, const char *tone) {
    html_print(out,
               "<div class=\"card tile\"><b class=\"%s tight\">%s</b> <small>%s</small></div>\n",
               tone, value, title);
}

static void print_header(FILE *out, const json_t *summary) {
    const double dropped = prof_number(summary, "dropped");
    html_print(out,
               "<div class=\"summary\">\n<dl class=\"card\">\n<dt>Program</dt><dd>%s</dd>\n"
               "<dt>Machine</dt><dd>%s</dd>\n<dt>Processes</dt><dd>%s</dd>\n"
               "<dt>Level</dt><dd>%s</dd>\n</dl>\n",
               prof_text(summary, "programs"), prof_text(summary, "hosts"),
               html_number(prof_number(summary, "processes")).text,
               prof_text(summary, "task_time"));
    print_tile(out, html_format("%.0f", prof_number(summary, "tasks")).text, "tasks", "");
    print_tile(out, prof_word_time(prof_number(summary, "task_ns")).text, "in tasks", "");
    print_tile(out, prof_word_time(prof_number(summary, "span_ns")).text, "first to last", "");
    print_tile(out, html_format("%.0f", dropped).text, "dropped", dropped > 0 ? "bad" : "quiet");
    fputs("</div>\n", out);
}

static void print_advice(html_page *page, const json_t *summary) {
    static const html_section section = {"advice", "Advice", NULL};
    json_t *item;
    size_t i;
    json_array_foreach (json_object_get(summary, "notes"), i, item) {
        html_page_enter(page, &section);
        html_print(page->out, "<p class=\"card warn\">%s</p>\n", json_string_value(item));
    }
    json_array_foreach (json_object_get(summary, "advice"), i, item) {
        html_page_enter(page, &section);
        html_print(page->out, "<p class=\"card\"><b>%s</b><br>%s</p>\n", prof_text(item, "topic"),
                   prof_text(item, "text"));
    }
}

static void print_breakdown(html_page *page, const json_t *rows, html_caption caption) {
    static const html_section section = {"breakdown", "Breakdown", "Shares of the time in tasks."};
    html_bar bars[MOST_BARS];
    html_label tooltips[MOST_BARS];
    prof_time_text times[MOST_BARS];
    size_t count = 0;
    for (const json_t *row; count < MOST_BARS && (row = json_array_get(rows, count)); count++) {
        times[count] = prof_word_time(prof_number(row, "total_ns"));
        tooltips[count] =
            html_format("%s: %.0f tasks", prof_text(row, "name"), prof_number(row, "count"));
        bars[count] = (html_bar){html_format("%s", prof_text(row, "name")),
                                 times[count].text,
                                 tooltips[count].text,
                                 100 * prof_number(row, "time_share"),
                                 NAN,
                                 NAN,
                                 HTML_PLAIN};
    }
    if (!count)
        return;
    html_page_enter(page, &section);
    html_print_bars(page->out, &(html_bar_chart){caption, "%", HTML_LINEAR, 0, bars, count});
}

/* The points of one operator whose arithmetic is held to that peak. */
static size_t place_points(const json_t *shapes, const char *name, const char *peak,
                           html_point *points, size_t room) {
    size_t count = 0, i;
    json_t *row;
    json_array_foreach (shapes, i, row) {
        const double gflops = prof_number(row, "gflops"), gbps = prof_number(row, "gbps");
        if (count < room && gflops > 0 && gbps > 0 && !strcmp(prof_text(row, "name"), name) &&
            !strcmp(prof_text(row, "peak"), peak))
            points[count++] = (html_point){gflops / gbps, gflops, prof_text(row, "operands")};
    }
    return count;
}

static void print_roofline(html_page *page, const json_t *summary, const prof_ceilings *ceilings,
                           int peak) {
    static const html_section section = {
        "roofline", "Roofline",
        "A point for each shape of the heaviest operators, under what all the machine's threads "
        "can do. Data that stays in a cache can pass the slope, which is main memory's."};
    const json_t *operators = json_object_get(summary, "operators");
    html_series series[MOST_SERIES];
    html_point points[MOST_POINTS];
    size_t count = 0, used = 0;
    for (size_t i = 0; i < json_array_size(operators) && count < MOST_SERIES; i++) {
        const char *name = prof_text(json_array_get(operators, i), "name");
        const size_t placed = place_points(json_object_get(summary, "shapes"), name,
                                           prof_peak_name(peak), points + used, MOST_POINTS - used);
        if (placed)
            series[count++] = (html_series){name, i, points + used, placed};
        used += placed;
    }
    if (!count)
        return;
    const html_label title = html_format("%s, %d threads", prof_peak_name(peak), ceilings->threads);
    html_page_enter(page, &section);
    html_print_roofline(page->out,
                        &(html_roofline){{title.text, NULL},
                                         ceilings->gflops[PROF_ALL_THREADS][peak],
                                         ceilings->gbps[PROF_ALL_THREADS][PROF_SIZES - 1],
                                         series,
                                         count});
}

static void print_number(FILE *out, const char *text) {
    html_print(out, "<td class=\"number\">%s</td>", text);
}

static void print_shape(FILE *out, const json_t *row) {
    const double total = prof_number(row, "total_ns"), count = prof_number(row, "count");
    html_print(out, "<tr><td class=\"name\">%s <code>%s</code><small>%s</small></td>",
               prof_text(row, "name"), prof_text(row, "operands"), prof_text(row, "kernel"));
    print_number(out, html_number(prof_number(row, "level")).text);
    print_number(out, prof_text(row, "arithmetic"));
    print_number(out, html_format("%.0f", count).text);
    print_number(out, prof_word_time(total).text);
    print_number(out, prof_word_time(total / count).text);
    print_number(out, html_number(prof_number(row, "workers")).text);
    print_number(out, html_number(prof_number(row, "gflops")).text);
    print_number(out, html_number(prof_number(row, "gbps")).text);
    print_number(out, html_number(100 * prof_number(row, "ceiling_share")).text);
    fputs("</tr>\n", out);
}

static void print_shapes(html_page *page, const json_t *shapes) {
    static const html_section section = {"shapes", "By operator and shape",
                                         "The heaviest first. op_summary.csv has every task."};
    static const char *const headings[] = {"Level",   "Arithmetic", "Tasks", "Total",       "Mean",
                                           "Workers", "GFLOP/s",    "GB/s",  "% of ceiling"};
    if (!json_array_size(shapes))
        return;
    html_page_enter(page, &section);
    fputs("<div class=\"card wide sheet capped\"><table>\n<thead><tr><th>Operator</th>", page->out);
    for (size_t i = 0; i < sizeof headings / sizeof *headings; i++)
        html_print(page->out, "<th class=\"number\">%s</th>", headings[i]);
    fputs("</tr></thead>\n<tbody>\n", page->out);
    for (size_t i = 0; i < json_array_size(shapes); i++)
        print_shape(page->out, json_array_get(shapes, i));
    fputs("</tbody></table></div>\n", page->out);
}

static void print_ranks(html_page *page, const json_t *summary) {
    static const html_section section = {
        "ranks", "Ranks",
        "The slowest first: the one that waits least for the others. Communication is uncovered "
        "while nothing is computed beside it."};
    static const char *const columns[][2] = {{"Computing", "computing_ns"},
                                             {"Uncovered communication", "uncovered_ns"},
                                             {"Idle", "idle_ns"},
                                             {"All communication", "communication_ns"}};
    enum { COLUMNS = sizeof columns / sizeof *columns };
    json_t *row;
    size_t at;
    if (isnan(prof_number(summary, "slowest_rank")))
        return;
    html_page_enter(page, &section);
    fputs("<div class=\"card wide sheet capped\"><table>\n<thead><tr><th>Rank</th>", page->out);
    for (int i = 0; i < COLUMNS; i++)
        html_print(page->out, "<th class=\"number\">%s</th>", columns[i][0]);
    fputs("</tr></thead>\n<tbody>\n", page->out);
    json_array_foreach (json_object_get(summary, "ranks"), at, row) {
        html_print(page->out, "<tr><td class=\"name\">%s</td>",
                   html_format("%.0f%s", prof_number(row, "rank"), at ? "" : ", the slowest").text);
        for (int i = 0; i < COLUMNS; i++)
            print_number(page->out, prof_word_time(prof_number(row, columns[i][1])).text);
        fputs("</tr>\n", page->out);
    }
    fputs("</tbody></table></div>\n", page->out);
}

sb_status prof_write_page(const json_t *summary, const prof_ceilings *ceilings, const char *path) {
    html_page page;
    IO_TRY(html_page_open(&page, "samebits profile"));
    print_header(page.out, summary);
    print_advice(&page, summary);
    print_ranks(&page, summary);
    print_breakdown(&page, json_object_get(summary, "operators"),
                    (html_caption){"By operator", NULL});
    print_breakdown(&page, json_object_get(summary, "ranges"),
                    (html_caption){"By range", "Each task counts under its innermost range."});
    for (int peak = 0; peak < PROF_PEAKS; peak++)
        print_roofline(&page, summary, ceilings, peak);
    print_shapes(&page, json_object_get(summary, "shapes"));
    return html_page_save(&page, path);
}
