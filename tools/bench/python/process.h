/* The Python process of one test: SAMEBITS_PYTHON, or else python3, started on first use. */
#ifndef SB_BENCH_PYTHON_PROCESS_H
#define SB_BENCH_PYTHON_PROCESS_H

#include "bench/test.h"
#include "io/output.h"

/* As bench_ask. */
sb_bench_code bench_ask_python(json_t *request, const io_piece *pieces, int piece_count,
                               json_t **reply);

sb_bench_code bench_read_from_python(void *bytes, size_t size);

/* Whether it is running and waits for a request. */
bool bench_python_is_idle(void);

/* Lets it tear down its adapter, and waits for it. This is safe in a signal handler. */
void bench_stop_python(void);

#endif
