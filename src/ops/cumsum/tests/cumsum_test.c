#include "core/reference.h"
#include "framework/op_test.h"

static void test_cumsum(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("each element is the sum of those up to it, bit for bit");
    enum { COUNT = 200 };
    float x[COUNT], out[COUNT], sums[COUNT];
    const sb_tensor all = TEST_TENSOR(x, SB_F32, COUNT);
    check_fill(&all, 3, false);
    test_run(stream, stats, (test_config){"cumsum", "[200]", {x}, out});
    sb_number terms[COUNT];
    for (int i = 0; i < COUNT; i++) {
        terms[i] = sb_number_of(SB_WORK_F32, x[i]);
        sums[i] = (float)sb_numbers_sum(SB_WORK_F32, terms, i + 1).real;
    }
    TEST_ASSERT_ARRAY_EQ(out, sums, COUNT);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("small integers do not wrap");
    int64_t counted[3];
    test_run(stream, stats, (test_config){"cumsum", "u8[3]", {(uint8_t[]){200, 100, 1}}, counted});
    TEST_ASSERT_ARRAY_EQ(counted, ((int64_t[]){200, 300, 301}), 3);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "cumsum", "[20011]");
    test_refused(stats, "cumsum", "[]", "out of range for rank 0");
}
REGISTER_OP_TEST(cumsum, test_cumsum)
