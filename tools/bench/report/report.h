/* Benchmark results as one HTML page. */
#ifndef SB_BENCH_REPORT_REPORT_H
#define SB_BENCH_REPORT_REPORT_H

#include "samebits.h"

#include <jansson.h>

/* `results` is as bench_load_results gives it. */
sb_status bench_write_report(const json_t *results, const char *path);

#endif
