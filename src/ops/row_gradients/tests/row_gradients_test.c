#include "framework/op_test.h"

static void test_softmax_backward(sb_stream *stream, test_stats *stats) {
    float out[2];
    TEST_CASE_BEGIN("known values");
    test_run(stream, stats,
             (test_config){
                 "softmax_backward", "[2] [2]", {(float[]){4, 0}, (float[]){0.25F, 0.75F}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0.75F, -0.75F}), 2);
    TEST_CASE_PASS();
    test_refused(stats, "softmax_backward", "[3] [2]", "grad");
    test_refused(stats, "softmax_backward", "[] []", "no axis");
}
REGISTER_OP_TEST(softmax_backward, test_softmax_backward)

static void test_log_softmax_backward(sb_stream *stream, test_stats *stats) {
    float out[2];
    TEST_CASE_BEGIN("a class of probability 0 keeps its gradient");
    test_run(
        stream, stats,
        (test_config){
            "log_softmax_backward", "[2] [2]", {(float[]){4, 1}, (float[]){0, -INFINITY}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){-1, 1}), 2);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(log_softmax_backward, test_log_softmax_backward)

static void test_cross_entropy_backward(sb_stream *stream, test_stats *stats) {
    float out[4];
    TEST_CASE_BEGIN("an ignored row gets zeros, whatever it holds");
    test_run(stream, stats,
             (test_config){"cross_entropy_backward",
                           "[] [2,2] i64[2]",
                           {(float[]){6}, (float[]){5, 5, NAN, 1}, (int64_t[]){1, -100}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){3, -3, 0, 0}), 4);
    TEST_CASE_PASS();
    test_refused(stats, "cross_entropy_backward", "[] [3,2] i64[2]", "need [3]");
    test_refused_with(
        stats,
        (test_config){"cross_entropy_backward", "[] [2] i64[]", {NULL, NULL, (int64_t[]){2}}, NULL},
        "not from 0 to 1");
}
REGISTER_OP_TEST(cross_entropy_backward, test_cross_entropy_backward)

static const float gradient[] = {8, 0, 0, 0}, values[] = {2, -2, 2, -2}, weight[] = {2, 1, 1, 1};

static void test_rms_norm_backward(sb_stream *stream, test_stats *stats) {
    float out[8];
    TEST_CASE_BEGIN("known values");
    test_run(
        stream, stats,
        (test_config){"rms_norm_backward", "[4] [4] [4] eps=0", {gradient, values, weight}, out});
    TEST_ASSERT_ARRAY_NEAR(out, ((float[]){6, 2, -2, 2, 8, 0, 0, 0}), 8, 0);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a row whose squares overflow");
    const float huge[] = {0x1p101F, -0x1p101F, 0x1p101F, -0x1p101F};
    test_run(stream, stats,
             (test_config){"rms_norm_backward", "[4] [4] [4]", {gradient, huge, weight}, out});
    TEST_ASSERT_ARRAY_NEAR(
        out, ((float[]){0x6p-100F, 0x2p-100F, -0x2p-100F, 0x2p-100F, 8, 0, 0, 0}), 8, 0);
    TEST_CASE_PASS();
    test_refused(stats, "rms_norm_backward", "[4] [4] eps=-1", "eps");
}
REGISTER_OP_TEST(rms_norm_backward, test_rms_norm_backward)

static void test_layer_norm_backward(sb_stream *stream, test_stats *stats) {
    float out[8];
    TEST_CASE_BEGIN("known values");
    test_run(
        stream, stats,
        (test_config){"layer_norm_backward", "[4] [4] [4] eps=0", {gradient, values, weight}, out});
    TEST_ASSERT_ARRAY_NEAR(out, ((float[]){4, 0, -4, 0, 8, 0, 0, 0}), 8, 0);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a constant row whose sum overflows");
    const float constant[] = {3e38F, 3e38F, 3e38F, 3e38F};
    test_run(stream, stats,
             (test_config){"layer_norm_backward", "[4] [4] eps=0.0625", {gradient, constant}, out});
    TEST_ASSERT_ARRAY_NEAR(out, ((float[]){24, -8, -8, -8, 0, 0, 0, 0}), 8, 0);
    TEST_CASE_PASS();
    test_refused(stats, "layer_norm_backward", "[4] [4] [3]", "weight");
}
REGISTER_OP_TEST(layer_norm_backward, test_layer_norm_backward)
