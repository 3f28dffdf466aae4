/* The operator call that a config describes, with its input data. */
#ifndef SB_BENCH_OPERATOR_OPERATION_H
#define SB_BENCH_OPERATOR_OPERATION_H

#include "bench/test.h"
#include "io/array.h"

enum { BENCH_MAX_ATTRS = 16, BENCH_MAX_INTEGERS = 2 * SB_MAX_INPUTS };

typedef struct bench_input {
    io_array file; /* if it has one */
    bool from_file;
    double low, high; /* otherwise, the range of its random values */
    bool has_range;   /* from the config */
    void *memory;
} bench_input;

/* Starts zeroed, and stays where it is. */
typedef struct bench_operation {
    sb_bench_problem problem; /* its inputs are never written, and its outputs have no data */
    bench_input inputs[SB_MAX_INPUTS];
    sb_attr attrs[BENCH_MAX_ATTRS];
    json_t *attribute_lists[2]; /* which hold their names */
    int64_t integers[BENCH_MAX_ATTRS][BENCH_MAX_INTEGERS];
    int in_place[SB_MAX_OUTPUTS]; /* the input under each output, or -1 */
    int64_t seed;
    double atol, rtol;
    bool check_all;
} bench_operation;

/* Checks all that can be checked without running. */
sb_bench_code bench_read_operation(sb_bench_test *test, bench_operation *operation);

/* The parts of that. */
sb_bench_code bench_read_attributes(sb_bench_test *test, bench_operation *operation);
sb_bench_code bench_read_operands(sb_bench_test *test, bench_operation *operation);

sb_bench_code bench_fill_inputs(bench_operation *operation);

void bench_release_operation(bench_operation *operation);

#endif
