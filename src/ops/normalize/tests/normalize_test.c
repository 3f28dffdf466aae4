#include "framework/op_test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void test_softmax(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("huge values do not overflow, and -inf gives 0");
    const float x[] = {1000, 1000, -INFINITY, 1, INFINITY, 2, -INFINITY, -INFINITY, -INFINITY};
    const float expected[] = {0.5F, 0.5F, 0, NAN, NAN, NAN, NAN, NAN, NAN};
    float out[9];
    test_run(stream, stats, (test_config){"softmax", "[3,3]", {x}, out});
    TEST_ASSERT_ARRAY_EQ(out, expected, 9);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("-inf at the end of a row changes nothing");
    float row[300], padded[300], alone[70];
    const sb_tensor both = TEST_TENSOR(row, SB_F32, 300);
    check_fill(&both, 5, false);
    for (int i = 70; i < 300; i++)
        row[i] = -INFINITY;
    test_run(stream, stats, (test_config){"softmax", "[70]", {row}, alone});
    test_run(stream, stats, (test_config){"softmax", "[300]", {row}, padded});
    TEST_ASSERT_ARRAY_EQ(padded, alone, 70);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("in place");
    TEST_ASSERT_OK(sb_unary("softmax", &both, &both, NULL));
    TEST_ASSERT_ARRAY_EQ(row, padded, 300);
    TEST_CASE_PASS();

    test_sweep(stream, stats, "softmax", "[140001]");
    test_sweep(stream, stats, "softmax", "bf16[3,1500] ->f64");
    test_refused(stats, "softmax", "[3,4] axis=2", "axis 2 is out of range");
    test_refused(stats, "softmax", "i32[3]", "dtype i32");
    test_refused(stats, "softmax", "[3,4] axis=", "axis is an empty list");
}
REGISTER_OP_TEST(softmax, test_softmax)

static void test_log_softmax(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("it stays finite where softmax is 0");
    const double expected[] = {-log(2), -500 - log(2), -log(2)};
    float out[3];
    test_run(stream, stats, (test_config){"log_softmax", "[3]", {(float[]){7, -493, 7}}, out});
    TEST_ASSERT_ARRAY_NEAR(out, expected, 3, 1e-7);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(log_softmax, test_log_softmax)

static void test_causal_softmax(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the last query sees every key, and hidden values have no effect");
    const float x[] = {NAN, NAN, 3, NAN, 5, 5}, expected[] = {0, 0, 1, 0, 0.5F, 0.5F};
    float out[6];
    test_run(stream, stats, (test_config){"causal_softmax", "[3,2]", {x}, out});
    TEST_ASSERT_ARRAY_EQ(out, expected, 6);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "causal_softmax", "[3,1025]");
    test_refused(stats, "causal_softmax", "[4]", "[..., queries, keys]");
}
REGISTER_OP_TEST(causal_softmax, test_causal_softmax)

/* Rows of `length` on which two plain passes fail, among ordinary ones. */
static void test_hard_rows(sb_stream *stream, test_stats *stats, bool centres, int length,
                           double eps) {
    static const struct {
        float offset, spread;
    } rows[] = {{0, 1},      {99.3F, 0},    {-1.23F, 0},     {3e38F, 0},
                {1e-30F, 0}, {1e6F, 0.25F}, {0, 3e38F},      {2e38F, 1e38F},
                {0, 1e-30F}, {0, 1e-43F},   {-1e25F, 1e19F}, {30, 1}};
    enum { ROWS = SB_COUNT(rows) };
    TEST_CASE_BEGIN("constant, huge and tiny rows of %d, with eps %g", length, eps);
    const int count = ROWS * length;
    float *x = check_allocate(2 * sizeof(float) * (size_t)count), *out = x + count;
    char arguments[64];
    for (int i = 0; i < count; i++)
        x[i] = rows[i / length].offset + rows[i / length].spread * ((float)(i * 7 % 17 - 8) / 8);
    snprintf(arguments, sizeof arguments, "[%d,%d] eps=%g", ROWS, length, eps);
    test_run(stream, stats, (test_config){stats->test, arguments, {x}, out});
    for (int row = 0; row < ROWS; row++) {
        const float *values = x + row * length, *results = out + row * length;
        double mean = 0, variance = 0, worst = 0;
        for (int i = 0; i < length && centres; i++)
            mean += (double)values[i] - values[0];
        mean = centres ? values[0] + mean / length : 0;
        for (int i = 0; i < length; i++)
            variance += (values[i] - mean) * (values[i] - mean) / length;
        const double r = 1 / sqrt(variance + eps);
        for (int i = 0; i < length && isfinite(r); i++) {
            const double error = fabs(results[i] - (values[i] - mean) * r);
            worst = error <= worst ? worst : error;
        }
        TEST_ASSERT(!isfinite(r) ||
                    worst <= (variance ? (2e-5 * sqrt(variance) + 0x1p-149) * r : 0));
    }
    free(x);
    TEST_CASE_PASS();
}

static void test_norm(sb_stream *stream, test_stats *stats) {
    const bool layer = !strcmp(stats->test, "layer_norm");
    TEST_CASE_BEGIN("known values");
    const float x[] = {1, 7}, weight[] = {2, 10}, bias[] = {0.5F, 100};
    const float expected[][2] = {{2 / 6.0F, 70 / 6.0F}, {-1.5F + 0.5F, 7.5F + 100}};
    float out[2];
    test_run(
        stream, stats,
        (test_config){
            stats->test, layer ? "[2] [2] [2] eps=7" : "[2] [2] eps=11", {x, weight, bias}, out});
    TEST_ASSERT_ARRAY_NEAR(out, expected[layer], 2, 2e-7);
    TEST_CASE_PASS();
    test_hard_rows(stream, stats, layer, 7, 1e-5);
    test_hard_rows(stream, stats, layer, 768, 0);
    test_hard_rows(stream, stats, layer, 4500, 1e-12);
    test_sweep(stream, stats, stats->test, "[2,2100] f16[2100]");
    test_refused(stats, stats->test, "[3,4] [3]", "weight, [3], does not broadcast to [3,4]");
    test_refused(stats, stats->test, "[3,3] [3] axis=0", "would run along the last axis");
    test_refused(stats, stats->test, "[3] eps=-1", "eps must be finite and not negative");
}
REGISTER_OP_TEST(layer_norm, test_norm)
REGISTER_OP_TEST(rms_norm, test_norm)
