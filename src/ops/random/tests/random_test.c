#include "framework/op_test.h"
#include "ops/random/random.h"

enum { DRAWS = 4000 };

/* Within five standard errors, for a distribution whose fourth moment is at most three times the
 * square of its variance. */
static void assert_moments(test_stats *stats, const float *x, double mean, double variance) {
    double sum = 0, squares = 0;
    for (int i = 0; i < DRAWS; i++)
        sum += x[i] - mean, squares += (x[i] - mean) * (x[i] - mean);
    TEST_ASSERT(fabs(sum / DRAWS) < 5 * sqrt(variance / DRAWS));
    TEST_ASSERT(fabs(squares / DRAWS / variance - 1) < 5 * sqrt(2.0 / DRAWS));
}

static void test_uniform(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the known answers that Philox's authors publish");
    uint32_t zeros[4] = {0}, digits_of_pi[] = {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
    sb_reference_philox(zeros, 0);
    sb_reference_philox(digits_of_pi, 0x299f31d0a4093822);
    TEST_ASSERT_ARRAY_EQ(zeros, ((uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}), 4);
    TEST_ASSERT_ARRAY_EQ(digits_of_pi,
                         ((uint32_t[]){0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}), 4);
    static float out[DRAWS];
    test_run(stream, stats, (test_config){"uniform", "shape=1", .out = out});
    TEST_ASSERT(out[0] == 0x0.6627e8p0F);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("its moments, and an offset continues a longer fill");
    float rest[9];
    test_run(stream, stats, (test_config){"uniform", "shape=4000 low=2 high=5 seed=1", .out = out});
    test_run(stream, stats,
             (test_config){"uniform", "shape=3,3 low=2 high=5 seed=1 offset=1001", .out = rest});
    assert_moments(stats, out, 3.5, 0.75);
    TEST_ASSERT_ARRAY_EQ(rest, out + 1001, 9);
    TEST_CASE_PASS();
    test_refused(stats, "uniform", "shape=3 seed=-1", "seed must be a whole number");
    test_refused(stats, "uniform", "shape=3 ->i32", "must be a float");
    test_refused(stats, "uniform", "shape=3 low=2 high=1", "must be in order");
    test_refused(stats, "uniform", "shape=3 low=-3e38 high=3e38", "a finite distance apart");
}
REGISTER_OP_TEST(uniform, test_uniform)

static void test_normal(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("its moments, and an offset may split a pair");
    static float out[DRAWS];
    float rest[2];
    test_run(stream, stats, (test_config){"normal", "shape=4000 mean=-1 std=3", .out = out});
    test_run(stream, stats, (test_config){"normal", "shape=2 mean=-1 std=3 offset=7", .out = rest});
    assert_moments(stats, out, -1, 9);
    TEST_ASSERT_ARRAY_EQ(rest, out + 7, 2);
    TEST_CASE_PASS();
    test_refused(stats, "normal", "shape=3 std=-1", "std not negative");
}
REGISTER_OP_TEST(normal, test_normal)

static void assert_shares(sb_stream *stream, test_stats *stats, const char *arguments,
                          const double expected[4]) {
    static const double shares[] = {0.1, 0.4, 0.2, 0.3};
    static float logits[DRAWS / 4][4];
    static int64_t tokens[DRAWS / 4];
    TEST_CASE_BEGIN("%s", arguments);
    for (int i = 0; i < DRAWS; i++)
        logits[i / 4][i % 4] = (float)log(shares[i % 4]);
    test_run(stream, stats, (test_config){"sample", arguments, {logits}, tokens});
    double seen[4] = {0};
    for (int i = 0; i < SB_COUNT(tokens); i++)
        seen[tokens[i] & 3] += 1.0 / SB_COUNT(tokens);
    for (int i = 0; i < 4; i++)
        TEST_ASSERT(fabs(seen[i] - expected[i]) < 0.05 && (seen[i] > 0) == (expected[i] > 0));
    TEST_CASE_PASS();
}

static void test_sample(sb_stream *stream, test_stats *stats) {
    assert_shares(stream, stats, "[1000,4]", (double[]){0.1, 0.4, 0.2, 0.3});
    assert_shares(stream, stats, "[1000,4] temperature=0.5",
                  (double[]){1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0});
    assert_shares(stream, stats, "[1000,4] top_k=3", (double[]){0, 4 / 9.0, 2 / 9.0, 3 / 9.0});
    assert_shares(stream, stats, "[1000,4] top_p=0.6", (double[]){0, 4 / 7.0, 0, 3 / 7.0});
    assert_shares(stream, stats, "[1000,4] top_p=0", (double[]){0, 1, 0, 0});
    assert_shares(stream, stats, "[1000,4] temperature=0", (double[]){0, 1, 0, 0});
    test_refused(stats, "sample", "[4] top_p=1.5", "top_p must be from 0 to 1, not 1.5");
    test_refused(stats, "sample", "[4] temperature=-1", "temperature must be");
    test_refused(stats, "sample", "[2,4] i64[3] i64[2]", "seeds, [3], does not broadcast to [2]");
}
REGISTER_OP_TEST(sample, test_sample)
