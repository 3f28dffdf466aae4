#include "bench/python/process.h"

#include "bench/helper.h"
#include "bench/measure/idle.h"
#include "bench/support.h"

#include <stdlib.h>

enum { CHANNEL = 3 }; /* the descriptor on Python's side */

static bench_helper python = {.name = "Python"};

static sb_bench_code start(void) {
    const char *program = getenv("SAMEBITS_PYTHON");
    const bench_path host = bench_support_path("samebits_host.py");
    const char *const words[] = {program && *program ? program : "python3", "-B", "-u", host.text,
                                 NULL};
    const sb_bench_code code = bench_start_helper(&python, words, CHANNEL, CHANNEL);
    if (code == SB_BENCH_INCOMPATIBLE)
        return BENCH_FAIL(code, "%s; SAMEBITS_PYTHON names the Python to use", sb_last_error());
    bench_watch_process(python.process);
    return code;
}

sb_bench_code bench_ask_python(json_t *request, const io_piece *pieces, int piece_count,
                               json_t **reply) {
    const sb_bench_code code = python.process ? SB_BENCH_OK : start();
    if (code == SB_BENCH_OK)
        return bench_ask(&python, request, pieces, piece_count, reply);
    json_decref(request);
    return code;
}

sb_bench_code bench_read_from_python(void *bytes, size_t size) {
    return bench_read_from(&python, bytes, size);
}

bool bench_python_is_idle(void) { return python.process && !python.busy; }

void bench_stop_python(void) { bench_stop_helper(&python); }
