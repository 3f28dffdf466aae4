#include "framework/op_test.h"

static const float x[] = {1, 2, 3, 4};

static void test_rope(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("both pairings, far into a sequence");
    const int64_t position = 100000;
    const double t = 100000, u = 25000; /* with theta = 16, the frequencies are 1 and 1/4 */
    const double halves[] = {cos(t) - 3 * sin(t), 2 * cos(u) - 4 * sin(u), 3 * cos(t) + sin(t),
                             4 * cos(u) + 2 * sin(u)};
    const double neighbours[] = {cos(t) - 2 * sin(t), 2 * cos(t) + sin(t), 3 * cos(u) - 4 * sin(u),
                                 4 * cos(u) + 3 * sin(u)};
    float out[4];
    test_run(stream, stats, (test_config){"rope", "[4] i64[] theta=16", {x, &position}, out});
    TEST_ASSERT_ARRAY_NEAR(out, halves, 4, 1e-6);
    test_run(stream, stats,
             (test_config){"rope", "[4] i64[] theta=16 interleaved=1", {x, &position}, out});
    TEST_ASSERT_ARRAY_NEAR(out, neighbours, 4, 1e-6);
    TEST_CASE_PASS();
    test_refused(stats, "rope", "[3,5] i64[3]", "cannot rotate 5 columns");
    test_refused(stats, "rope", "[3,4] i64[3] theta=0", "theta must be from");
    test_refused(stats, "rope", "[3,2,4] i64[3]", "positions, [3], does not broadcast to [3,2]");
}
REGISTER_OP_TEST(rope, test_rope)

static void test_rotary(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("a quarter turn of the first pair alone");
    float out[4];
    test_run(
        stream, stats,
        (test_config){"rotary", "[4] [1] [1] rotated=2", {x, (float[]){0}, (float[]){1}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){-2, 1, 3, 4}), 4);
    TEST_CASE_PASS();
    test_refused(stats, "rotary", "[3,4] [3,4] [3,4]", "cos, [3,4], does not broadcast to [3,2]");
}
REGISTER_OP_TEST(rotary, test_rotary)
