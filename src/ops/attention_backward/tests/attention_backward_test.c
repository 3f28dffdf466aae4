#include "framework/op_test.h"

static void test_attention_backward(sb_stream *stream, test_stats *stats) {
    const float grad[] = {2}, q[] = {3}, k[] = {1, 1, 9}, v[] = {8, 4, NAN},
                bias[] = {0, 0, -INFINITY};
    float out[7];
    TEST_CASE_BEGIN("two equal scores and a hidden key");
    test_run(stream, stats,
             (test_config){"attention_backward",
                           "[1,1,1,1] [1,1,1,1] [1,1,3,1] [1,1,3,1] [3] scale=0.5",
                           {grad, q, k, v, bias},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0, 3, -3, 0, 1, 1, 0}), 7);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "attention_backward",
               "[1,6,140,3] [1,6,140,3] [1,3,300,3] [1,3,300,3] bool[6,1,300] causal=1");
    test_refused(stats, "attention_backward", "[1,3,2,2] [1,3,2,2] [1,2,2,2] [1,2,2,2]",
                 "must be attention's");
    test_refused(stats, "attention_backward", "[1,1,2,2] [1,1,2,2] [1,1,2,2] [1,1,2,2] i64[2]",
                 "bool or a float");
}
REGISTER_OP_TEST(attention_backward, test_attention_backward)
