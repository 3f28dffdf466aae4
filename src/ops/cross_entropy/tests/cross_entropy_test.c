#include "framework/op_test.h"

static void test_cross_entropy(sb_stream *stream, test_stats *stats) {
    const float logits[] = {0, 0, NAN, NAN, 0, 1}, weight[] = {3, 1};
    const int64_t targets[] = {1, -100, 0};
    const double first = log(2), last = log(1 + exp(1));
    float out[3];
    TEST_CASE_BEGIN("an ignored row counts for nothing, whatever it holds");
    test_run(stream, stats,
             (test_config){"cross_entropy", "[3,2] i64[3] reduction=none", {logits, targets}, out});
    TEST_ASSERT_ARRAY_NEAR(out, ((double[]){first, 0, last}), 3, 2e-7);
    test_run(stream, stats,
             (test_config){"cross_entropy", "[3,2] i64[3] [2]", {logits, targets, weight}, out});
    TEST_ASSERT_ARRAY_NEAR(out, (double[]){(first + 3 * last) / 4}, 1, 2e-7);
    TEST_CASE_PASS();

    test_sweep(stream, stats, "cross_entropy", "[3,1] i64[3] [1]");
    test_refused_with(
        stats, (test_config){"cross_entropy", "[3,2] i64[3]", {NULL, (int64_t[]){0, 1, 2}}, NULL},
        "targets[2] is 2, which is not from 0 to 1");
    test_refused(stats, "cross_entropy", "[3,2] i64[2]", "need [3]");
    test_refused(stats, "cross_entropy", "[3,2] f32[3]", "targets must be integers");
    test_refused(stats, "cross_entropy", "[3,2] i64[3] reduction=max", "none, sum or mean");
}
REGISTER_OP_TEST(cross_entropy, test_cross_entropy)
