#include "bench/config.h"

#include "io/near_names.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double bench_number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

sb_bench_code bench_refuse(const char *key, const json_t *value, const char *wanted) {
    enum { SHOWN = 80 };
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    sb_fail(SB_ERROR_INVALID, "%s is %.*s%s, but must be %s", key, SHOWN, text ? text : "missing",
            text && strlen(text) > SHOWN ? "..." : "", wanted);
    free(text);
    return SB_BENCH_CONFIG;
}

bool bench_as_number(const json_t *value, double *number) {
    if (!json_is_string(value)) {
        *number = json_number_value(value);
        return json_is_number(value);
    }
    char *end;
    *number = strtod(json_string_value(value), &end);
    return end != json_string_value(value) && !*end && isfinite(*number);
}

bool bench_as_integer(const json_t *value, int64_t *integer) {
    double number;
    if (json_is_integer(value))
        *integer = json_integer_value(value);
    else if (bench_as_number(value, &number) && fabs(number) <= 0x1p53 && number == floor(number))
        *integer = (int64_t)number;
    else
        return false;
    return true;
}

sb_bench_code bench_read_integer(const json_t *object, const char *key, int64_t low, int64_t high,
                                 int64_t *value) {
    const json_t *given = io_get(object, key);
    int64_t integer;
    if (!given)
        return SB_BENCH_OK;
    if (bench_as_integer(given, &integer) && integer >= low && integer <= high) {
        *value = integer;
        return SB_BENCH_OK;
    }
    char wanted[80];
    snprintf(wanted, sizeof wanted, "a whole number from %" PRId64 " to %" PRId64, low, high);
    return bench_refuse(key, given, wanted);
}

sb_bench_code bench_read_number(const json_t *object, const char *key, double low, double high,
                                double *value) {
    const json_t *given = io_get(object, key);
    double number;
    if (!given)
        return SB_BENCH_OK;
    if (bench_as_number(given, &number) && number >= low && number <= high) {
        *value = number;
        return SB_BENCH_OK;
    }
    char wanted[80];
    snprintf(wanted, sizeof wanted, "a number from %g to %g", low, high);
    return bench_refuse(key, given, wanted);
}

sb_bench_code bench_read_text(const json_t *object, const char *key, const char **value) {
    const json_t *given = io_get(object, key);
    if (given && !json_is_string(given))
        return bench_refuse(key, given, "text");
    *value = given ? json_string_value(given) : *value;
    return SB_BENCH_OK;
}

sb_bench_code bench_read_switch(const json_t *object, const char *key, bool *value) {
    const json_t *given = io_get(object, key);
    if (given && !json_is_boolean(given))
        return bench_refuse(key, given, "true or false");
    *value = given ? json_is_true(given) : *value;
    return SB_BENCH_OK;
}

sb_bench_code bench_read_list(const json_t *object, const char *key, json_t **value) {
    *value = io_get(object, key);
    return !*value || json_is_array(*value) ? SB_BENCH_OK : bench_refuse(key, *value, "a list");
}

sb_bench_code bench_read_object(const json_t *object, const char *key, json_t **value) {
    *value = io_get(object, key);
    return !*value || json_is_object(*value) ? SB_BENCH_OK : bench_refuse(key, *value, "an object");
}

bool bench_spells(const char *text, const char *name) {
    for (;; text++, name++) {
        text += strspn(text, "_");
        name += strspn(name, "_");
        if (!*name)
            return !*text || *text == '.';
        if (tolower((unsigned char)*text) != tolower((unsigned char)*name))
            return false;
    }
}

int bench_find_name(const char *text, const char *const *names) {
    for (int i = 0; names[i]; i++)
        if (bench_spells(text, names[i]))
            return i;
    return -1;
}

sb_bench_code bench_refuse_contradiction(const sb_bench_test *test, const char *key) {
    return BENCH_INVALID("the testcase names %.80s, but %s is '%.80s'; change one of them",
                         test->name, key, io_text_at(test->config, key));
}

sb_bench_code bench_read_choice(const json_t *object, const char *key, const char *const *names,
                                int *choice) {
    const char *text = io_text_at(object, key);
    char wanted[256] = "one of";
    if (!io_get(object, key))
        return SB_BENCH_OK;
    for (int i = 0; names[i]; i++) {
        if (bench_spells(text, names[i]) && !strchr(text, '.')) {
            *choice = i;
            return SB_BENCH_OK;
        }
        const size_t used = strlen(wanted);
        snprintf(wanted + used, sizeof wanted - used, "%s %s", i ? "," : "", names[i]);
    }
    return bench_refuse(key, io_get(object, key), wanted);
}

sb_bench_code bench_read_named_setting(const json_t *object, sb_setting setting, int *value) {
    const char *text = NULL;
    BENCH_TRY(bench_read_text(object, sb_setting_describe(setting)->name, &text));
    return sb_bench_code_of(text ? sb_setting_parse(setting, text, value) : SB_OK);
}

sb_bench_code bench_read_settings(const json_t *object, sb_options *settings) {
    int64_t level = settings->level, threads = settings->threads;
    BENCH_TRY(bench_read_integer(object, "level", SB_LEVEL_OFF, SB_LEVEL_BATCH, &level));
    BENCH_TRY(bench_read_integer(object, "threads", 1, SB_MAX_THREADS, &threads));
    settings->level = (int)level;
    settings->threads = (int)threads;
    BENCH_TRY(bench_read_named_setting(object, SB_SETTING_ISA, &settings->isa));
    return bench_read_named_setting(object, SB_SETTING_ARITHMETIC, &settings->arithmetic);
}

static bool offer(io_near_names *near, const char *const *names) {
    for (; names && *names; names++) {
        if (!strcmp(*names, near->wanted))
            return true;
        io_near_names_offer(near, *names);
    }
    return false;
}

const char *bench_nearest_key(const char *key, const json_t *value, const char *const *known,
                              const char *const *more) {
    io_near_names near = {.wanted = key};
    const bool is_comment = key[0] == '_' || !strcmp(key, "comment") || !strcmp(key, "description");
    return is_comment || json_is_null(value) || offer(&near, known) || offer(&near, more)
               ? NULL
               : near.names[0];
}

sb_bench_code bench_refuse_key(const char *where, const char *key, const char *nearest) {
    return BENCH_INVALID("unknown key '%.80s' in %s; the nearest that this test knows is '%s'. To "
                         "keep it as a comment, put _ before it",
                         key, where, nearest);
}

sb_bench_code bench_check_keys(const char *where, json_t *object, const char *const *known,
                               const char *const *more) {
    const char *key, *nearest;
    json_t *value;
    json_object_foreach (object, key, value) {
        if ((nearest = bench_nearest_key(key, value, known, more)))
            return bench_refuse_key(where, key, nearest);
    }
    return SB_BENCH_OK;
}

sb_bench_code bench_forbid_keys(const json_t *config, const char *test, const char *const *keys) {
    for (; *keys; keys++)
        if (io_get(config, *keys))
            return BENCH_INVALID("%s takes no %s", test, *keys);
    return SB_BENCH_OK;
}

sb_bench_code bench_read_attribute_list(const json_t *config, const char *key,
                                        json_t **attributes) {
    json_t *given = io_get(config, key), *item;
    size_t i;
    *attributes = json_is_object(given) ? json_incref(given) : json_object();
    if (given && !json_is_array(given) && !json_is_object(given))
        return bench_refuse(key, given, "a list of {name, value}");
    json_array_foreach (given, i, item) {
        const char *name = io_text_at(item, "name");
        if (!*name || !json_object_get(item, "value") || json_object_get(*attributes, name))
            return bench_refuse("an attribute", item,
                                "an object with a name of its own and a value");
        BENCH_TRY(bench_check_keys(key, item, BENCH_NAMES("name", "value"), NULL));
        json_object_set(*attributes, name, json_object_get(item, "value"));
    }
    return SB_BENCH_OK;
}

sb_bench_code bench_read_call_form(const json_t *object, bench_call_form *form) {
    int choice = (int)*form;
    BENCH_TRY(
        bench_read_choice(object, "call", BENCH_NAMES("planned", "cached", "replayed"), &choice));
    *form = (bench_call_form)choice;
    return SB_BENCH_OK;
}

sb_bench_code bench_read_target(sb_bench_test *test, bool has_peer) {
    json_t *target;
    double geomean = 0, floor = 0;
    BENCH_TRY(bench_read_object(test->config, "target", &target));
    if (!target)
        return SB_BENCH_OK;
    BENCH_TRY(bench_check_keys("target", target, BENCH_NAMES("set", "geomean", "floor"), NULL));
    if (!*io_text_at(target, "set"))
        return bench_refuse("target", target, "an object that names a set");
    BENCH_TRY(bench_read_number(target, "geomean", 0, 1e9, &geomean));
    BENCH_TRY(bench_read_number(target, "floor", 0, 1e9, &floor));
    if (!geomean && !floor)
        return bench_refuse("target", target, "an object with a geomean or a floor above 0");
    if (!has_peer)
        return BENCH_INVALID("a target judges the speed against a peer, and this test has none");
    json_object_set_new(test->details, "target",
                        json_pack("{s:s,s:o*,s:o*}", "set", io_text_at(target, "set"), "geomean",
                                  geomean ? json_real(geomean) : NULL, "floor",
                                  floor ? json_real(floor) : NULL));
    return SB_BENCH_OK;
}
