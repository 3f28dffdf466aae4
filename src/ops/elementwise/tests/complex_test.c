#include "framework/op_test.h"

#include <string.h>

static const float z[] = {3, 4, -0.0F, -2, 0x3p100F, -0x4p100F, NAN, INFINITY};

static void test_parts(sb_stream *stream, test_stats *stats) {
    static const struct {
        const char *op;
        int count;
        float expected[SB_COUNT(z)];
    } table[] = {{"conj", 8, {3, -4, -0.0F, 2, 0x3p100F, 0x4p100F, NAN, -INFINITY}},
                 {"real", 4, {3, -0.0F, 0x3p100F, NAN}},
                 {"imag", 4, {4, -2, -0x4p100F, INFINITY}},
                 {"abs", 4, {5, 2, 0x5p100F, INFINITY}}};
    for (int i = 0; i < SB_COUNT(table); i++) {
        if (strcmp(table[i].op, stats->test) != 0)
            continue;
        TEST_CASE_BEGIN("known complex values");
        float out[SB_COUNT(z)];
        test_run(stream, stats, (test_config){table[i].op, "c64[4]", {z}, out});
        TEST_ASSERT_ARRAY_EQ(out, table[i].expected, table[i].count);
        TEST_CASE_PASS();
    }
}
REGISTER_OP_TEST(conj, test_parts)
REGISTER_OP_TEST(real, test_parts)
REGISTER_OP_TEST(imag, test_parts)
REGISTER_OP_TEST(abs, test_parts)

static void test_complex_div(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("no square of the divisor overflows, and a zero gives infinities");
    const float a[] = {-1, 7, 0x1p101F, 0, 1, -1}, b[] = {1, 1, 0x1p100F, -0x1p100F, 0, 0};
    float out[6];
    test_run(stream, stats, (test_config){"div", "c64[3] c64[3]", {a, b}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){3, 4, 1, 1, INFINITY, -INFINITY}), 6);
    TEST_CASE_PASS();
    if (test_device != SB_CPU)
        return;
    test_refused(stats, "div", "c64[3] c64[3] ->f32", "the result is complex");
    test_refused(stats, "div", "c64[3] [3] g=exp", "exp takes no complex numbers");
    test_refused(stats, "div", "[3] [3] g=imag", "imag needs a complex input");
}
REGISTER_OP_TEST(div, test_complex_div)
