#include "framework/op_test.h"

static void test_batch_norm(sb_stream *stream, test_stats *stats) {
    /* The results are y, and then the means, the factors and the unbiased variances. */
    float out[10];
    TEST_CASE_BEGIN("known values");
    test_run(stream, stats,
             (test_config){"batch_norm",
                           "[2,2] [2] [2] eps=0",
                           {(float[]){1, 8, 5, 0}, (float[]){3, -1}, (float[]){10, 0}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){7, -1, 13, 1, 3, 4, 0.5F, 0.25F, 8, 32}), 10);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a channel whose squares overflow, and a constant one whose sum does");
    const float expected[] = {1, 0, -1, 0, 0, 0x1p127F, 0x1p-100F, 4, INFINITY, 0};
    test_run(stream, stats,
             (test_config){"batch_norm",
                           "[2,2] eps=0.0625",
                           {(float[]){0x1p100F, 0x1p127F, -0x1p100F, 0x1p127F}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, expected, 10);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a channel that is far from 0, in two runs");
    test_run(stream, stats,
             (test_config){"batch_norm",
                           "[2,1,2] eps=0",
                           {(float[]){0x1p24F, 0x1p24F + 2, 0x1p24F + 2, 0x1p24F}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){-1, 1, 1, -1, 0x1p24F, 1, 4 / 3.0F}), 7);
    TEST_CASE_PASS();
    test_refused(stats, "batch_norm", "[4]", "[N, C, ...]");
    test_refused(stats, "batch_norm", "[4,3] [3] [4]", "bias");
}
REGISTER_OP_TEST(batch_norm, test_batch_norm)

static void test_batch_norm_backward(sb_stream *stream, test_stats *stats) {
    const float g[] = {8, 0, 0, 0}, x[] = {3, -1, 3, -1}, mean = 1, factor = 0.5F, weight = 2;
    float out[6];
    TEST_CASE_BEGIN("known values");
    test_run(stream, stats,
             (test_config){"batch_norm_backward",
                           "[4,1] [4,1] [1] [1] [1]",
                           {g, x, &mean, &factor, &weight},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){4, 0, -4, 0, 8, 8}), 6);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("frozen statistics");
    test_run(
        stream, stats,
        (test_config){
            "batch_norm_backward", "[4,1] [4,1] [1] [1] frozen=1", {g, x, &mean, &factor}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){4, 0, 0, 0, 8, 8}), 6);
    TEST_CASE_PASS();
    test_refused(stats, "batch_norm_backward", "[4,2] [4,3] [3] [3]", "grad");
    test_refused(stats, "batch_norm_backward", "[4,3] [4,3] [3] [2]", "factor");
}
REGISTER_OP_TEST(batch_norm_backward, test_batch_norm_backward)
