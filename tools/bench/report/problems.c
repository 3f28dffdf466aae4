/* Failures, warnings and missing peers. A message that many tests share is printed once. */
#include "base/base.h"
#include "bench/report/sections.h"

static const html_section section = {"problems", "Failures and warnings", NULL};

enum { TESTS_NAMED = 2 };

static const char *failure_kind(const json_t *result) {
    static const char *const kinds[] = {"failed",       "configuration", "backend or accuracy",
                                        "incompatible", "system",        "other",
                                        "timeout"};
    const json_int_t code = json_integer_value(report_field(result, "result_code"));
    return kinds[code > 0 && code < SB_COUNT(kinds) ? code : 0];
}

static void add_problem(html_page *page, json_t *groups, json_t *result, const char *kind,
                        json_t *message) {
    json_t *problem = json_pack("{s:s,s:o,s:O}", "kind", kind, "message", message, "test", result);
    report_group_add_by(page, groups, json_pack("[s,s]", kind, report_text(problem, "message")),
                        problem);
    json_decref(problem);
}

static void add_warnings(html_page *page, json_t *groups, json_t *result) {
    const json_t *warnings = report_field(result, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_is_string(json_array_get(warnings, i)))
            add_problem(page, groups, result, "warning", json_incref(json_array_get(warnings, i)));
}

static void add_missing_peers(html_page *page, json_t *groups, json_t *result) {
    const json_t *contenders = report_field(result, "contenders");
    for (size_t i = 0; i < json_array_size(contenders); i++) {
        const json_t *peer = json_array_get(contenders, i);
        const char *reason = report_text(peer, "unavailable");
        if (*reason)
            add_problem(page, groups, result, "unavailable",
                        json_sprintf("%s: %s", report_text(peer, "name"), reason));
    }
}

static void print_tests(FILE *out, const json_t *problems) {
    const size_t count = json_array_size(problems);
    const bool folded = count > TESTS_NAMED;
    if (folded)
        html_print(out, "<details><summary>%zu tests</summary>", count);
    for (size_t i = 0; i < count; i++)
        html_print(out, "<div>%s</div>", report_text(json_array_get(problems, i), "test.run_id"));
    if (folded)
        fputs("</details>", out);
}

static void print_rows(FILE *out, json_t *groups, const char *tone) {
    const char *key;
    json_t *problems;
    json_object_foreach (groups, key, problems) {
        const json_t *first = json_array_get(problems, 0);
        html_print(out,
                   "<tr><td class=\"tight\"><span class=\"badge %s\">%s</span></td>"
                   "<td class=\"name\">",
                   tone, report_text(first, "kind"));
        print_tests(out, problems);
        html_print(out, "</td><td class=\"message\">%s</td></tr>\n", report_text(first, "message"));
    }
}

void report_problems(html_page *page, const json_t *results) {
    json_t *failures = json_object(), *warnings = json_object(), *missing = json_object();
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *result = json_array_get(results, i);
        if (report_failed(result))
            add_problem(page, failures, result, failure_kind(result),
                        json_string(report_text(result, "error_msg")));
        add_warnings(page, warnings, result);
        add_missing_peers(page, missing, result);
    }
    if (json_object_size(failures) + json_object_size(warnings) + json_object_size(missing) > 0) {
        html_page_enter(page, &section);
        fputs("<div class=\"card sheet wide capped\"><table>\n"
              "<thead><tr><th>Kind</th><th>Test</th><th>Message</th></tr></thead>\n<tbody>\n",
              page->out);
        print_rows(page->out, failures, "bad");
        print_rows(page->out, warnings, "warn");
        print_rows(page->out, missing, "quiet");
        fputs("</tbody></table></div>\n", page->out);
    }
    json_decref(failures);
    json_decref(warnings);
    json_decref(missing);
}
