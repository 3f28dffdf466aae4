#include "framework/op_test.h"

static void test_resample(sb_stream *stream, test_stats *stats) {
    float out[3];
    TEST_CASE_BEGIN("known values, and an output without taps");
    test_run(stream, stats,
             (test_config){"resample",
                           "[3] i64[4] i64[3] [3]",
                           {(float[]){1, 2, 4}, (int64_t[]){0, 2, 2, 3}, (int64_t[]){2, 0, 1},
                            (float[]){0.5F, 3, -1}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){5, 0, -2}), 3);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("the terms add up from left to right");
    test_run(stream, stats,
             (test_config){"resample",
                           "[2] i64[2] i64[4]",
                           {(float[]){0x1p24F, 1}, (int64_t[]){0, 4}, (int64_t[]){0, 1, 1, 1}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0x1p24F}), 1);
    TEST_CASE_PASS();
    test_refused(stats, "resample", "[3] i64[0] i64[2]", "outputs + 1");
    test_refused(stats, "resample", "[3] i64[2] i64[2,1]", "[taps]");
    test_refused(stats, "resample", "[3] i64[2] i64[2] [3]", "weights");
    test_refused_with(
        stats,
        (test_config){
            "resample", "[3] i64[2] i64[1]", {NULL, (int64_t[]){0, 1}, (int64_t[]){3}}, NULL},
        "not from 0 to 2");
}
REGISTER_OP_TEST(resample, test_resample)
