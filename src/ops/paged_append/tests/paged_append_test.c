#include "framework/op_test.h"

static void test_paged_append(sb_stream *stream, test_stats *stats) {
    static const char shapes[] = "[4,1,1] [4,1,1] [2,1,2,1] [2,1,2,1] i64[4]";
    float k[] = {1, 2, 3, 4}, v[] = {5, 6, 7, 8}, caches[8] = {0}, out[8];
    int64_t slots[] = {3, -1, 0, 3};
    const float expected[] = {3, 0, 0, 4, 7, 0, 0, 8};
    TEST_CASE_BEGIN("slot -1 is skipped, and of two tokens in a slot the later wins");
    test_run(stream, stats,
             (test_config){"paged_append", shapes, {k, v, caches, caches + 4, slots}, out});
    TEST_ASSERT_ARRAY_EQ(out, expected, 8);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("in place, but not crosswise");
    const sb_tensor t[] = {TEST_TENSOR(k, SB_F32, 4, 1, 1), TEST_TENSOR(v, SB_F32, 4, 1, 1),
                           TEST_TENSOR(caches, SB_F32, 2, 1, 2, 1),
                           TEST_TENSOR(caches + 4, SB_F32, 2, 1, 2, 1),
                           TEST_TENSOR(slots, SB_I64, 4)};
    TEST_ASSERT_OK(sb_call("paged_append",
                           (const sb_tensor *[]){t, t + 1, t + 2, t + 3, t + 4, t + 2, t + 3}, 7,
                           NULL, 0, NULL, NULL));
    TEST_ASSERT_ARRAY_EQ(caches, expected, 8);
    TEST_ASSERT_FAILS(sb_call("paged_append",
                              (const sb_tensor *[]){t, t + 1, t + 2, t + 3, t + 4, t + 3, t + 2}, 7,
                              NULL, 0, NULL, NULL),
                      SB_ERROR_INVALID, "overlaps");
    TEST_CASE_PASS();

    slots[2] = 4;
    test_refused_with(stats, (test_config){"paged_append", shapes, {[4] = slots}, NULL},
                      "slots[2] is 4, which is not from 0 to 3");
}
REGISTER_OP_TEST(paged_append, test_paged_append)
