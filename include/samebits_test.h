/* The operator test framework, for C. samebits::samebits_test has it, with its main function.
 * A test is a function that registers itself:
 *
 *     static void test_add(sb_stream *stream, test_stats *stats) {
 *         TEST_CASE_BEGIN("two vectors");
 *         const float a[] = {1, 2}, b[] = {10, 20}, expected[] = {11, 22};
 *         float out[2];
 *         test_binary(stream, stats, (test_binary_config){"add", SB_F32, 2, a, b, out});
 *         TEST_ASSERT_ARRAY_EQ(out, expected, 2);
 *         TEST_CASE_PASS();
 *     }
 *     REGISTER_OP_TEST(add, test_add)
 *
 * Whatever a helper runs is also swept: compared with the operator's reference, bit for bit, on
 * each instruction set, on 1, 2, 3 and 7 threads, with odd layouts, and row by row. So is each
 * case in the operator's descriptor, in each of its dtypes. */
#ifndef SAMEBITS_TEST_H
#define SAMEBITS_TEST_H

#include "samebits.h"

#include <math.h>
#include <stdbool.h>

typedef struct test_stats {
    int passed, failed;
    const char *test;
    char open_case[256]; /* empty between cases */
    int failures;        /* in the open case */
} test_stats;

typedef void test_function(sb_stream *stream, test_stats *stats);

/* An operator's test is left out when the operator is not built. */
#define REGISTER_OP_TEST(op, function) TEST_REGISTRATION(op, function, true)
#define REGISTER_TEST(name, function) TEST_REGISTRATION(name, function, false)

/* A case fails if an assertion in it fails, or if it never reaches TEST_CASE_PASS. */
#define TEST_CASE_BEGIN(...) test_case_begin(stats, __VA_ARGS__)
#define TEST_CASE_PASS() test_case_end(stats)

/* Each is true if it held. */
#define TEST_ASSERT(condition)                                                                     \
    ((condition) ? true : (test_fail(stats, __FILE__, __LINE__, "%s", #condition), false))
#define TEST_ASSERT_OK(call) test_status(stats, __FILE__, __LINE__, (call), SB_OK, "")
#define TEST_ASSERT_FAILS(call, status, message_part)                                              \
    test_status(stats, __FILE__, __LINE__, (call), (status), (message_part))

/* Bit for bit, so -0 differs from +0 and a NaN equals itself. */
#define TEST_ASSERT_ARRAY_EQ(actual, expected, count)                                              \
    test_arrays_equal(stats, __FILE__, __LINE__, (actual), (expected), sizeof *(actual), (count))

/* For arrays of float or double: |actual - expected| <= tolerance * max(1, |expected|). */
#define TEST_ASSERT_ARRAY_NEAR(actual, expected, count, tolerance)                                 \
    test_arrays_near(stats, __FILE__, __LINE__, (actual), sizeof *(actual), (expected),            \
                     sizeof *(expected), (count), (tolerance))

/* Allocates on the device, copies in, runs on the stream, copies out, and sweeps.
 *
 * `arguments` is a case as in sb_op_info: "bf16[2,3] [3] alpha=2". A shape without a dtype is f32,
 * "packed" before a shape packs that input, and "->f16" chooses the output's dtype. Inputs are
 * row-major; those left NULL are seeded random numbers. `out` gets the outputs,
 * one after another, and may be NULL. */
typedef struct test_config {
    const char *op, *arguments;
    const void *inputs[6];
    void *out;
} test_config;

void test_run(sb_stream *stream, test_stats *stats, test_config config);

/* The same for two vectors of one dtype and length. */
typedef struct test_binary_config {
    const char *op;
    sb_dtype dtype;
    int count;
    const void *a, *b;
    void *out;
} test_binary_config;

void test_binary(sb_stream *stream, test_stats *stats, test_binary_config config);

/* Whole cases: a sweep on random inputs, and a call that must be refused with such a message. */
void test_sweep(sb_stream *stream, test_stats *stats, const char *op, const char *arguments);
void test_refused(test_stats *stats, const char *op, const char *arguments,
                  const char *message_part);
void test_refused_with(test_stats *stats, test_config config, const char *message_part);

/* A row-major view of `data`: TEST_TENSOR(data, SB_F32, 2, 3). */
#define TEST_TENSOR(data, dtype, ...)                                                              \
    test_tensor((data), (dtype), (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)),        \
                (int64_t[]){__VA_ARGS__})

sb_tensor test_tensor(void *data, sb_dtype dtype, int rank, const int64_t *shape);

/* From --device. The helpers above run there, if the operator has a kernel for it. A test that
 * calls the library itself stays on the CPU, unless its name starts with "gpu_". */
extern sb_device test_device;

/* ---- Behind the macros ---- */

/* Puts this thread on the device for that operator; with NULL, back on the CPU. */
void test_use_device_for(const char *op);

#define TEST_REGISTRATION(name, function, is_op)                                                   \
    __attribute__((constructor)) static void register_##name##_##function(void) {                  \
        test_register(#name, function, is_op);                                                     \
    }

void test_register(const char *name, test_function *function, bool is_op);
void test_case_begin(test_stats *stats, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void test_case_end(test_stats *stats);
void test_fail(test_stats *stats, const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
bool test_status(test_stats *stats, const char *file, int line, sb_status actual,
                 sb_status expected, const char *message_part);
bool test_arrays_equal(test_stats *stats, const char *file, int line, const void *actual,
                       const void *expected, size_t element_bytes, int64_t count);
bool test_arrays_near(test_stats *stats, const char *file, int line, const void *actual,
                      size_t actual_bytes, const void *expected, size_t expected_bytes,
                      int64_t count, double tolerance);

#endif
