#include <samebits_test.h>

static void test_clamp(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("known values");
    const float x[] = {-3, 0.25F, 7, NAN}, expected[] = {-1, 0.25F, 1, NAN};
    float out[4];
    test_run(stream, stats, (test_config){"clamp", "[4] low=-1", {x}, out});
    TEST_ASSERT_ARRAY_EQ(out, expected, 4);
    TEST_CASE_PASS();

    test_sweep(stream, stats, "clamp", "[2,3,9000] low=-1 high=-1");
    test_refused(stats, "clamp", "[4] low=2", "is not at most");
}
REGISTER_OP_TEST(clamp, test_clamp)
