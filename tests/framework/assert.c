/* Cases and assertions. */
#include "framework/op_test.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { SHOWN_PER_CASE = 3 };

void test_case_begin(test_stats *stats, const char *format, ...) {
    if (*stats->open_case) {
        test_fail(stats, __FILE__, __LINE__, "the case never reached TEST_CASE_PASS");
        test_case_end(stats);
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(stats->open_case, sizeof stats->open_case, format, arguments);
    va_end(arguments);
}

void test_case_end(test_stats *stats) {
    ++*(stats->failures ? &stats->failed : &stats->passed);
    stats->failures = 0;
    *stats->open_case = '\0';
}

void test_fail(test_stats *stats, const char *file, int line, const char *format, ...) {
    if (stats->failures++ >= SHOWN_PER_CASE)
        return;
    if (stats->test) { /* the framework's own tests expect failures, and give no name */
        printf("FAIL %s: %s\n  %s:%d: ", stats->test, stats->open_case, file, line);
        va_list arguments;
        va_start(arguments, format);
        vprintf(format, arguments);
        va_end(arguments);
        putchar('\n');
    }
    if (!*stats->open_case)
        test_case_end(stats);
}

bool test_status(test_stats *stats, const char *file, int line, sb_status actual,
                 sb_status expected, const char *message_part) {
    const bool held = actual == expected && strstr(sb_last_error(), message_part);
    if (!held)
        test_fail(stats, file, line, "expected status %d \"%s\", got %d \"%s\"", expected,
                  message_part, actual, actual == SB_OK ? "" : sb_last_error());
    return held;
}

bool test_arrays_equal(test_stats *stats, const char *file, int line, const void *actual,
                       const void *expected, size_t element_bytes, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t got = 0, wanted = 0;
        memcpy(&got, (const char *)actual + (size_t)i * element_bytes, element_bytes);
        memcpy(&wanted, (const char *)expected + (size_t)i * element_bytes, element_bytes);
        if (got != wanted) {
            test_fail(stats, file, line, "element %" PRId64 " is %#" PRIx64 ", not %#" PRIx64, i,
                      got, wanted);
            return false;
        }
    }
    return true;
}

static double element(const void *array, size_t bytes, int64_t i) {
    return bytes == sizeof(float) ? ((const float *)array)[i] : ((const double *)array)[i];
}

bool test_arrays_near(test_stats *stats, const char *file, int line, const void *actual,
                      size_t actual_bytes, const void *expected, size_t expected_bytes,
                      int64_t count, double tolerance) {
    for (int64_t i = 0; i < count; i++) {
        const double got = element(actual, actual_bytes, i);
        const double wanted = element(expected, expected_bytes, i);
        if (got != wanted && !(fabs(got - wanted) <= tolerance * fmax(1, fabs(wanted)))) {
            test_fail(stats, file, line, "element %" PRId64 " is %.17g, not near %.17g", i, got,
                      wanted);
            return false;
        }
    }
    return true;
}
