#include "framework/op_test.h"

#include <stdio.h>
#include <string.h>

static void test_sum(sb_stream *stream, test_stats *stats) {
    float out[3];
    TEST_CASE_BEGIN("the order is the tree's, not left to right");
    /* ((2^24 + 1) + (1 + 1)) + 2 keeps one pair of ones; a running sum would lose all three. */
    test_run(stream, stats, (test_config){"sum", "[5]", {(float[]){0x1p24F, 1, 1, 1, 2}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0x1p24F + 4}), 1);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a sum of -0, or of nothing, is +0");
    test_run(stream, stats, (test_config){"sum", "[2]", {(float[]){-0.0F, -0.0F}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0}), 1);
    test_run(stream, stats, (test_config){"sum", "[0,3] axis=0", {NULL}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0, 0, 0}), 3);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("trailing zeros change nothing");
    float padded[1000] = {0};
    const sb_tensor start = TEST_TENSOR(padded, SB_F32, 333);
    check_fill(&start, 1, false);
    test_run(stream, stats, (test_config){"sum", "[333]", {padded}, &out[0]});
    test_run(stream, stats, (test_config){"sum", "[1000]", {padded}, &out[1]});
    TEST_ASSERT_ARRAY_EQ(&out[0], &out[1], 1);
    TEST_CASE_PASS();

    test_sweep(stream, stats, "sum", "bf16[300,270] ->f64");
    test_sweep(stream, stats, "sum", "[3,4] axis=");
    test_refused(stats, "sum", "[2,3] axis=2", "axis 2 is out of range for rank 2");
    test_refused(stats, "sum", "[2,3] axis=1,-1", "axis 1 is named twice");
    test_refused(stats, "sum", "[2,3] axis=x", "axis=x is not made of integers");
}
REGISTER_OP_TEST(sum, test_sum)

static void test_mean(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("integers give f64");
    double out[2];
    test_run(stream, stats,
             (test_config){"mean", "i32[2,3] axis=1", {(int32_t[]){1, 2, 4, 0, 0, 1}}, out});
    TEST_ASSERT_ARRAY_NEAR(out, ((double[]){7.0 / 3, 1.0 / 3}), 2, 1e-15);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("the mean of nothing is NaN");
    float empty;
    test_run(stream, stats, (test_config){"mean", "[0]", {NULL}, &empty});
    TEST_ASSERT_ARRAY_EQ(&empty, ((float[]){NAN}), 1);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(mean, test_mean)

static void test_prod(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("known values, and 1 for nothing");
    float out[2];
    test_run(stream, stats,
             (test_config){"prod", "[2,3] axis=1", {(float[]){2, 3, 4, -1, 0, 5}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){24, -0.0F}), 2);
    test_run(stream, stats, (test_config){"prod", "[2,0] axis=1", {NULL}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 1}), 2);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a long product that neither vanishes nor overflows");
    static float factors[9001];
    uint64_t seed = 1;
    for (int i = 0; i < SB_COUNT(factors); i++)
        factors[i] = 0.95F + (float)(check_random(&seed) % 100000) * 1e-6F;
    test_run(stream, stats, (test_config){"prod", "[9001]", {factors}, out});
    TEST_ASSERT(isnormal(out[0]));
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(prod, test_prod)

static const float contested[] = {3, -NAN, 1, NAN, 0, -0.0F, 0, -0.0F, 5, 1, 5, 1};

static void test_extreme(sb_stream *stream, test_stats *stats) {
    const bool largest = !strcmp(stats->test, "max");
    TEST_CASE_BEGIN("NaN wins, and -0 is below +0");
    float out[3];
    test_run(stream, stats, (test_config){stats->test, "[3,4] axis=1", {contested}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){NAN, largest ? 0.0F : -0.0F, largest ? 5 : 1}), 3);
    TEST_CASE_PASS();
    TEST_CASE_BEGIN("one zero of the winning sign wins, at any length and place");
    const float winner = largest ? 0.0F : -0.0F;
    for (int length = 1; length <= 65; length++) {
        float zeros[65 * 65], extremes[65], winners[65];
        for (int i = 0; i < length * length; i++)
            zeros[i] = -winner;
        for (int i = 0; i < length; i++)
            zeros[i * length + i] = winners[i] = winner;
        for (int axis = 0; axis < 2; axis++) {
            char arguments[64];
            snprintf(arguments, sizeof arguments, "[%d,%d] axis=%d", length, length, axis);
            test_run(stream, stats, (test_config){stats->test, arguments, {zeros}, extremes});
            TEST_ASSERT_ARRAY_EQ(extremes, winners, length);
        }
    }
    TEST_CASE_PASS();
    test_refused(stats, stats->test, "[2,0] axis=1", "axis 1 of shape [2,0] is empty");
}
REGISTER_OP_TEST(max, test_extreme)
REGISTER_OP_TEST(min, test_extreme)

static void test_position(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the first NaN wins, the zeros tie, and a tie goes to the lowest index");
    int64_t out[3];
    test_run(stream, stats, (test_config){stats->test, "[3,4] axis=1", {contested}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((int64_t[]){1, 0, strcmp(stats->test, "argmax") ? 1 : 0}), 3);
    TEST_CASE_PASS();
    test_refused(stats, stats->test, "[4] ->f32", "must be i64");
}
REGISTER_OP_TEST(argmax, test_position)
REGISTER_OP_TEST(argmin, test_position)

/* Long enough for several chunks, stack levels and subtrees in either direction. */
static void test_large(sb_stream *stream, test_stats *stats) {
    test_sweep(stream, stats, stats->test, "[70001]");
    test_sweep(stream, stats, stats->test, "f16[3,9001] axis=1");
    test_sweep(stream, stats, stats->test, "[9001,3] axis=0");
    test_sweep(stream, stats, stats->test, "[21,4500] axis=0");
    test_sweep(stream, stats, stats->test, "f64[290,300] axis=0");
    test_sweep(stream, stats, stats->test, "i16[40,3,700] axis=0,2");
}
REGISTER_OP_TEST(sum, test_large)
REGISTER_OP_TEST(mean, test_large)
REGISTER_OP_TEST(max, test_large)
REGISTER_OP_TEST(argmin, test_large)

static void test_sum_of_squares(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("each square is rounded before it is added");
    float out[2];
    /* 4097 * 4097 is 2^24 + 8193, which rounds down. An fma would give 2^24 + 8194. */
    test_run(stream, stats,
             (test_config){"sum_of_squares", "[2,2] axis=1", {(float[]){3, -4, 1, 4097}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){25, 0x1p24F + 8192}), 2);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "sum_of_squares", "bf16[70001] ->f32");
    test_sweep(stream, stats, "sum_of_squares", "[9001,3] axis=0");
    test_sweep(stream, stats, "sum_of_squares", "f64[70,300] axis=0");
}
REGISTER_OP_TEST(sum_of_squares, test_sum_of_squares)
