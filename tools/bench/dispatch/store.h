/* The files of a run, where InfiniMetrics puts them. */
#ifndef SB_BENCH_DISPATCH_STORE_H
#define SB_BENCH_DISPATCH_STORE_H

#include "bench/dispatch/dispatch.h"

/* Makes each test's run_id give a file of its own, by numbering those that would not. */
void bench_separate_run_ids(json_t *entries);

/* The folder for a test with this config. */
const char *bench_output_folder(const bench_request *request, const json_t *config);

/* Fails if storing these entries' results would replace a file that no earlier run wrote. */
sb_status bench_check_outputs(const bench_request *request, const json_t *entries);

/* Writes the result and its CSV files under its config's output_dir. `*path` is its file. */
sb_status bench_store_result(json_t *result, json_t **path);

/* Writes metrics.json in each output folder of the run, and the summary. */
sb_status bench_store_run(const bench_request *request, const json_t *results,
                          const json_t *summary);

#endif
