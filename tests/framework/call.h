/* One call under test, with its operands on the host. Internal to the framework. */
#ifndef SB_TESTS_FRAMEWORK_CALL_H
#define SB_TESTS_FRAMEWORK_CALL_H

#include "core/op.h"
#include "framework/op_test.h"

typedef struct test_call {
    const char *op;
    int input_count, attr_count;
    sb_tensor tensors[SB_MAX_INPUTS + 1]; /* row-major inputs, then the output */
    uint32_t packed;                      /* bit i: pack input i before the call */
    sb_attr attrs[SB_MAX_ATTRS];
    char text[512]; /* which the attributes point into */
} test_call;

/* Reads a case and allocates its tensors. Close it whatever the status. */
sb_status test_call_open(test_call *call, const char *op, const char *arguments, sb_dtype dtype);
void test_call_close(test_call *call);
void test_call_fill(const test_call *call, bool special);

/* Runs through the device interface on operands of any layout, and waits. */
sb_status test_call_run(const test_call *call, const sb_tensor *tensors, const sb_options *options,
                        sb_stream *stream);

void test_call_sweep(const test_call *call, sb_stream *stream, test_stats *stats);

/* Exactly `bytes`, so that a sanitizer sees any overrun, filled with a pattern. */
void *test_allocate(size_t bytes);

#endif
