#include "framework/op_test.h"

static void test_embedding_backward(sb_stream *stream, test_stats *stats) {
    const float grad[] = {1e8F, 5, 1, -1e8F, 7, 1};
    const int64_t indices[] = {2, 0, 2, 2, 3, 2};
    float out[4];
    TEST_CASE_BEGIN("each row is the tree over its own terms");
    test_run(stream, stats,
             (test_config){
                 "embedding_backward", "[6,1] i64[6] rows=4 padding_row=3", {grad, indices}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){5, 0, 0, 0}), 4);
    TEST_CASE_PASS();
    test_refused_with(
        stats, (test_config){"embedding_backward", "[6,1] i64[6] rows=3", {NULL, indices}, NULL},
        "not from 0 to 2");
    test_refused(stats, "embedding_backward", "[6,1] i64[5] rows=3", "[count, width]");
}
REGISTER_OP_TEST(embedding_backward, test_embedding_backward)
