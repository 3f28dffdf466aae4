/* Reading the results of a benchmark run. */
#ifndef SB_BENCH_RESULTS_H
#define SB_BENCH_RESULTS_H

#include "samebits.h"

#include <jansson.h>

enum { BENCH_FORMAT_VERSION = 2 };

/* Gives a new array of one or more results, ordered by "sequence" and then "run_id"; those with no
 * sequence come last. `path` is a file with a result or an array of them, or a folder: then every
 * file named *_results.json is read, in it and one level down. Each result is an object whose
 * "run_id" and "testcase" are strings. No other field is checked. */
sb_status bench_load_results(const char *path, json_t **results);

#endif
