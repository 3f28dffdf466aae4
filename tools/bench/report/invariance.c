/* Who kept their bits. Tests with the same contenders share a table, so no table is sparse. */
#include "base/base.h"
#include "bench/report/sections.h"
#include "io/json.h"

static const html_section section = {
    "invariance", "Invariance",
    "Did the bits stay the same on a repeat, another thread count, another batch size and another "
    "instruction set? ✓ held, ✗ broke, – not tested."};

static const char *const invariances[] = {"repeat", "threads", "batch", "isa"};

static const json_t *outcome(const json_t *contender, int invariance) {
    return json_object_get(report_field(contender, "invariances"), invariances[invariance]);
}

static bool was_tested(const json_t *contender) {
    for (int i = 0; i < SB_COUNT(invariances); i++)
        if (json_is_boolean(outcome(contender, i)))
            return true;
    return false;
}

/* A row is {"test": the result, "tested": its contenders that have an outcome}. */
static void add_row(html_page *page, json_t *groups, json_t *result) {
    const json_t *contenders = report_field(result, "contenders");
    json_t *tested = json_array(), *names = json_array();
    for (size_t i = 0; i < json_array_size(contenders); i++) {
        json_t *contender = json_array_get(contenders, i);
        if (!was_tested(contender))
            continue;
        tested = io_json_append(tested, json_incref(contender));
        names = io_json_append(names, json_string(report_text(contender, "name")));
    }
    const bool empty = tested && json_array_size(tested) == 0;
    json_t *row = json_pack("{s:O,s:o}", "test", result, "tested", tested);
    if (!empty)
        report_group_add_by(page, groups, json_incref(names), row);
    json_decref(row);
    json_decref(names);
}

static const json_t *contender_at(const json_t *rows, size_t row, size_t column) {
    return json_array_get(report_field(json_array_get(rows, row), "tested"), column);
}

static void print_contender(FILE *out, const json_t *rows, size_t column) {
    size_t held = 0, tested = 0;
    for (size_t row = 0; row < json_array_size(rows); row++) {
        for (int i = 0; i < SB_COUNT(invariances); i++) {
            const json_t *value = outcome(contender_at(rows, row, column), i);
            held += json_is_true(value);
            tested += json_is_boolean(value);
        }
    }
    html_print(out,
               "<th class=\"first\" colspan=\"%d\">%s <small class=\"%s\">%zu of %zu held</small>"
               "</th>",
               SB_COUNT(invariances), report_text(contender_at(rows, 0, column), "name"),
               held == tested ? "good" : "bad", held, tested);
}

static void print_heading(FILE *out, const json_t *rows, size_t column_count) {
    fputs("<thead><tr><th class=\"name\" rowspan=\"2\">Test</th>", out);
    for (size_t column = 0; column < column_count; column++)
        print_contender(out, rows, column);
    fputs("</tr>\n<tr>", out);
    for (size_t column = 0; column < column_count; column++)
        for (int i = 0; i < SB_COUNT(invariances); i++)
            html_print(out, "<th class=\"minor%s\">%s</th>", i ? "" : " first", invariances[i]);
    fputs("</tr></thead>\n", out);
}

static void print_outcomes(FILE *out, const json_t *contender) {
    static const struct {
        const char *tone, *word, *sign;
    } looks[] = {{"quiet", "not tested", "–"}, {"bad", "broke", "✗"}, {"good", "held", "✓"}};
    for (int i = 0; i < SB_COUNT(invariances); i++) {
        const json_t *value = outcome(contender, i);
        const int look = json_is_true(value) ? 2 : json_is_false(value) ? 1 : 0;
        html_print(out, "<td class=\"%s%s\" title=\"%s\">%s</td>", looks[look].tone,
                   i ? "" : " first", looks[look].word, looks[look].sign);
    }
}

static void print_matrix(FILE *out, const json_t *rows) {
    const size_t column_count = json_array_size(report_field(json_array_get(rows, 0), "tested"));
    html_print(out, "<div class=\"card sheet capped%s\"><table class=\"matrix\">\n",
               column_count > 2 ? " wide" : "");
    print_heading(out, rows, column_count);
    fputs("<tbody>\n", out);
    for (size_t row = 0; row < json_array_size(rows); row++) {
        html_print(out, "<tr><td class=\"name\">%s</td>",
                   report_text(json_array_get(rows, row), "test.run_id"));
        for (size_t column = 0; column < column_count; column++)
            print_outcomes(out, contender_at(rows, row, column));
        fputs("</tr>\n", out);
    }
    fputs("</tbody></table></div>\n", out);
}

void report_invariance(html_page *page, const json_t *results) {
    json_t *groups = json_object(), *rows;
    for (size_t i = 0; i < json_array_size(results); i++)
        add_row(page, groups, json_array_get(results, i));
    const char *key;
    json_object_foreach (groups, key, rows) {
        html_page_enter(page, &section);
        print_matrix(page->out, rows);
    }
    json_decref(groups);
}
