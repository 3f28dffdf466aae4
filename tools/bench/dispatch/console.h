/* What a run prints: findings to stdout, and failures and warnings to stderr. */
#ifndef SB_BENCH_DISPATCH_CONSOLE_H
#define SB_BENCH_DISPATCH_CONSOLE_H

#include "bench/dispatch/dispatch.h"

/* `about` may be NULL. */
void bench_complain(const char *about, const char *message);

/* On a terminal only. */
void bench_print_progress(size_t index, size_t count, const char *run_id);

void bench_print_result(const bench_request *request, const json_t *result, int name_width);
void bench_print_target(const json_t *verdict);

#endif
