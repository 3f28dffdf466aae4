#include "framework/op_test.h"

static const float ramp[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
static const float scattered[] = {3, 9, 1, 7, 2, 8, 4, 6, 5};

static void sweep_sliding_windows(sb_stream *stream, test_stats *stats, const char *op) {
    static const char *const sweeps[] = {
        "[1,3,70,90] kernel=3 stride=2 padding=1",         /* several tiles */
        "[1,2,4500] kernel=2 stride=1 padding=1",          /* of one row */
        "[1,2,14,14,14] kernel=2 stride=1 ceil_mode=1",    /* in depth */
        "[3,11,2,2] kernel=3 stride=1 padding=1",          /* a kernel larger than x */
        "f16[1,17,7000] kernel=6500 stride=400 padding=9", /* in pieces */
        "f64[1,2,9] kernel=2 stride=2147483647 ceil_mode=1",
    };
    for (int i = 0; i < SB_COUNT(sweeps); i++)
        test_sweep(stream, stats, op, sweeps[i]);

    static const char *const refusals[][2] = {
        {"[3,4] kernel=2", "1 to 3 spatial axes"},
        {"[1,1,0] kernel=2 padding=1", "empty spatial axis"},
        {"[1,1,4]", "kernel is required"},
        {"[1,1,4] kernel=0", "kernel is 0"},
        {"[1,1,4] kernel=2,2", "kernel has 2 values, but x of shape [1,1,4] has 1 spatial axis"},
        {"[1,1,4] kernel=2 stride=-1", "stride is -1"},
        {"[1,1,4] kernel=3 padding=2", "padding 2 is more than half of kernel 3"},
        {"[1,1,4] kernel=5", "does not fit in axis 2"},
        {"[1,1,1,1,1] kernel=2147483647 padding=1073741823", "more than 2^56 elements"},
    };
    for (int i = 0; i < SB_COUNT(refusals); i++)
        test_refused(stats, op, refusals[i][0], refusals[i][1]);
}

static void test_max_pool(sb_stream *stream, test_stats *stats) {
    float out[4];
    TEST_CASE_BEGIN("known values, through sb_max_pool");
    const sb_tensor x = TEST_TENSOR((void *)scattered, SB_F32, 1, 1, 3, 3);
    const sb_tensor result = TEST_TENSOR(out, SB_F32, 1, 1, 2, 2);
    TEST_ASSERT_OK(sb_max_pool(&x, (int64_t[]){2, 2}, NULL, NULL, NULL, 1, &result, NULL));
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){9, 8, 6, 5}), 4);
    TEST_ASSERT_FAILS(sb_max_pool(&x, NULL, NULL, NULL, NULL, 0, &result, NULL), SB_ERROR_INVALID,
                      "kernel is empty");
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("padding never wins, and the first of two zeros does");
    test_run(
        stream, stats,
        (test_config){
            "max_pool", "[1,1,5] kernel=2 padding=1", {(float[]){-4, -0.0F, 0, 0, -0.0F}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){-4, -0.0F, 0}), 3);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("the first NaN keeps its bits, even a signalling one");
    uint32_t wide;
    uint16_t half;
    test_run(stream, stats,
             (test_config){"max_pool",
                           "[1,1,3] kernel=3",
                           {(uint32_t[]){0x7f800000, 0xff800123, 0x7fc00000}},
                           &wide});
    TEST_ASSERT(wide == 0xff800123);
    test_run(stream, stats,
             (test_config){
                 "max_pool", "f16[1,1,3] kernel=3", {(uint16_t[]){0x7c00, 0xfc12, 0x7e00}}, &half});
    TEST_ASSERT(half == 0xfc12);
    TEST_CASE_PASS();

    sweep_sliding_windows(stream, stats, "max_pool");
    test_sweep(stream, stats, "max_pool", "[1,2,70,70] kernel=2 stride=3 padding=1 dilation=60");
    test_refused(stats, "max_pool", "[1,1,2] kernel=2 padding=1 dilation=3", "holds only padding");
}
REGISTER_OP_TEST(max_pool, test_max_pool)

static void test_max_pool_indices(sb_stream *stream, test_stats *stats) {
    int64_t out[4];
    TEST_CASE_BEGIN("known values, through sb_max_pool_indices");
    const sb_tensor x = TEST_TENSOR((void *)scattered, SB_F32, 1, 1, 3, 3);
    const sb_tensor result = TEST_TENSOR(out, SB_I64, 1, 1, 2, 2);
    TEST_ASSERT_OK(sb_max_pool_indices(&x, (int64_t[]){2, 2}, (int64_t[]){2, 2}, (int64_t[]){1, 1},
                                       NULL, 0, &result, NULL));
    TEST_ASSERT_ARRAY_EQ(out, ((int64_t[]){0, 1, 3, 5}), 4);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("each channel counts from 0, and the first NaN or else the first largest wins");
    const float ties[] = {3, NAN, NAN, 1, 5, 5, -INFINITY, -INFINITY, -INFINITY};
    test_run(stream, stats,
             (test_config){"max_pool_indices", "[1,3,3] kernel=5 padding=1", {ties}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((int64_t[]){1, 1, 0}), 3);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("the same from one piece of a large window to the next");
    static float large[3][5000];
    large[0][2100] = large[0][4500] = 1;
    large[1][5] = INFINITY;
    large[1][2500] = large[1][4999] = NAN;
    test_run(stream, stats,
             (test_config){"max_pool_indices", "[1,3,5000] kernel=5000", {large}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((int64_t[]){2100, 2500, 0}), 3);
    TEST_CASE_PASS();

    sweep_sliding_windows(stream, stats, "max_pool_indices");
    test_sweep(stream, stats, "max_pool_indices",
               "[1,2,70,70] kernel=2 stride=3 padding=1 dilation=60");
    test_refused(stats, "max_pool_indices", "[1,1,4] kernel=2 ->i32", "i64");
}
REGISTER_OP_TEST(max_pool_indices, test_max_pool_indices)

static void test_avg_pool(sb_stream *stream, test_stats *stats) {
    float out[4];
    TEST_CASE_BEGIN("padding counts, but not what overhangs it");
    test_run(
        stream, stats,
        (test_config){"avg_pool", "[1,1,6] kernel=3 stride=2 padding=1 ceil_mode=1", {ramp}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 3, 5, 3}), 4);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("ceil_mode drops a window that would start in the padding");
    const sb_tensor x = TEST_TENSOR((void *)ramp, SB_F32, 1, 1, 5);
    const sb_tensor result = TEST_TENSOR(out, SB_F32, 1, 1, 3);
    const int64_t two = 2, one = 1;
    TEST_ASSERT_OK(sb_avg_pool(&x, &two, NULL, &one, 1, 0, 0, &result, NULL));
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 2.5F, 4.5F}), 3);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a divisor replaces the count");
    TEST_ASSERT_OK(sb_avg_pool(&x, &two, NULL, &one, 0, 1, -4, &result, NULL));
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){-0.25F, -1.25F, -2.25F}), 3);
    TEST_CASE_PASS();

    /* With a leading zero for the padding, or from left to right, both ones would round away. */
    TEST_CASE_BEGIN("the tree runs over the real elements alone");
    test_run(stream, stats,
             (test_config){"avg_pool",
                           "[1,1,4] kernel=6 padding=1 divisor=1",
                           {(float[]){0, 0x1p24F, 1, 1}},
                           out});
    TEST_ASSERT(out[0] == 0x1p24F + 2);
    TEST_CASE_PASS();

    sweep_sliding_windows(stream, stats, "avg_pool");
    test_sweep(stream, stats, "avg_pool", "bf16[1,18,5,20] kernel=2 ->f64");
    test_refused(stats, "avg_pool", "[1,1,4] kernel=2 divisor=2147483648", "divisor is 2147483648");
    test_refused(stats, "avg_pool", "i32[1,1,4] kernel=2", "i32");
}
REGISTER_OP_TEST(avg_pool, test_avg_pool)

static void size_one_is_mean(test_stats *stats, int64_t side) {
    enum { CHANNELS = 19, LONGEST = 70 };
    if (sb_op_find("mean", &(const sb_op_info *){NULL}) != SB_OK)
        return;
    TEST_CASE_BEGIN("size 1 is the mean of a side of %d", (int)side);
    static float values[CHANNELS * LONGEST * LONGEST];
    float pooled[CHANNELS], means[CHANNELS];
    const sb_tensor x = TEST_TENSOR(values, SB_F32, 1, CHANNELS, side, side);
    sb_tensor out = TEST_TENSOR(pooled, SB_F32, 1, CHANNELS, 1, 1);
    check_fill(&x, 1, false);
    TEST_ASSERT_OK(sb_adaptive_avg_pool(&x, &out, NULL));
    out.data = means;
    TEST_ASSERT_OK(sb_reduce("mean", &x, (int64_t[]){2, 3}, 2, &out, NULL));
    TEST_ASSERT_ARRAY_EQ(pooled, means, CHANNELS);
    TEST_CASE_PASS();
}

static void test_adaptive_avg_pool(sb_stream *stream, test_stats *stats) {
    float out[5];
    TEST_CASE_BEGIN("windows overlap where the size does not divide the length");
    test_run(stream, stats, (test_config){"adaptive_avg_pool", "[1,1,5] size=3", {ramp}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1.5F, 3, 4.5F}), 3);
    test_run(stream, stats, (test_config){"adaptive_avg_pool", "[1,1,2] size=5", {ramp}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 1, 1.5F, 2, 2}), 5);
    TEST_CASE_PASS();
    size_one_is_mean(stats, 7);
    size_one_is_mean(stats, 70);

    test_sweep(stream, stats, "adaptive_avg_pool", "[1,3,101,97] size=13,17");
    test_sweep(stream, stats, "adaptive_avg_pool", "[1,2,3,5] size=50,61");
    test_sweep(stream, stats, "adaptive_avg_pool", "[1,2,6143] size=3");
    test_sweep(stream, stats, "adaptive_avg_pool", "f16[1,2,9,30,41] size=1,2,1");
    test_refused(stats, "adaptive_avg_pool", "[1,1,4] size=0", "size is 0");
    test_refused(stats, "adaptive_avg_pool", "[1,1,4,4] size=1,2,3", "size has 3 values");
    test_refused(stats, "adaptive_avg_pool", "[1,1,0] size=1", "empty spatial axis");
    test_refused(stats, "adaptive_avg_pool", "[1,1,1,1,1] size=2147483647",
                 "more than 2^56 elements");
}
REGISTER_OP_TEST(adaptive_avg_pool, test_adaptive_avg_pool)
