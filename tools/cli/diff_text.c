#include "cli/diff_text.h"

#include "cli/report.h"
#include "prof/summary.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

enum { MOST_SHAPES = 30 };

typedef struct line {
    char text[4096];
} line;

static void append(line *to, const char *text) {
    const size_t used = strlen(to->text);
    snprintf(to->text + used, sizeof to->text - used, "%s", text);
}

static void append_list(line *to, const json_t *numbers) {
    char number[32];
    append(to, "[");
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        snprintf(number, sizeof number, "%s%" JSON_INTEGER_FORMAT, i ? "," : "",
                 json_integer_value(json_array_get(numbers, i)));
        append(to, number);
    }
    append(to, "]");
}

static void append_operands(line *to, const json_t *operands) {
    for (size_t i = 0; i < json_array_size(operands); i++) {
        append(to, " ");
        append(to, prof_text(json_array_get(operands, i), "dtype"));
        append_list(to, json_object_get(json_array_get(operands, i), "shape"));
    }
}

static double pair_at(const json_t *result, const char *key, size_t i) {
    return json_number_value(json_array_get(json_object_get(result, key), i));
}

static void print_call(const char *side, const json_t *call) {
    if (json_is_null(call)) {
        cli_say("%s: had ended", side);
        return;
    }
    const json_t *settings = json_object_get(call, "settings");
    line operands = {""};
    append_operands(&operands, json_object_get(call, "inputs"));
    append(&operands, " ->");
    append_operands(&operands, json_object_get(call, "outputs"));
    cli_say("%s: call %.0f, %s%s%s", side, prof_number(call, "number"), prof_text(call, "op"),
            operands.text, json_is_true(json_object_get(call, "failed")) ? ", which failed" : "");
    if (*prof_text(call, "range"))
        cli_say("   range       %s", prof_text(call, "range"));
    if (*prof_text(call, "attributes"))
        cli_say("   attributes  %s", prof_text(call, "attributes"));
    cli_say(
        "   settings    level %.0f, arithmetic %s, threads %.0f, isa %s, device %s, samebits %s",
        prof_number(settings, "level"), prof_text(settings, "arithmetic"),
        prof_number(settings, "threads"), prof_text(settings, "isa"), prof_text(settings, "device"),
        prof_text(call, "library"));
    if (*prof_text(call, "kernel"))
        cli_say("   kernel      %s", prof_text(call, "kernel"));
    if (prof_number(call, "graph") > 0)
        cli_say("   graph       %.0f, replay %.0f", prof_number(call, "graph"),
                prof_number(call, "replay"));
    if (prof_number(call, "rank") > 0)
        cli_say("   rank        %.0f", prof_number(call, "rank"));
}

static line word_distance(double ulp) {
    line made;
    snprintf(made.text, sizeof made.text, isnan(ulp) ? "no distance in ULP" : "%.0f ULP", ulp);
    return made;
}

/* False if the tensors were not saved. */
static bool print_difference(const json_t *difference) {
    const json_t *element = json_object_get(difference, "element"),
                 *values = json_object_get(element, "values");
    if (json_is_null(element)) {
        cli_say("%s differs", prof_text(difference, "operand"));
        return false;
    }
    line index = {""};
    append_list(&index, json_object_get(element, "index"));
    cli_say("%s differs first at %s: %s against %s (%s); %.0f of %.0f elements differ (at most %s)",
            prof_text(difference, "operand"), index.text,
            json_string_value(json_array_get(values, 0)),
            json_string_value(json_array_get(values, 1)),
            word_distance(prof_number(element, "ulp")).text, prof_number(element, "differing"),
            prof_number(element, "count"), word_distance(prof_number(element, "max_ulp")).text);
    return true;
}

static const char *explain(const char *cause, const json_t *a, const json_t *b) {
    if (!strcmp(cause, "ended"))
        return "one run ended before it";
    if (!strcmp(cause, "operator"))
        return "the runs call different operators or shapes";
    if (!strcmp(cause, "inputs"))
        return "its inputs already differed";
    if (!strcmp(cause, "arithmetic"))
        return "its inputs were the same, but the runs use different arithmetics";
    return strcmp(prof_text(a, "attributes"), prof_text(b, "attributes")) != 0
               ? "its inputs were the same, but its attributes and outputs differ"
               : "its inputs were the same, and its outputs differ";
}

void cli_print_dump_diff(const json_t *result) {
    if (json_is_true(json_object_get(result, "equal"))) {
        cli_say("equal: %.0f operator call%s read and wrote the same bits%s",
                pair_at(result, "calls", 0), pair_at(result, "calls", 0) == 1 ? "" : "s",
                json_is_true(json_object_get(result, "reordered"))
                    ? ", though their threads took turns in another order"
                    : "");
        return;
    }
    const json_t *a = json_object_get(result, "a"), *b = json_object_get(result, "b"),
                 *first = json_is_null(a) ? b : a,
                 *differences = json_object_get(result, "differences");
    cli_say("the runs part at call %.0f, %s: %s", prof_number(first, "number"),
            prof_text(first, "op"), explain(prof_text(result, "cause"), a, b));
    print_call("A", a);
    print_call("B", b);
    bool has_elements = !json_array_size(differences);
    for (size_t i = 0; i < json_array_size(differences); i++)
        has_elements |= print_difference(json_array_get(differences, i));
    if (!has_elements)
        cli_say("to see the elements, dump both runs anew with SAMEBITS_DUMP_TENSORS=%.0f",
                prof_number(first, "number"));
    if (!json_is_null(a) && !json_is_null(b) &&
        strcmp(prof_text(a, "library"), prof_text(b, "library")) != 0)
        cli_say("the runs used different releases, whose numerics versions may differ; see "
                "CHANGELOG.md");
    if (pair_at(result, "processes", 0) != pair_at(result, "processes", 1))
        cli_say("A has %.0f processes and B has %.0f; a folder that is used twice holds both runs",
                pair_at(result, "processes", 0), pair_at(result, "processes", 1));
    for (size_t i = 0; i < 2; i++)
        if (pair_at(result, "dropped", i) > 0)
            cli_say("%s lacks %.0f calls that could not be written", i ? "B" : "A",
                    pair_at(result, "dropped", i));
}

static void print_shape(const json_t *shape) {
    double counts[2], means[2];
    prof_time_text words[2] = {{"-"}, {"-"}}, ratio = {"-"};
    for (int i = 0; i < 2; i++) {
        const json_t *side = json_object_get(shape, i ? "b" : "a");
        counts[i] = fmax(prof_number(side, "count"), 0);
        means[i] = prof_number(side, "total_ns") / counts[i];
        if (counts[i] > 0)
            words[i] = prof_word_time(means[i]);
    }
    if (isfinite(means[1] / means[0]))
        snprintf(ratio.text, sizeof ratio.text, "%.2f", means[1] / means[0]);
    cli_say("%8.0f %9s %8.0f %9s %6s  %s %s", counts[0], words[0].text, counts[1], words[1].text,
            ratio.text, prof_text(shape, "op"), prof_text(shape, "operands"));
}

void cli_print_profile_diff(const json_t *result) {
    const json_t *shapes = json_object_get(result, "shapes");
    printf("%8s %9s %8s %9s %6s  %s\n", "A tasks", "A mean", "B tasks", "B mean", "B / A",
           "operator and shape, by change in total time");
    for (size_t i = 0; i < json_array_size(shapes) && i < MOST_SHAPES; i++)
        print_shape(json_array_get(shapes, i));
    if (json_array_size(shapes) > MOST_SHAPES)
        printf("and %zu more; --json lists them all\n", json_array_size(shapes) - MOST_SHAPES);
    printf("time in tasks: %s in A, %s in B\n", prof_word_time(pair_at(result, "total_ns", 0)).text,
           prof_word_time(pair_at(result, "total_ns", 1)).text);
}
