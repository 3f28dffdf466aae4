/* The outer keys of a test: those beside its config, and those directly in it. */
#ifndef SB_BENCH_DISPATCH_KEYS_H
#define SB_BENCH_DISPATCH_KEYS_H

#include "bench/test.h"

/* An unknown key fails the test, since it may have been meant to change or to judge it. People also
 * leave notes here, so a text under a key that resembles no known one only gets a warning. `given`
 * is the test as its file has it. */
sb_bench_code bench_check_outer_keys(sb_bench_test *test, json_t *given);

#endif
