#include "framework/op_test.h"

static void known_values(sb_stream *stream, test_stats *stats) {
    const float ramp[] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, digits[] = {1, 10, 100, 1000};
    float out[9];
    TEST_CASE_BEGIN("the kernel is not flipped, and the padding is zero");
    test_run(stream, stats,
             (test_config){
                 "conv", "[1,1,4] [1,1,3] [1] padding=1", {ramp, digits, (float[]){0.5F}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){210.5F, 321.5F, 432.5F, 43.5F}), 4);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("each axis has its own stride, padding and dilation");
    test_run(stream, stats,
             (test_config){"conv",
                           "[1,1,3,3] [1,1,2,2] stride=2,1 padding=1,0 dilation=1,2",
                           {ramp, digits},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){3100, 9764}), 2);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("groups do not mix");
    test_run(stream, stats, (test_config){"conv", "[1,4,1] [2,2,1] groups=2", {ramp, digits}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){21, 4300}), 2);
    test_run(stream, stats, (test_config){"conv", "[1,2,1] [4,1,1] groups=2", {ramp, digits}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 10, 200, 2000}), 4);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("padding takes part, so an infinite weight over it gives NaN");
    const float infinite[] = {INFINITY, 1, INFINITY, 1};
    test_run(stream, stats,
             (test_config){"conv", "[1,1,1] [1,1,2] padding=1", {ramp, infinite}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){NAN, INFINITY}), 2);
    test_run(stream, stats,
             (test_config){"conv", "[1,2,1] [2,1,2] padding=1 groups=2", {ramp, infinite}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){NAN, INFINITY, NAN, INFINITY}), 4);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a dot that underflows to -0 is +0, even with a bias of -0");
    const float tiny[] = {1e-30F, 1e-30F}, negative[] = {-1e-30F, -1e-30F};
    test_run(stream, stats,
             (test_config){"conv",
                           "[1,2,1] [2,1,1] [2] groups=2",
                           {tiny, negative, (float[]){-0.0F, -0.0F}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0, 0}), 2);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("no input channel leaves the bias");
    test_run(stream, stats,
             (test_config){"conv", "[1,0,3] [2,0,2] [2]", {NULL, NULL, digits}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 1, 10, 10}), 4);
    TEST_CASE_PASS();
}

static void equals_linear(sb_stream *stream, test_stats *stats) {
    enum { CHANNELS = 23, SIDE = 5, OUTPUTS = 7, DEPTH = CHANNELS * 9, POSITIONS = SIDE * SIDE };
    if (sb_op_find("linear", &(const sb_op_info *){NULL}) != SB_OK)
        return;
    TEST_CASE_BEGIN("sb_conv has the bits of linear on the unfolded input");
    static float x[CHANNELS][SIDE][SIDE], weight[OUTPUTS][DEPTH], bias[OUTPUTS];
    static float unfolded[POSITIONS][DEPTH], out[OUTPUTS * POSITIONS], wanted[OUTPUTS * POSITIONS];
    const sb_tensor image = TEST_TENSOR(x, SB_F32, 1, CHANNELS, SIDE, SIDE);
    const sb_tensor kernels = TEST_TENSOR(weight, SB_F32, OUTPUTS, CHANNELS, 3, 3);
    const sb_tensor biases = TEST_TENSOR(bias, SB_F32, OUTPUTS);
    const sb_tensor result = TEST_TENSOR(out, SB_F32, 1, OUTPUTS, SIDE, SIDE);
    check_fill(&image, 1, false);
    check_fill(&kernels, 2, false);
    check_fill(&biases, 3, false);
    TEST_ASSERT_OK(
        sb_conv(&image, &kernels, &biases, NULL, (int64_t[]){1, 1}, NULL, 1, &result, stream));

    for (int position = 0; position < POSITIONS; position++) {
        for (int k = 0; k < DEPTH; k++) {
            const int h = position / SIDE + k / 3 % 3 - 1, w = position % SIDE + k % 3 - 1;
            unfolded[position][k] = h < 0 || h >= SIDE || w < 0 || w >= SIDE ? 0 : x[k / 9][h][w];
        }
    }
    const sb_tensor rows = TEST_TENSOR(unfolded, SB_F32, POSITIONS, DEPTH);
    const sb_tensor matrix = TEST_TENSOR(weight, SB_F32, OUTPUTS, DEPTH);
    sb_tensor product = TEST_TENSOR(wanted, SB_F32, POSITIONS, OUTPUTS);
    product.strides[0] = 1;
    product.strides[1] = POSITIONS;
    TEST_ASSERT_OK(sb_linear(&rows, &matrix, &biases, &product, stream));
    TEST_ASSERT_OK(sb_stream_wait(stream));
    TEST_ASSERT_ARRAY_EQ(out, wanted, OUTPUTS * POSITIONS);
    TEST_CASE_PASS();
}

static void workspace_is_bounded(test_stats *stats, int64_t groups) {
    TEST_CASE_BEGIN("the workspace does not grow with the image, %d groups", (int)groups);
    const sb_tensor x = TEST_TENSOR(NULL, SB_F32, 64, 512, 4000, 4000);
    const sb_tensor weight = TEST_TENSOR(NULL, SB_F32, 512, 512 / groups, 3, 3);
    const sb_attr attrs[] = {sb_attr_int("padding", 1), sb_attr_int("groups", groups)};
    sb_options options = SB_OPTIONS_INIT;
    options.threads = 1;
    sb_plan *plan;
    if (TEST_ASSERT_OK(sb_plan_op(&plan, "conv", (const sb_tensor *[]){&x, &weight, &x}, 3, attrs,
                                  2, &options))) {
        TEST_ASSERT(sb_plan_workspace(plan) <= 8 << 20);
        sb_plan_release(plan);
    }
    TEST_CASE_PASS();
}

static void huge_sizes(test_stats *stats) {
    TEST_CASE_BEGIN("sizes that would overflow are refused");
    const sb_tensor point = TEST_TENSOR(NULL, SB_F32, 1, 1, 1, 1, 1);
    const sb_tensor line = TEST_TENSOR(NULL, SB_F32, 1, 1, (int64_t)1 << 50);
    const sb_attr padding = sb_attr_int("padding", INT32_MAX),
                  dilation = sb_attr_int("dilation", INT32_MAX);
    sb_tensor out;
    TEST_ASSERT_FAILS(sb_infer("conv", (const sb_tensor *[]){&point, &point}, 2, &padding, 1, &out),
                      SB_ERROR_INVALID, "more than 2^56 elements");
    TEST_ASSERT_FAILS(sb_infer("conv", (const sb_tensor *[]){&line, &line}, 2, &dilation, 1, &out),
                      SB_ERROR_INVALID, "does not fit");
    TEST_CASE_PASS();
}

static void test_conv(sb_stream *stream, test_stats *stats) {
    known_values(stream, stats);
    equals_linear(stream, stats);
    workspace_is_bounded(stats, 1);
    workspace_is_bounded(stats, 512);
    huge_sizes(stats);

    static const char *const sweeps[] = {
        /* Depths of several blocks, which start in the middle of a window. */
        "[1,700,3,3] [7,700,3,3] [7] padding=1",
        "[1,1,4500] [2,1,4490] padding=2",
        /* Rows longer and shorter than a vector, across images. */
        "[2,3,20,75] [5,3,7,7] stride=2 padding=3",
        "[2,3,9,70] [3,3,3,5] padding=1,2 dilation=1,2",
        "[19,4,2,1] [7,4,3,3] padding=1",
        "[2,20,9,37] [7,20,1,1] stride=2",
        "[2,5,6,21] [13,5,3,3]",
        "[1,3,5,5] [50,3,5,5] [50]",
        /* Windows that lie wholly in the padding, or far apart. */
        "[1,2,3,3] [3,2,2,2] padding=5",
        "[1,2,3,3] [2,1,2,2] padding=40 groups=2",
        "[1,2,3] [3,2,3] stride=2147483647 padding=2147483647 dilation=1073741824",
        "[1,2,3] [2,1,1] stride=2147483647 padding=2147483647 groups=2",
        /* Depthwise: several tiles, several leaves, and a window too large for a box. */
        "[1,3,50,61] [3,1,3,3] [3] padding=1 groups=3",
        "[1,2,5000] [2,1,4] padding=3 groups=2",
        "[1,2,3,20,20] [2,1,2,13,13] stride=1,3,3 padding=1 groups=2",
        "[1,2,60,60] [2,1,2,2] dilation=55 groups=2",
        /* Mixed types, and one term of one output. */
        "bf16[1,9,6,19] bf16[8,9,3,3] bf16[8] padding=1 ->f32",
        "bf16[1,1,1] bf16[8,1,1] stride=3 padding=1",
        "bf16[1,3,1] bf16[8,3,2] stride=3 padding=1",
        "f16[1,9,70] f64[8,9,3] bf16[8] stride=2 padding=1",
        "f16[1,18,33] bf16[18,1,3] f32[18] groups=18 ->bf16",
    };
    for (int i = 0; i < SB_COUNT(sweeps); i++)
        test_sweep(stream, stats, "conv", sweeps[i]);

    static const char *const refusals[][2] = {
        {"[2,3] [4,3]", "1 to 3 spatial axes, not [2,3]"},
        {"[1,1,1,1,1,1] [1,1,1,1,1,1]", "1 to 3 spatial axes"},
        {"[1,3,0] [4,3,1] padding=1", "empty spatial axis"},
        {"[1,3,5,5] [4,3,3]", "with the rank of x"},
        {"[1,3,5] [4,2,3]", "takes 2 channels in a group, but x of shape [1,3,5] has 3"},
        {"[1,3,5] [4,3,0]", "empty kernel"},
        {"[1,3,5] [4,3,3] [3]", "bias must have shape [4]"},
        {"[1,3,5] [4,3,3] groups=0", "groups is 0"},
        {"[1,3,5] [4,1,3] groups=3", "must divide the 3 input and 4 output channels"},
        {"[1,3,5] [4,3,3] stride=0", "stride is 0"},
        {"[1,3,5] [4,3,3] padding=-1", "padding is -1"},
        {"[1,3,5] [4,3,3] dilation=2147483648", "dilation is 2147483648"},
        {"[1,3,5,5] [4,3,3,3] stride=1,1,1", "stride has 3 values"},
        {"[1,3,9,5] [4,3,3,3] dilation=3", "does not fit in axis 3"},
        {"i32[1,3,5] i32[4,3,3]", "i32"},
    };
    for (int i = 0; i < SB_COUNT(refusals); i++)
        test_refused(stats, "conv", refusals[i][0], refusals[i][1]);
}
REGISTER_OP_TEST(conv, test_conv)

static void test_tensor_core_conv(sb_stream *stream, test_stats *stats) {
    static const char *const cases[] = {
        /* Unfolded, with blocks that start in the middle of a window; and read by its strides. */
        "wide bf16[2,31,4,19] wide bf16[3,31,3,3] bf16[3] padding=1 ->f32",
        "wide f16[2,40,3,23] wide f16[5,40,1,1] ->f32",
        /* Depthwise, and an epilogue in f64. */
        "wide f16[2,3,9,30] wide f16[6,1,3,3] f16[6] stride=2 padding=1 groups=3 ->f32",
        "wide bf16[1,9,70] wide bf16[4,9,3] f64[4] padding=1 ->f64",
        "bf16[2,0,5] bf16[3,0,2] bf16[3] padding=1"};
    for (int i = 0; i < SB_COUNT(cases); i++)
        test_on_tensor_cores(stream, stats, "", (test_config){.op = "conv", .arguments = cases[i]});
}
REGISTER_OP_TEST(conv, test_tensor_core_conv)
