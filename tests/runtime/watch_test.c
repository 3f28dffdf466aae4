/* Ranges, the overflow switch, and starting and stopping recordings. What the recordings hold is
 * tested through the command, in tests/cli. */
#include "framework/op_test.h"

#include <fenv.h>
#include <ftw.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sb_status add_halves(uint16_t *values, sb_stream *stream) {
    const sb_tensor x = TEST_TENSOR(values, SB_F16, 2, 2);
    return sb_add(&x, &x, &x, stream);
}

static void test_overflow(sb_stream *stream, test_stats *stats) {
    enum { ONE = 0x3c00, LOWEST = 0xfbff, INFINITE = 0x7c00 };
    TEST_CASE_BEGIN("the switch names the operator, element and range, and is off by default");
    TEST_ASSERT_OK(add_halves((uint16_t[]){ONE, ONE, LOWEST, ONE}, NULL));
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_OVERFLOW, 1));
    TEST_ASSERT(sb_range_push("layer 3") == SB_OK && sb_range_push("mlp") == SB_OK);
    uint16_t queued[] = {ONE, ONE, LOWEST, ONE};
    TEST_ASSERT_OK(add_halves(queued, stream));
    TEST_ASSERT(sb_range_pop() == SB_OK && sb_range_pop() == SB_OK);
    TEST_ASSERT_FAILS(sb_stream_wait(stream), SB_ERROR_OVERFLOW,
                      "add: it made -infinity from finite inputs, at [1,0] of output 0 (f16[2,2]), "
                      "in range layer 3/mlp");
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("an operator that only passes an infinity on is not blamed");
    TEST_ASSERT_OK(add_halves((uint16_t[]){ONE, INFINITE, LOWEST, ONE}, NULL));
    float one = 1, minus = -1, unread = NAN;
    const sb_tensor a = TEST_TENSOR(&one, SB_F32, 1), b = TEST_TENSOR(&minus, SB_F32, 1),
                    c = TEST_TENSOR(&unread, SB_F32, 1);
    TEST_ASSERT_OK(sb_contract("i,i->i", INFINITY, &a, &b, 0, NULL, &c, NULL));
    TEST_ASSERT_FAILS(sb_contract("i,i->i", 1e39, &a, &b, 0, &c, &c, NULL), SB_ERROR_OVERFLOW,
                      "contract");
    feclearexcept(FE_ALL_EXCEPT);
    TEST_ASSERT_FAILS(sb_unary("sqrt", &b, &c, NULL), SB_ERROR_OVERFLOW, "sqrt: it made NaN");
    TEST_ASSERT(!fetestexcept(FE_ALL_EXCEPT));
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a mask of -infinity does not excuse attention");
    float keys[] = {1e30F, 1}, bias[] = {0, -INFINITY};
    const sb_tensor q = TEST_TENSOR(keys, SB_F32, 1, 1), k = TEST_TENSOR(keys, SB_F32, 2, 1),
                    mask = TEST_TENSOR(bias, SB_F32, 1, 2),
                    out = TEST_TENSOR(&unread, SB_F32, 1, 1);
    TEST_ASSERT_FAILS(sb_call("attention", (const sb_tensor *[]){&q, &k, &k, &mask, &out}, 5, NULL,
                              0, NULL, NULL),
                      SB_ERROR_OVERFLOW, "attention: it made NaN");
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a graph keeps the switch, and its ranges go inside the replay's");
    sb_graph *graph;
    uint16_t values[] = {LOWEST, ONE, ONE, ONE};
    TEST_ASSERT(sb_range_push("set-up") == SB_OK && sb_capture_begin(stream, NULL, 0) == SB_OK);
    TEST_ASSERT(sb_range_push("inner") == SB_OK && add_halves(values, stream) == SB_OK);
    TEST_ASSERT(sb_range_pop() == SB_OK && sb_range_pop() == SB_OK);
    TEST_ASSERT_OK(sb_capture_end(stream, &graph));
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_OVERFLOW, SB_INHERIT));
    TEST_ASSERT_OK(sb_range_push("step"));
    TEST_ASSERT_FAILS(sb_graph_run(graph, NULL, 0, NULL, 0, NULL, NULL), SB_ERROR_OVERFLOW,
                      "in range step/inner");
    TEST_ASSERT_OK(sb_range_pop());
    sb_graph_release(graph);
    TEST_CASE_PASS();
}

static void test_range_limits(test_stats *stats) {
    TEST_CASE_BEGIN("a push past the limits fails, and still pairs with its pop");
    char name[SB_MAX_RANGE_PATH + 1] = {0};
    memset(name, 'n', SB_MAX_RANGE_PATH);
    TEST_ASSERT_OK(sb_range_push(name));
    TEST_ASSERT_FAILS(sb_range_push("more"), SB_ERROR_INVALID, "more than 511 bytes");
    TEST_ASSERT(sb_range_pop() == SB_OK && sb_range_pop() == SB_OK);
    for (int depth = 0; depth < SB_MAX_RANGE_DEPTH; depth++)
        TEST_ASSERT_OK(sb_range_push("r"));
    TEST_ASSERT_FAILS(sb_range_push("r"), SB_ERROR_INVALID, "more than 64 deep");
    TEST_ASSERT_FAILS(sb_range_push(NULL), SB_ERROR_INVALID, "needs a name");
    for (int depth = 0; depth < SB_MAX_RANGE_DEPTH + 2; depth++)
        TEST_ASSERT_OK(sb_range_pop());
    TEST_ASSERT_FAILS(sb_range_pop(), SB_ERROR_INVALID, "no range");
    TEST_CASE_PASS();
}

static void *add_until(void *stopped) {
    bool right = true;
    do {
        uint16_t values[] = {0x3c00, 0, 0, 0};
        right = right && add_halves(values, NULL) == SB_OK && values[0] == 0x4000;
    } while (!atomic_load((atomic_bool *)stopped));
    return right ? NULL : stopped;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void test_starting(sb_stream *stream, test_stats *stats) {
    char folder[] = "/tmp/samebits-test-XXXXXX";
    TEST_CASE_BEGIN("what cannot be started says why");
    TEST_ASSERT(mkdtemp(folder));
    TEST_ASSERT_FAILS(sb_prof_stop(), SB_ERROR_INVALID, "no profile");
    TEST_ASSERT_FAILS(sb_dump_stop(), SB_ERROR_INVALID, "no dump");
    TEST_ASSERT_FAILS(sb_prof_start("/dev/null/x", SB_PROF_L0), SB_ERROR_SYSTEM, "/dev/null");
    TEST_ASSERT_FAILS(sb_prof_start(NULL, SB_PROF_L0), SB_ERROR_INVALID, "no name");
    TEST_ASSERT_FAILS(sb_dump_start(folder, "add,nothing"), SB_ERROR_INVALID, "nothing");
    TEST_ASSERT_FAILS(sb_dump_start(folder, "9-3"), SB_ERROR_INVALID, "'9-3'");
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("recordings start and stop while other threads work");
    atomic_bool stopped = false;
    pthread_t workers[2];
    for (int i = 0; i < SB_COUNT(workers); i++)
        TEST_ASSERT(pthread_create(&workers[i], NULL, add_until, &stopped) == 0);
    for (int round = 0; round < 12; round++) {
        uint16_t values[4] = {0};
        TEST_ASSERT_OK(sb_prof_start(folder, (sb_prof_level)(round % 3)));
        TEST_ASSERT_FAILS(sb_prof_start(folder, SB_PROF_L0), SB_ERROR_INVALID, "already");
        TEST_ASSERT_OK(add_halves(values, stream));
        TEST_ASSERT_OK(sb_dump_start(folder, "0-3"));
        TEST_ASSERT_OK(add_halves(values, stream));
        TEST_ASSERT(sb_recordings() == (SB_RECORDING_PROFILE | SB_RECORDING_DUMP));
        TEST_ASSERT_OK(sb_prof_stop());
        TEST_ASSERT(sb_recordings() == SB_RECORDING_DUMP);
        TEST_ASSERT_OK(sb_dump_stop());
        TEST_ASSERT(sb_recordings() == 0);
        TEST_ASSERT_OK(sb_stream_wait(stream));
    }
    stopped = true;
    for (int i = 0; i < SB_COUNT(workers); i++) {
        void *wrong;
        TEST_ASSERT(pthread_join(workers[i], &wrong) == 0 && !wrong);
    }
    TEST_ASSERT(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
    TEST_CASE_PASS();
}

static void test_digest(test_stats *stats) {
    TEST_CASE_BEGIN("a digest is of the elements in row-major order");
    char plain[33], other[33];
    float values[] = {1, 2, 3, 4, 5, 6}, transposed[] = {1, 4, 2, 5, 3, 6};
    sb_tensor x = TEST_TENSOR(values, SB_F32, 2, 3), y = TEST_TENSOR(transposed, SB_F32, 2, 3);
    TEST_ASSERT(sb_tensor_digest(&x, plain) == SB_OK && sb_tensor_digest(&y, other) == SB_OK);
    TEST_ASSERT(strlen(plain) == 32 && strcmp(plain, other) != 0);
    y.strides[0] = 1, y.strides[1] = 2;
    TEST_ASSERT(sb_tensor_digest(&y, other) == SB_OK && strcmp(plain, other) == 0);
    TEST_ASSERT_FAILS(sb_tensor_digest(&x, NULL), SB_ERROR_INVALID, "NULL");
    x.data = NULL;
    TEST_ASSERT_FAILS(sb_tensor_digest(&x, plain), SB_ERROR_INVALID, "NULL");
    TEST_CASE_PASS();
}

static void test_foreign_calls(test_stats *stats) {
    TEST_CASE_BEGIN("a foreign call is checked, even with no dump to add it to");
    sb_tensor x = TEST_TENSOR((float[2]){0}, SB_F32, 2);
    sb_foreign_call call = {.size = sizeof call,
                            .name = "other::copy",
                            .threads = 1,
                            .operands = (const sb_tensor *[]){&x, &x},
                            .input_count = 1,
                            .output_count = 1};
    TEST_ASSERT_OK(sb_dump_foreign(&call));
    x.data = NULL;
    TEST_ASSERT_FAILS(sb_dump_foreign(&call), SB_ERROR_INVALID, "input 0");
    call.output_count = 0;
    TEST_ASSERT_FAILS(sb_dump_foreign(&call), SB_ERROR_INVALID, "not 1 and 0");
    TEST_ASSERT_FAILS(sb_dump_foreign(NULL), SB_ERROR_INVALID, "sb_foreign_call is NULL");
    TEST_CASE_PASS();
}

static void test_watching(sb_stream *stream, test_stats *stats) {
    test_overflow(stream, stats);
    test_range_limits(stats);
    test_digest(stats);
    test_foreign_calls(stats);
    test_starting(stream, stats);
}
REGISTER_TEST(watching, test_watching)
