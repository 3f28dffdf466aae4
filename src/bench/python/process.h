/* The Python process of one test: SAMEBITS_PYTHON, or else python3, started on first use.
 * A request and a reply are each a line of JSON, which raw bytes may follow. */
#ifndef SB_BENCH_PYTHON_PROCESS_H
#define SB_BENCH_PYTHON_PROCESS_H

#include "bench/test.h"
#include "io/output.h"

/* Takes over `request`. Gives the reply's code and message. `reply` may be NULL, and is set only
 * on success. */
sb_bench_code bench_ask_python(json_t *request, const io_piece *pieces, int piece_count,
                               json_t **reply);

sb_bench_code bench_read_from_python(void *bytes, size_t size);

/* Whether it is running and waits for a request. */
bool bench_python_is_idle(void);

/* Lets it tear down its adapter, and waits for it. This is safe in a signal handler. */
void bench_stop_python(void);

#endif
