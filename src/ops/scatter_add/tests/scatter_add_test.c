#include "framework/op_test.h"

static void test_scatter_add(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("contributions are summed first, and other elements keep their bits");
    const float x[] = {-NAN, 0x1p24F, -0.0F, 5}, source[] = {1, 7, 1};
    float out[4];
    test_run(
        stream, stats,
        (test_config){"scatter_add", "[4] i64[3] [3]", {x, (int64_t[]){1, 3, 1}, source}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){-NAN, 0x1p24F + 2, -0.0F, 12}), 4);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "scatter_add", "bf16[3,2] i64[] f32[1,2]");
    test_refused_with(stats,
                      (test_config){"scatter_add", "[4] i64[1] [1]", {x, (int64_t[]){4}}, NULL},
                      "indices[0] is 4, which is not from 0 to 3");
    test_refused(stats, "scatter_add", "[4,2] i64[3] [3,2]", "indices, [3], does not broadcast");
    test_refused(stats, "scatter_add", "[2,2] i64[2] [2,2]", "need the rank of the source");
}
REGISTER_OP_TEST(scatter_add, test_scatter_add)
