#include "framework/op_test.h"

static void test_pack(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("bf16 lies in swapped pairs, padded with zeros, before its least exponent");
    uint16_t out[96];
    const uint16_t weight[] = {0x3f80, 0x4000, 0x0000, 0x3e00, 0xc040, 0x4080};
    const uint16_t expected[96] = {0x4000, 0x3f80, 0xc040, 0x3e00, [35] = 0x4080, [64] = 124};
    test_run(stream, stats, (test_config){"pack", "bf16[2,3]", {weight}, out});
    TEST_ASSERT_ARRAY_EQ(out, expected, 96);
    TEST_CASE_PASS();

    test_refused(stats, "pack", "[2,3,4]", "a matrix of floats");
    test_refused(stats, "pack", "i32[2,3]", "dtype i32 is not supported");
}
REGISTER_OP_TEST(pack, test_pack)
