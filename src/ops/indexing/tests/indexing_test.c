#include "framework/op_test.h"

#include <stdio.h>

static const float x[] = {1, 2, -NAN, 4, 5, 6};

static void test_take(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("columns, with their bits");
    float out[4];
    test_run(stream, stats,
             (test_config){"take", "[2,3] i64[2] axis=1", {x, (int64_t[]){2, 0}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){-NAN, 1, 6, 4}), 4);
    TEST_CASE_PASS();
    test_refused_with(stats, (test_config){"take", "[2,3] i8[2]", {x, (int8_t[]){0, -1}}, NULL},
                      "indices[1] is -1, which is not from 0 to 1");
    test_refused(stats, "take", "[0,3] i64[2]", "nothing to choose from");
    test_refused(stats, "take", "[2,3] bool[2]", "indices must be integers");
}
REGISTER_OP_TEST(take, test_take)

static void test_embedding(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("rows");
    float out[4];
    test_run(stream, stats,
             (test_config){"embedding", "i32[2] [3,2]", {(int32_t[]){2, 0}, x}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){5, 6, 1, 2}), 4);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a bad index leaves the output as it was");
    const sb_tensor indices = TEST_TENSOR(((int64_t[]){0, 3}), SB_I64, 1, 2);
    const sb_tensor table = TEST_TENSOR((void *)x, SB_F32, 3, 2),
                    rows = TEST_TENSOR(out, SB_F32, 1, 2, 2);
    TEST_ASSERT_OK(sb_binary("embedding", &indices, &table, &rows, stream));
    TEST_ASSERT_FAILS(sb_stream_wait(stream), SB_ERROR_INVALID, "indices[0,1] is 3");
    TEST_ASSERT(out[0] == 5);
    TEST_CASE_PASS();

    const bool packs = sb_op_find("pack", &(const sb_op_info *){NULL}) == SB_OK;
    for (int dtype = SB_F32; packs && dtype <= SB_BF16; dtype++) {
        char arguments[64];
        snprintf(arguments, sizeof arguments, "i64[3,4] packed %s[37,9]",
                 sb_dtype_name((sb_dtype)dtype));
        test_sweep(stream, stats, "embedding", arguments);
    }
    test_refused(stats, "embedding", "i64[2] [3]", "not [rows, width]");
}
REGISTER_OP_TEST(embedding, test_embedding)

static void test_gather(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("one element of each row");
    float out[2];
    test_run(stream, stats,
             (test_config){"gather", "[2,3] i64[2,1] axis=1", {x, (int64_t[]){1, 2}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){2, 6}), 2);
    TEST_CASE_PASS();
    test_refused(stats, "gather", "[2,3] i64[3,1] axis=1", "does not fit within");
}
REGISTER_OP_TEST(gather, test_gather)

static void test_concat(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("side by side");
    float out[6];
    test_run(stream, stats, (test_config){"concat", "[2,2] [2,1] axis=1", {x, x + 4}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 2, 5, -NAN, 4, 6}), 6);
    TEST_CASE_PASS();
    test_refused(stats, "concat", "[2,2] [2,1]", "input 1 is f32[2,1], which cannot join");
    test_refused(stats, "concat", "[2] f64[2]", "cannot join f32[2]");
}
REGISTER_OP_TEST(concat, test_concat)
