#include "prof/spelling.h"

#include "io/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

prof_number_text prof_exact_number(double value, bool is_single) {
    prof_number_text made;
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(made.text, sizeof made.text, "%.*g", digits, value);
        if (isnan(value) ||
            (is_single ? strtof(made.text, NULL) : strtod(made.text, NULL)) == value)
            break;
    }
    return made;
}

prof_scalars_text prof_word_scalars(const char *const *names, const double *values, int count) {
    prof_scalars_text made = {""};
    for (int i = 0, used = 0; i < count; i++)
        used += snprintf(made.text + used, sizeof made.text - (size_t)used, "%s%.128s=%s",
                         i ? " " : "", names[i], prof_exact_number(values[i], false).text);
    return made;
}

/* Perfetto takes the end of "name\\" for an escaped quote, so a backslash goes by its number. */
char *prof_quote(const char *text) {
    json_t *value = io_json_text(text);
    char *usual = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
    char *quoted = usual ? calloc(3 * strlen(usual) + 1, 1) : NULL, *end = quoted;
    for (const char *next = usual; quoted && *next; next++) {
        const bool is_backslash = next[0] == '\\' && next[1] == '\\';
        *end++ = *next;
        if (is_backslash) {
            end = stpcpy(end, "u005c");
            next++;
        }
    }
    json_decref(value);
    free(usual);
    return quoted;
}

prof_time_text prof_word_time(double ns) {
    static const char *const units[] = {"ns", "us", "ms", "s"};
    prof_time_text made;
    int unit = 0;
    for (; unit < 3 && fabs(ns) >= 999.5; unit++)
        ns /= 1000;
    snprintf(made.text, sizeof made.text, fabs(ns) < 999.5 ? "%.3g %s" : "%.0f %s", ns,
             units[unit]);
    return made;
}
