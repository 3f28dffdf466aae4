/* Reading a result in which any field may be missing or of the wrong type.
 * A path is keys joined by dots, such as "operator.threads". */
#ifndef SB_BENCH_REPORT_FIELDS_H
#define SB_BENCH_REPORT_FIELDS_H

#include "html/text.h"

#include <jansson.h>
#include <stdbool.h>

/* These give NULL, "" and NaN for what is not there. */
json_t *report_field(const json_t *object, const char *path);
const char *report_text(const json_t *object, const char *path);
double report_number(const json_t *object, const char *path);

/* NaN also for a number that is zero, negative or too extreme to plot. */
double report_positive(const json_t *object, const char *path);

/* A string, number or boolean as text; empty for anything else. */
html_label report_value(const json_t *value);

/* "1 thread", "8 threads", or empty. */
html_label report_threads(const json_t *result);

bool report_failed(const json_t *result);

/* The first contender, which the others are compared with. */
json_t *report_subject(const json_t *result);

/* Thousands of millions of `work` ("operator.flops" or "operator.bytes") a second, or NaN. */
double report_speed(const json_t *result, const json_t *contender, const char *work);

/* Counts through "metrics" and then "other_metrics". NULL is past the last. */
json_t *report_metric(const json_t *result, size_t index);

#endif
