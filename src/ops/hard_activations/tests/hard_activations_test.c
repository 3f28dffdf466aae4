#include "framework/op_test.h"

enum { COUNT = 6 };
static const float x[COUNT] = {-4, -3, -1.5F, 0, 3, 5}, grad[COUNT] = {INFINITY, 6, 6, 6, 6, 6};

static void check_pieces(sb_stream *stream, test_stats *stats, const char *name, bool is_gradient,
                         const float *expected) {
    float out[COUNT];
    TEST_CASE_BEGIN("each piece, and where they meet");
    test_run(stream, stats,
             is_gradient ? (test_config){name, "[6] [6]", {grad, x}, out}
                         : (test_config){name, "[6]", {x}, out});
    TEST_ASSERT_ARRAY_EQ(out, expected, COUNT);
    TEST_CASE_PASS();
    if (is_gradient)
        test_refused(stats, name, "[3] [4]", "grad");
}

static void test_relu6(sb_stream *stream, test_stats *stats) {
    float out[4];
    TEST_CASE_BEGIN("each piece, and -0");
    test_run(stream, stats, (test_config){"relu6", "[4]", {(float[]){-1, -0.0F, 2.5F, 7}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0, 0, 2.5F, 6}), 4);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(relu6, test_relu6)

static void test_hardsigmoid(sb_stream *stream, test_stats *stats) {
    check_pieces(stream, stats, "hardsigmoid", false, (float[]){0, 0, 0.25F, 0.5F, 1, 1});
}
REGISTER_OP_TEST(hardsigmoid, test_hardsigmoid)

static void test_hardswish(sb_stream *stream, test_stats *stats) {
    check_pieces(stream, stats, "hardswish", false, (float[]){-0.0F, -0.0F, -0.375F, 0, 3, 5});
}
REGISTER_OP_TEST(hardswish, test_hardswish)

static void test_hardsigmoid_backward(sb_stream *stream, test_stats *stats) {
    check_pieces(stream, stats, "hardsigmoid_backward", true, (float[]){0, 0, 1, 1, 0, 0});
}
REGISTER_OP_TEST(hardsigmoid_backward, test_hardsigmoid_backward)

static void test_hardswish_backward(sb_stream *stream, test_stats *stats) {
    check_pieces(stream, stats, "hardswish_backward", true, (float[]){0, 0, 0, 3, 6, 6});
}
REGISTER_OP_TEST(hardswish_backward, test_hardswish_backward)
