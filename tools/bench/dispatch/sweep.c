/* Turns a test with a "sweep" into one test for each combination of its values. */
#include "bench/config.h"
#include "bench/dispatch/dispatch.h"
#include "bench/elements.h"
#include "core/dtype.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_setting(const char *key) {
    return bench_find_name(key, BENCH_NAMES("level", "arithmetic", "threads", "isa")) >= 0;
}

static bool is_swept_key(const char *key) {
    return is_setting(key) || !strcmp(key, "case") || !strcmp(key, "shape") ||
           !strcmp(key, "dtype");
}

static bool is_float(const char *name) {
    sb_dtype dtype;
    return sb_dtype_parse(name, &dtype) == SB_OK && sb_is_float(dtype);
}

/* Masks and indices keep their dtype when the values are floats. */
static void set_dtypes(json_t *tensors, json_t *dtype, bool has_floats) {
    json_t *tensor;
    size_t i;
    json_array_foreach (tensors, i, tensor) {
        const char *own = io_text_at(tensor, "dtype");
        if (*own ? is_float(own) || !has_floats
                 : json_object_get(tensor, "shape") || json_object_get(tensor, "file_path"))
            json_object_set(tensor, "dtype", dtype);
    }
}

static sb_bench_code apply_dtype(json_t *config, json_t *dtype) {
    json_t *inputs = json_object_get(config, "inputs"), *input;
    if (!json_is_string(dtype))
        return bench_refuse("a dtype", dtype, "text");
    /* With no tensors to take it, it becomes a key, which a test that has no dtype refuses. */
    if (io_get(config, "dtype") ||
        !(json_array_size(inputs) + json_array_size(json_object_get(config, "outputs"))))
        json_object_set(config, "dtype", dtype);
    bool has_floats = false;
    size_t i;
    json_array_foreach (inputs, i, input)
        has_floats |= !io_get(input, "dtype") || is_float(io_text_at(input, "dtype"));
    set_dtypes(inputs, dtype, has_floats);
    set_dtypes(json_object_get(config, "outputs"), dtype, has_floats);
    return SB_BENCH_OK;
}

static sb_bench_code apply_shape(json_t *config, json_t *shape) {
    const bool one_each = json_is_array(json_array_get(shape, 0));
    if (!io_get(config, "inputs")) {
        json_object_set_new(config, "inputs", json_array());
        for (size_t i = 0; i < (one_each ? json_array_size(shape) : 1); i++)
            json_array_append_new(json_object_get(config, "inputs"), json_object());
    }
    json_t *inputs = json_object_get(config, "inputs"), *tensor;
    if (!json_is_array(shape) || (one_each && json_array_size(shape) != json_array_size(inputs)))
        return bench_refuse("a shape", shape,
                            "one shape for all the inputs, or a list of one for each");
    size_t i;
    json_array_foreach (json_object_get(config, "outputs"), i, tensor) {
        json_object_del(tensor, "shape");
        json_object_del(tensor, "strides");
    }
    json_array_foreach (inputs, i, tensor) {
        if (io_get(tensor, "strides"))
            return BENCH_INVALID(
                "inputs with strides cannot change shape; sweep over case instead");
        json_object_set(tensor, "shape", one_each ? json_array_get(shape, i) : shape);
    }
    return SB_BENCH_OK;
}

static sb_bench_code apply_case(json_t *config, const json_t *keys) {
    if (!*io_text_at(keys, "name") || json_object_get(keys, "sweep"))
        return bench_refuse("a case", keys,
                            "an object with a name, and config keys other than sweep");
    json_t *copy = json_deep_copy(keys);
    json_object_del(copy, "name");
    json_object_update(config, copy);
    json_decref(copy);
    return SB_BENCH_OK;
}

static sb_bench_code apply(json_t *config, json_t *point) {
    const char *key;
    json_t *value;
    if ((value = json_object_get(point, "case")))
        BENCH_TRY(apply_case(config, value));
    if ((value = json_object_get(point, "shape")))
        BENCH_TRY(apply_shape(config, value));
    if ((value = json_object_get(point, "dtype")))
        BENCH_TRY(apply_dtype(config, value));
    json_object_foreach (point, key, value) {
        if (is_setting(key))
            json_object_set(config, key, value);
    }
    return SB_BENCH_OK;
}

/* A case by its name, and shapes as in "8x64 64x32". */
static json_t *label_of(json_t *value) {
    if (json_is_object(value))
        return json_string(io_text_at(value, "name"));
    char *text = json_is_array(value) ? json_dumps(value, JSON_COMPACT) : NULL, *end = text;
    if (!text)
        return json_incref(value);
    for (const char *letter = text; *letter; letter++)
        if (*letter != '[' && *letter != ']')
            *end++ = (char)(*letter != ',' ? *letter : letter[-1] == ']' ? ' ' : 'x');
    json_t *label = json_stringn(text, (size_t)(end - text));
    free(text);
    return label;
}

static json_t *name_point(const char *base, json_t *labels) {
    json_t *name = json_string(base), *label;
    const char *key;
    json_object_foreach (labels, key, label) {
        const char *so_far = json_string_value(name), *text = json_string_value(label);
        json_t *longer = text ? json_sprintf("%s.%s", so_far, text)
                              : json_sprintf("%s.%s%g", so_far, key, json_number_value(label));
        json_decref(name);
        name = longer;
    }
    return name;
}

/* The last key of the sweep changes fastest. */
static json_t *entry_at(const json_t *model, json_t *sweep, size_t index, size_t count) {
    json_t *entry = json_deep_copy(model), *test = json_object_get(entry, "test");
    json_t *point = json_object(), *labels = json_object(), *values;
    const char *key;
    json_object_foreach (sweep, key, values) {
        count /= json_array_size(values);
        json_t *value = json_array_get(values, index / count % json_array_size(values));
        json_object_set(point, key, value);
        json_object_set_new(labels, key, label_of(value));
    }
    if (bench_blame("sweep", apply(json_object_get(test, "config"), point)) != SB_BENCH_OK)
        json_object_set_new(entry, "error", io_json_text(sb_last_error()));
    json_object_set(entry, "name", io_get(io_get(point, "case"), "operator"));
    json_object_set(entry, "name", io_get(io_get(point, "case"), "test_type"));
    json_object_set_new(
        entry, "sweep",
        json_pack("{s:O,s:o}", "of", json_object_get(test, "run_id"), "point", labels));
    json_object_set_new(test, "run_id", name_point(io_text_at(test, "run_id"), labels));
    json_decref(point);
    return entry;
}

/* A setting from the command line takes the place of the values that the sweep gives it. */
static sb_bench_code count_points(json_t *sweep, const json_t *overrides, size_t *count) {

    const char *key;
    json_t *values;
    *count = 1;
    json_object_foreach (sweep, key, values) {
        if (!is_swept_key(key))
            return BENCH_INVALID("a sweep can vary case, shape, dtype, threads, level, arithmetic "
                                 "and isa, but not '%s'",
                                 key);
        if (!json_array_size(values))
            return bench_blame("sweep", bench_refuse(key, values, "a list of values"));
        if (json_object_get(overrides, key)) {
            json_array_clear(values);
            json_array_append(values, json_object_get(overrides, key));
        }
        *count *= json_array_size(values);
        if (*count > BENCH_MAX_TESTS)
            return BENCH_INVALID("the sweep has more than %d points", BENCH_MAX_TESTS);
    }
    return SB_BENCH_OK;
}

static sb_bench_code read_sweep(json_t *test, const json_t *overrides, json_t **sweep,
                                size_t *count) {
    json_t *config, *id = io_get(test, "run_id");
    const bool sound_id = !id || json_is_string(id) || json_is_integer(id);
    if (!sound_id)
        bench_refuse("run_id", id, "text");
    if (json_is_integer(id))
        json_object_set_new(test, "run_id", json_sprintf("%lld", json_integer_value(id)));
    else if (!json_string_length(id))
        json_object_set(test, "run_id", json_object_get(test, "testcase"));
    if (!sound_id)
        return SB_BENCH_CONFIG;
    BENCH_TRY(bench_read_object(test, "config", &config));
    BENCH_TRY(bench_read_object(config, "sweep", sweep));
    return count_points(*sweep, overrides, count);
}

void bench_expand(json_t *entry, const json_t *overrides, json_t *entries) {
    json_t *test = json_object_get(entry, "test"), *sweep = NULL;
    size_t count = 0;
    if (read_sweep(test, overrides, &sweep, &count) != SB_BENCH_OK)
        json_object_set_new(entry, "error", io_json_text(sb_last_error()));
    if (json_object_get(entry, "error") || !json_object_size(sweep)) {
        json_array_append(entries, entry);
        return;
    }
    json_incref(sweep);
    json_object_del(json_object_get(test, "config"), "sweep");
    for (size_t i = 0; i < count; i++)
        json_array_append_new(entries, entry_at(entry, sweep, i, count));
    json_decref(sweep);
}
