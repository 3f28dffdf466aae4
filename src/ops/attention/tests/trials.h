/* Runs a test of attention, or of its gradients, under each tensor-core arithmetic in bf16 and f16.
 * The calls go to the device under test. */
#ifndef SB_OPS_ATTENTION_TESTS_TRIALS_H
#define SB_OPS_ATTENTION_TESTS_TRIALS_H

#include "core/reference.h"
#include "framework/op_test.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct trial {
    sb_stream *stream;
    test_stats *stats;
    sb_dtype dtype;      /* of the inputs */
    sb_dtype out_dtype;  /* f32 shows the bits that rounding to 16 would hide */
    int width;           /* of a head */
    const void *context; /* the test's own */
} trial;

/* Each arithmetic and each dtype has one trial with outputs in f32, and one without. */
static inline void run_trials(sb_stream *stream, test_stats *stats, const char *name,
                              void (*test)(const trial *), const void *context) {
    static const struct {
        sb_arithmetic arithmetic;
        sb_dtype dtype, out_dtype;
    } kinds[] = {{SB_ARITHMETIC_HOPPER, SB_BF16, SB_F32},
                 {SB_ARITHMETIC_HOPPER, SB_F16, SB_F16},
                 {SB_ARITHMETIC_AMPERE, SB_BF16, SB_BF16},
                 {SB_ARITHMETIC_AMPERE, SB_F16, SB_F32}};
    /* A GPU's tensor cores need a usual width. On a CPU, a short last step is the harder case. */
    const int width = test_device == SB_CPU ? 19 : 64;
    for (int i = 0; i < SB_COUNT(kinds); i++) {
        TEST_CASE_BEGIN("%s, %s to %s: %s", sb_arithmetic_name(kinds[i].arithmetic),
                        sb_dtype_name(kinds[i].dtype), sb_dtype_name(kinds[i].out_dtype), name);
        TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, (int)kinds[i].arithmetic));
        test(&(trial){stream, stats, kinds[i].dtype, kinds[i].out_dtype, width, context});
        TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, SB_INHERIT));
        TEST_CASE_PASS();
    }
}

/* Opens a case with seeded inputs. A W in its text stands for the trial's width. */
__attribute__((format(printf, 4, 5))) static inline void
open_call(const trial *with, check_case *call, const char *op, const char *format, ...) {
    char pattern[200], text[sizeof call->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pattern, sizeof pattern, format, arguments);
    va_end(arguments);
    size_t used = 0;
    for (const char *at = pattern; *at; at++)
        used += (size_t)snprintf(text + used, sizeof text - used, *at == 'W' ? "%d" : "%c",
                                 *at == 'W' ? with->width : *at);
    if (check_case_open(call, op, text, with->dtype) != SB_OK) {
        fprintf(stderr, "%s %s: %s\n", op, text, sb_last_error());
        exit(1);
    }
    for (sb_tensor *out = call->tensors + call->input_count;
         out < call->tensors + call->operand_count; out++) {
        free(out->data);
        out->dtype = with->out_dtype;
        out->data = check_allocate(sb_tensor_bytes(out));
    }
    check_case_fill(call, false);
}

static inline void run_call(const trial *with, const check_case *call) {
    test_stats *stats = with->stats;
    test_use_device_for(call->op);
    TEST_ASSERT_OK(check_case_run(call, call->tensors, NULL, with->stream));
    test_use_device_for(NULL);
}

/* Holds the kernels to the reference: in one run on the device, or one on each instruction set. */
static inline void compare_call(const trial *with, const check_case *call) {
    test_stats *stats = with->stats;
    sb_options options = SB_OPTIONS_INIT;
    test_use_device_for(call->op);
    TEST_ASSERT_OK(check_case_define(call));
    if (test_device != SB_CPU)
        TEST_ASSERT_OK(check_case_compare(call, &options, NULL));
    for (options.isa = 0; test_device == SB_CPU && sb_isa_name((sb_isa)options.isa); options.isa++)
        if (sb_isa_available((sb_isa)options.isa))
            TEST_ASSERT_OK(check_case_compare(call, &options, NULL));
    test_use_device_for(NULL);
}

/* A trial of the operator under test, whose context is the text of a case. Half of the trials also
 * take every thread count and layout, which costs ten times as much. */
static inline void sweep_seeded_call(const trial *with) {
    test_stats *stats = with->stats;
    check_case call;
    open_call(with, &call, stats->test, "%s", (const char *)with->context);
    compare_call(with, &call);
    test_use_device_for(call.op);
    if (with->out_dtype == with->dtype)
        TEST_ASSERT_OK(check_case_sweep(&call, with->stream, &(int64_t){0}));
    test_use_device_for(NULL);
    check_case_close(&call);
}

/* The list ends with NULL. */
static inline void sweep_seeded_calls(sb_stream *stream, test_stats *stats,
                                      const char *const *cases) {
    for (; *cases; cases++)
        run_trials(stream, stats, *cases, sweep_seeded_call, *cases);
}

/* A trial of the operator under test, which plans a long sequence with a mask. */
static inline void test_linear_memory(const trial *with) {
    enum { LENGTH = 65536, THREADS = 16 };
    test_stats *stats = with->stats;
    const sb_tensor x = TEST_TENSOR(NULL, with->dtype, 1, 1, LENGTH, 64),
                    mask = TEST_TENSOR(NULL, SB_BOOL, LENGTH);
    const sb_op_info *op;
    if (!TEST_ASSERT_OK(sb_op_find(stats->test, &op)))
        return;
    const sb_tensor *operands[SB_MAX_OPERANDS];
    const int count = op->min_inputs + 1 + op->output_count;
    for (int i = 0; i < count; i++)
        operands[i] = i == op->min_inputs ? &mask : &x;
    sb_options options = SB_OPTIONS_INIT;
    options.threads = THREADS;
    sb_plan *plan;
    if (!TEST_ASSERT_OK(sb_plan_op(&plan, op->name, operands, count, NULL, 0, &options)))
        return;
    sb_plan_info info = {.size = sizeof info};
    TEST_ASSERT_OK(sb_plan_describe(plan, &info));
    TEST_ASSERT(info.tasks >= THREADS && info.workspace < (size_t)THREADS * LENGTH * 8);
    sb_plan_release(plan);
}

/* A view of `count` indices of one axis. */
static inline sb_tensor part_of(sb_tensor tensor, int axis, int64_t first, int64_t count) {
    tensor.data =
        (char *)tensor.data + first * tensor.strides[axis] * sb_element_bytes(tensor.dtype);
    tensor.shape[axis] = count;
    return tensor;
}

/* The same along the last axis but one, which holds the tokens. */
static inline sb_tensor tokens_of(sb_tensor tensor, int64_t first, int64_t count) {
    return part_of(tensor, tensor.rank - 2, first, count);
}

static inline void copy_view(sb_tensor to, sb_tensor from) { sb_tensor_copy(&to, &from); }

/* An element, by its number in row-major order. */
static inline double element_of(sb_tensor tensor, int64_t flat) {
    int64_t index[SB_MAX_RANK];
    sb_unravel(flat, tensor.rank, tensor.shape, index);
    return sb_element_read(&tensor, index, SB_WORK_F64).real;
}

static inline void set_element(sb_tensor tensor, int64_t flat, double value) {
    int64_t index[SB_MAX_RANK];
    sb_unravel(flat, tensor.rank, tensor.shape, index);
    sb_element_write(&tensor, index, sb_number_of(SB_WORK_F64, value));
}

static inline void fill_view(sb_tensor tensor, double value) {
    for (int64_t i = 0; i < sb_tensor_count(&tensor); i++)
        set_element(tensor, i, value);
}

/* Whether two views have the same bits in row-major order, and no NaN to make that easy. */
static inline bool same_numbers(sb_tensor a, sb_tensor b) {
    for (int64_t i = 0; i < sb_tensor_count(&a); i++) {
        const double x = element_of(a, i), y = element_of(b, i);
        if (x != y || signbit(x) != signbit(y))
            return false;
    }
    return sb_tensor_count(&a) > 0 && sb_tensor_count(&a) == sb_tensor_count(&b);
}

static inline bool all_zeros(sb_tensor tensor) {
    for (int64_t i = 0; i < sb_tensor_count(&tensor); i++)
        if (element_of(tensor, i) != 0)
            return false;
    return true;
}

#endif
