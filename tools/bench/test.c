#include "bench/test.h"

#include "bench/config.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

sb_bench_code sb_bench_fail(sb_bench_code code, const char *format, ...) {
    char message[SB_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return BENCH_FAIL(code, "%s", message);
}

sb_bench_code sb_bench_code_of(sb_status status) {
    switch (status) {
    case SB_OK: return SB_BENCH_OK;
    case SB_ERROR_INVALID: return SB_BENCH_CONFIG;
    case SB_ERROR_UNSUPPORTED:
    case SB_ERROR_NOT_BUILT: return SB_BENCH_INCOMPATIBLE;
    default: return SB_BENCH_SYSTEM;
    }
}

sb_bench_code bench_blame(const char *context, sb_bench_code code) {
    return code == SB_BENCH_OK ? code : BENCH_FAIL(code, "%s: %s", context, sb_last_error());
}

const char *sb_bench_name(const sb_bench_test *test) { return test->name; }
const sb_options *sb_bench_settings(const sb_bench_test *test) { return &test->settings; }
const char *sb_bench_config(const sb_bench_test *test) { return test->config_text; }

sb_bench_code sb_bench_integer(const sb_bench_test *test, const char *key, int64_t low,
                               int64_t high, int64_t *value) {
    return bench_read_integer(test->config, key, low, high, value);
}

sb_bench_code sb_bench_number(const sb_bench_test *test, const char *key, double low, double high,
                              double *value) {
    return bench_read_number(test->config, key, low, high, value);
}

sb_bench_code sb_bench_text(const sb_bench_test *test, const char *key, const char **value) {
    return bench_read_text(test->config, key, value);
}

json_t *bench_json_number(double value) { return isfinite(value) ? json_real(value) : json_null(); }

json_t *bench_metric(sb_bench_test *test, const char *name, json_t *value, const char *unit) {
    json_t *metric =
        json_pack("{s:o,s:s,s:o,s:s,s:o}", "name", io_json_text(name), "type", "scalar", "value",
                  value, "raw_data_url", "", "unit", io_json_text(unit));
    json_array_append_new(test->metrics, metric);
    return metric;
}

void sb_bench_scalar(sb_bench_test *test, const char *name, double value, const char *unit) {
    bench_metric(test, name, bench_json_number(value), unit);
}

void sb_bench_series(sb_bench_test *test, const char *name, const char *unit,
                     const char *const *columns, int column_count, const double *values,
                     int64_t row_count) {
    json_t *names = json_array(), *rows = json_array();
    for (int column = 0; column < column_count; column++)
        names = io_json_append(names, io_json_text(columns[column]));
    for (int64_t i = 0; i < row_count; i++) {
        json_t *row = json_array();
        for (int column = 0; column < column_count; column++)
            row = io_json_append(row, bench_json_number(*values++));
        rows = io_json_append(rows, row);
    }
    json_array_append_new(test->metrics,
                          json_pack("{s:o,s:s,s:o,s:o,s:o}", "name", io_json_text(name), "type",
                                    "timeseries", "unit", io_json_text(unit), "columns", names,
                                    "rows", rows));
}

void sb_bench_warn(sb_bench_test *test, const char *format, ...) {
    char message[SB_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    json_array_append_new(test->warnings, io_json_text(message));
}
