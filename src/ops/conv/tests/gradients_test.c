#include "framework/op_test.h"

static const float ramp[] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, digits[] = {1, 10, 100, 1000};

static void known_input_gradients(sb_stream *stream, test_stats *stats) {
    const char *op = "conv_backward_input";
    float out[8];
    TEST_CASE_BEGIN("each element of grad spreads over its window");
    test_run(stream, stats,
             (test_config){op, "[1,1,3] [1,1,3] size=3 padding=1", {ramp, digits}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){12, 123, 230}), 3);
    test_run(stream, stats,
             (test_config){op, "[1,1,2] [1,1,3] size=6 stride=2", {ramp, digits}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 10, 102, 20, 200, 0}), 6);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a tap between the strides takes no part, even if it is infinite");
    test_run(
        stream, stats,
        (test_config){op, "[1,1,2] [1,1,2] size=5 stride=3", {ramp, (float[]){INFINITY, 1}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){INFINITY, 1, 0, INFINITY, 2}), 5);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("the taps run backwards");
    test_run(stream, stats,
             (test_config){op,
                           "[1,1,3] [1,1,3] size=1 padding=2",
                           {(float[]){1, 1, 1}, (float[]){1, 0x1p30F, -0x1p30F}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1}), 1);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("groups do not mix");
    test_run(stream, stats,
             (test_config){op, "[1,2,1] [2,2,1] size=1 groups=2", {ramp, digits}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 10, 200, 2000}), 4);
    TEST_CASE_PASS();
}

static void known_weight_gradients(sb_stream *stream, test_stats *stats) {
    const char *op = "conv_backward_weight";
    float out[4];
    TEST_CASE_BEGIN("each tap sums over the samples and the positions");
    test_run(stream, stats,
             (test_config){op, "[2,1,2] [2,1,3] kernel=3 stride=2 padding=1", {digits, ramp}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){5020, 6431, 502}), 3);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("groups do not mix");
    test_run(stream, stats,
             (test_config){op, "[1,2,1] [1,4,1] kernel=1 groups=2", {digits, ramp}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 2, 30, 40}), 4);
    test_run(stream, stats,
             (test_config){op, "[1,4,1] [1,2,1] kernel=1 groups=2", {digits, ramp}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 10, 200, 2000}), 4);
    TEST_CASE_PASS();
}

/* A kernel of 3 with a stride of 2, on a batch of 128 GB. */
static void cost_is_bounded(test_stats *stats, bool of_input, int64_t groups) {
    TEST_CASE_BEGIN("the workspace does not grow with the image, %d groups", (int)groups);
    const sb_tensor x = TEST_TENSOR(NULL, SB_F32, 4, 512, 4000, 4000);
    const sb_tensor grad = TEST_TENSOR(NULL, SB_F32, 4, 512, 2000, 2000);
    const sb_tensor weight = TEST_TENSOR(NULL, SB_F32, 512, 512 / groups, 3, 3);
    const sb_tensor *operands[] = {&grad, of_input ? &weight : &x, of_input ? &x : &weight};
    const sb_attr attrs[] = {of_input ? sb_attr_int("size", 4000) : sb_attr_int("kernel", 3),
                             sb_attr_int("stride", 2), sb_attr_int("padding", 1),
                             sb_attr_int("groups", groups)};
    sb_options options = SB_OPTIONS_INIT;
    options.threads = 1;
    sb_plan *plan;
    if (TEST_ASSERT_OK(sb_plan_op(&plan, of_input ? "conv_backward_input" : "conv_backward_weight",
                                  operands, 3, attrs, SB_COUNT(attrs), &options))) {
        TEST_ASSERT(sb_plan_workspace(plan) <= 8 << 20);
        sb_plan_release(plan);
    }
    TEST_CASE_PASS();
}

static void test_input_gradient(sb_stream *stream, test_stats *stats) {
    const char *op = "conv_backward_input";
    known_input_gradients(stream, stats);
    cost_is_bounded(stats, true, 1);
    cost_is_bounded(stats, true, 512);
    static const char *const sweeps[] = {
        /* Depths of several blocks, and rows longer than a vector. */
        "[1,300,3,3] [300,7,3,3] size=3 padding=1",
        "[1,3,5,38] [3,3,7,7] size=10,75 stride=2 padding=3",
        /* Phases that share a convolution, and that the padding parts. */
        "[2,9,3,10] [9,5,2,2] size=6,20 stride=2",
        "[1,4,3,5] [4,3,4,6] size=9,12 stride=4,3 padding=2,3",
        /* A dilation that shares a factor with the stride, and one that does not. */
        "[2,3,4] [3,2,5] size=30 stride=4 dilation=6 padding=4",
        "[2,3,5] [3,2,7] size=30 stride=5 dilation=2 padding=2",
        /* Padding wider than the kernel, and an x that no window meets. */
        "[1,3,12,12] [3,2,2,2] size=3 padding=5",
        "[1,3,2] [3,2,1] size=1 stride=2 padding=1",
        "[1,3,2] [3,2,3] size=3 stride=2147483647 padding=2147483647 dilation=1073741824",
        /* Depthwise: several tiles, shared phases, and several channels on either side. */
        "[1,3,25,51] [3,1,3,3] size=50,101 stride=2 padding=1 groups=3",
        "[2,9,3,4] [9,1,2,2] size=7,8 stride=2 groups=9",
        "[1,3,4,5] [3,2,5,5] size=8,9 stride=2 padding=2 groups=3",
        "[1,6,4,5] [6,1,3,3] size=4,5 padding=1 groups=3",
        "[1,2,2,3,4] [2,1,3,3,3] size=4,7,8 stride=2,3,2 padding=1 groups=2",
        "f16[1,9,35] f64[9,8,3] size=70 stride=2 padding=1",
        "f16[1,18,16] bf16[18,1,3] size=33 stride=2 groups=18 ->bf16",
    };
    for (int i = 0; i < SB_COUNT(sweeps); i++)
        test_sweep(stream, stats, op, sweeps[i]);
    test_on_tensor_cores(
        stream, stats, "",
        (test_config){
            .op = op,
            .arguments =
                "wide bf16[1,80,2,10] wide bf16[80,3,3,3] size=4,19 stride=2 padding=1 ->f32"});
    test_on_tensor_cores(
        stream, stats, "",
        (test_config){.op = op,
                      .arguments =
                          "wide f16[2,6,4,9] wide f16[6,1,2,2] size=9,18 stride=2 groups=3 ->f32"});

    static const char *const refusals[][2] = {
        {"[2,3] [3,4] size=1", "1 to 3 spatial axes, not [2,3] and [3,4]"},
        {"[1,3,5,5] [3,4,3] size=7", "the same 1 to 3 spatial axes"},
        {"[1,3,5] [3,4,3] size=8", "grad has shape [1,3,5], but x of shape [1,4,8]"},
        {"[1,3,5] [2,4,3] size=7", "give [1,2,5]"},
        {"[1,3,5] [3,4,3] size=0", "size is 0"},
        {"[1,3,5] [3,4,3] size=7 groups=0", "groups is 0"},
        {"[1,3,5] [3,4,3] size=7 groups=2", "must divide"},
        {"[1,3,5] [3,4,3] size=7 groups=4611686018427387904", "more than 2^56 elements"},
    };
    for (int i = 0; i < SB_COUNT(refusals); i++)
        test_refused(stats, op, refusals[i][0], refusals[i][1]);
}
REGISTER_OP_TEST(conv_backward_input, test_input_gradient)

static void test_weight_gradient(sb_stream *stream, test_stats *stats) {
    const char *op = "conv_backward_weight";
    known_weight_gradients(stream, stats);
    cost_is_bounded(stats, false, 1);
    cost_is_bounded(stats, false, 512);
    static const char *const sweeps[] = {
        /* Depths of several blocks, which start in the middle of a row; and many small images. */
        "[2,3,31,37] [2,2,31,37] kernel=3 padding=1",
        "[2,5,5,38] [2,3,10,75] kernel=7 stride=2 padding=3",
        "[19,7,2,1] [19,4,2,1] kernel=3 padding=1",
        "[2,19,5,19] [2,20,9,37] kernel=1 stride=2",
        /* More rows than a task holds, and one term. */
        "[1,17,2,3] [1,90,2,3] kernel=3 padding=1",
        "[1,8,1] [1,3,1] kernel=2 stride=3 padding=1",
        "[1,3,2] [1,2,3] kernel=3 stride=2147483647 padding=2147483647 dilation=1073741824",
        /* Depthwise: tiles of rows, of parts of a row and of layers; a window too large for a box.
         */
        "[2,3,50,61] [2,3,50,61] kernel=3 padding=1 groups=3",
        "[1,2,2,2503] [1,2,2,2500] kernel=1,4 padding=0,3 groups=2",
        "[1,2,7,15,16] [1,2,8,16,17] kernel=2 groups=2",
        "[3,6,5,6] [3,3,10,11] kernel=7 stride=2 padding=3 groups=3",
        "[1,2,5,5] [1,2,60,60] kernel=2 dilation=55 groups=2",
        "[0,2,5] [0,2,5] kernel=3 padding=1 groups=2",
        "f16[1,8,35] f64[1,9,70] kernel=3 stride=2 padding=1",
        "f16[5,18,16] bf16[5,18,33] kernel=3 stride=2 groups=18 ->bf16",
    };
    for (int i = 0; i < SB_COUNT(sweeps); i++)
        test_sweep(stream, stats, op, sweeps[i]);
    static const char *const on_tensor_cores[] = {
        "wide bf16[4,3,4,19] wide bf16[4,5,4,19] kernel=3 padding=1 ->f32",
        "wide f16[2,5,3,23] wide f16[2,9,3,23] kernel=1 ->f32",
        "wide f16[2,6,5,15] wide f16[2,3,9,30] kernel=3 stride=2 padding=1 groups=3 ->f32"};
    for (int i = 0; i < SB_COUNT(on_tensor_cores); i++)
        test_on_tensor_cores(stream, stats, "",
                             (test_config){.op = op, .arguments = on_tensor_cores[i]});

    static const char *const refusals[][2] = {
        {"[1,3,5] [1,4,8] kernel=3", "grad has shape [1,3,5], but x of shape [1,4,8]"},
        {"[1,3,5] [2,4,7] kernel=3", "give [2,3,5]"},
        {"[1,3,5] [1,4,7] kernel=9", "does not fit"},
        {"[1,3,5] [1,4,7] kernel=3 groups=3", "must divide"},
    };
    for (int i = 0; i < SB_COUNT(refusals); i++)
        test_refused(stats, op, refusals[i][0], refusals[i][1]);
}
REGISTER_OP_TEST(conv_backward_weight, test_weight_gradient)
