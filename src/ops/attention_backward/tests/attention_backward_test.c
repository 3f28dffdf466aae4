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

static void test_attention_with_sinks_backward(sb_stream *stream, test_stats *stats) {
    const float grad[] = {2, 2}, q[] = {3, 3}, k[] = {1, 9}, v[] = {8, NAN}, sink[] = {1.5F};
    const bool mask[] = {true, false, false, false};
    float out[8];
    TEST_CASE_BEGIN("a sink that takes half of the weight, and a query that sees no key");
    test_run(stream, stats,
             (test_config){"attention_with_sinks_backward",
                           "[1,1,2,1] [1,1,2,1] [1,1,2,1] [1,1,2,1] [1] bool[2,2] scale=0.5",
                           {grad, q, k, v, sink, mask},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){2, 0, 6, 0, 1, 0, -4, 0}), 8);
    TEST_CASE_PASS();
    test_sweep(
        stream, stats, "attention_with_sinks_backward",
        "[1,6,40,3] [1,6,40,3] [1,3,150,3] [1,3,150,3] [6] bool[6,1,150] causal=1 softcap=1");
    test_refused(stats, "attention_with_sinks_backward",
                 "[1,2,2,2] [1,2,2,2] [1,1,2,2] [1,1,2,2] [1]", "the heads of q need [2]");
    test_refused(stats, "attention_backward", "[1,1,2,2] [1,1,2,2] [1,1,2,2] [1,1,2,2] softcap=nan",
                 "must be 0 for none");
}
REGISTER_OP_TEST(attention_with_sinks_backward, test_attention_with_sinks_backward)
