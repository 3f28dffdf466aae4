/* A process that works for one test. A request and a reply are each a line of JSON, which raw bytes
 * may follow. A reply has a `code`, and with a failure a `message`. */
#ifndef SB_BENCH_HELPER_H
#define SB_BENCH_HELPER_H

#include "bench/test.h"
#include "io/output.h"

#include <signal.h>
#include <sys/types.h>

/* Starts zeroed, but for the name. */
typedef struct bench_helper {
    const char *name;
    pid_t process; /* 0 unless it is running */
    int channel;
    FILE *replies;
    volatile sig_atomic_t busy;
} bench_helper;

/* It gets its end of the channel as the descriptors from `first` to `last`. A program that cannot
 * be run is SB_BENCH_INCOMPATIBLE. */
sb_bench_code bench_start_helper(bench_helper *helper, const char *const *words, int first,
                                 int last);

/* Takes over `request`. Gives the reply's code and message. `reply` may be NULL, and is set only
 * on success. */
sb_bench_code bench_ask(bench_helper *helper, json_t *request, const io_piece *pieces,
                        int piece_count, json_t **reply);

sb_bench_code bench_read_from(bench_helper *helper, void *bytes, size_t size);

/* Lets it finish, and waits for it. This is safe in a signal handler. */
void bench_stop_helper(bench_helper *helper);

#endif
