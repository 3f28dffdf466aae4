/* Soft caps and sinks. */
#include "framework/op_test.h"

#include <math.h>

/* With a scale of 1, each query's scores are 0 and 2. The third key is hidden. */
static const float queries[] = {2, 2}, keys[] = {0, 1, NAN}, values[] = {10, 20, NAN};

static void test_soft_cap(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("a soft cap comes before the bias, and leaves the sink alone");
    const float bias[] = {5, 4, -INFINITY}, sink[] = {6};
    const double first = exp(5), second = exp(0.5 * tanh(4) + 4), sum = 10 * first + 20 * second;
    float out[2];
    test_run(
        stream, stats,
        (test_config){
            "attention", "[1,1] [3,1] [3,1] [3] softcap=0.5", {queries, keys, values, bias}, out});
    test_run(stream, stats,
             (test_config){"attention_with_sinks",
                           "[1,1] [3,1] [3,1] [1] [3] softcap=0.5",
                           {queries, keys, values, sink, bias},
                           out + 1});
    const double expected[] = {sum / (first + second), sum / (first + second + exp(6))};
    TEST_ASSERT_ARRAY_NEAR(out, expected, 2, 1e-6);
    TEST_CASE_PASS();
    test_refused(stats, "attention", "[2,4] [3,4] [3,4] softcap=-1",
                 "softcap is -1, but must be 0");
    test_refused(stats, "attention", "[2,4] [3,4] [3,4] softcap=inf",
                 "softcap is inf, but must be 0");
}

static void test_attention_with_sinks(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN(
        "sinks of -inf, 3, 1000 and NaN, for a query that sees keys and one that does not");
    const float q[] = {2, 2, 2, 2, 2, 2, 2, 2}, sinks[] = {-INFINITY, 3, 1000, NAN};
    const bool mask[] = {true, true, false, false, false, false};
    const double sum = 10 + 20 * exp(2);
    float out[8];
    test_run(stream, stats,
             (test_config){"attention_with_sinks",
                           "[4,2,1] [1,3,1] [1,3,1] [4] bool[2,3]",
                           {q, keys, values, sinks, mask},
                           out});
    const double expected[] = {sum / (1 + exp(2)), 0, sum / (1 + exp(2) + exp(3)), 0, 0, 0};
    TEST_ASSERT_ARRAY_NEAR(out, expected, 6, 3e-7);
    TEST_ASSERT(isnan(out[6]) && out[7] == 0);
    TEST_CASE_PASS();

    test_soft_cap(stream, stats);
    test_sweep(stream, stats, "attention_with_sinks",
               "[2,1,16] [1,700,16] [1,700,8] [2] bf16[700] softcap=2");
    int before;
    TEST_ASSERT_OK(sb_get(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, &before));
    for (int arithmetic = SB_ARITHMETIC_IEEE; arithmetic <= SB_ARITHMETIC_HOPPER; arithmetic++) {
        TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, arithmetic));
        test_sweep(stream, stats, "attention_with_sinks",
                   "bf16[4,35,8] bf16[2,140,8] bf16[2,140,9] f32[4] f32[35,140] causal=1 "
                   "softcap=1.5 ->f32");
        test_sweep(stream, stats, "attention_with_sinks_backward",
                   "bf16[1,2,70,3] bf16[1,2,70,4] bf16[1,1,90,4] bf16[1,1,90,3] f32[2] causal=1 "
                   "softcap=0.7 ->f32");
    }
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, before));
    test_refused(stats, "attention_with_sinks", "[2,1,4] [1,3,4] [1,3,4] [1]",
                 "the shape of sinks is [1], but the heads of q need [2]");
    test_refused(stats, "attention_with_sinks", "[1,4] [3,4] [3,4] i64[1]",
                 "dtype i64 is not supported");
}
REGISTER_OP_TEST(attention_with_sinks, test_attention_with_sinks)

/* One token with two heads, which sees the first two keys. */
static void expect_two_heads(sb_stream *stream, test_stats *stats, test_config config) {
    TEST_CASE_BEGIN("each head has its own sink");
    const double sum = 10 + 20 * exp(2);
    const double expected[] = {sum / (2 + exp(2)), sum / (1 + 2 * exp(2))};
    float out[2];
    config.out = out;
    test_run(stream, stats, config);
    TEST_ASSERT_ARRAY_NEAR(out, expected, 2, 3e-7);
    TEST_CASE_PASS();
}

static void test_ragged_attention_with_sinks(sb_stream *stream, test_stats *stats) {
    const float sinks[] = {0, 2};
    const int32_t query_starts[] = {0, 1}, key_starts[] = {0, 2};
    expect_two_heads(stream, stats,
                     (test_config){"ragged_attention_with_sinks",
                                   "[1,2,1] [3,1,1] [3,1,1] [2] i32[2] i32[2]",
                                   {queries, keys, values, sinks, query_starts, key_starts},
                                   NULL});
}
REGISTER_OP_TEST(ragged_attention_with_sinks, test_ragged_attention_with_sinks)

static void test_paged_attention_with_sinks(sb_stream *stream, test_stats *stats) {
    const float sinks[] = {0, 2};
    const int32_t table[] = {0}, lengths[] = {2};
    expect_two_heads(stream, stats,
                     (test_config){"paged_attention_with_sinks",
                                   "[1,2,1] [1,1,3,1] [1,1,3,1] [2] i32[1,1] i32[1]",
                                   {queries, keys, values, sinks, table, lengths},
                                   NULL});
}
REGISTER_OP_TEST(paged_attention_with_sinks, test_paged_attention_with_sinks)
