#include "framework/op_test.h"

#include <stdio.h>
#include <string.h>

/* Each of these runs under the name of several operators, which stats->test holds. */

static void test_unary_values(sb_stream *stream, test_stats *stats) {
    static const float x[] = {-2.5F, -0.25F, -0.0F, 0.25F, 4, -INFINITY, -NAN};
    static const struct {
        const char *op;
        float expected[SB_COUNT(x)];
    } table[] = {
        {"neg", {2.5F, 0.25F, 0, -0.25F, -4, INFINITY, NAN}},
        {"abs", {2.5F, 0.25F, 0, 0.25F, 4, INFINITY, NAN}},
        {"relu", {0, 0, 0, 0.25F, 4, 0, NAN}},
        {"floor", {-3, -1, -0.0F, 0, 4, -INFINITY, NAN}},
        {"ceil", {-2, -0.0F, -0.0F, 1, 4, -INFINITY, NAN}},
        {"sqrt", {NAN, NAN, -0.0F, 0.5F, 2, NAN, NAN}},
        {"rcp", {-0.4F, -4, -INFINITY, 4, 0.25F, -0.0F, NAN}},
    };
    for (int i = 0; i < SB_COUNT(table); i++) {
        if (strcmp(table[i].op, stats->test) != 0)
            continue;
        TEST_CASE_BEGIN("known values");
        float out[SB_COUNT(x)];
        test_run(stream, stats, (test_config){table[i].op, "[7]", {x}, out});
        TEST_ASSERT_ARRAY_EQ(out, table[i].expected, SB_COUNT(x));
        TEST_CASE_PASS();
    }
}
REGISTER_OP_TEST(neg, test_unary_values)
REGISTER_OP_TEST(abs, test_unary_values)
REGISTER_OP_TEST(relu, test_unary_values)
REGISTER_OP_TEST(floor, test_unary_values)
REGISTER_OP_TEST(ceil, test_unary_values)
REGISTER_OP_TEST(sqrt, test_unary_values)
REGISTER_OP_TEST(rcp, test_unary_values)

/* tests/elementary holds these to MPFR. Here each name must reach its own function. */
static void test_function_values(sb_stream *stream, test_stats *stats) {
    const double x = 0.75, logistic = 1 / (1 + exp(-x));
    const struct {
        const char *op;
        double expected;
    } table[] = {{"rsqrt", 1 / sqrt(x)},
                 {"exp", exp(x)},
                 {"expm1", expm1(x)},
                 {"log", log(x)},
                 {"log1p", log1p(x)},
                 {"sigmoid", logistic},
                 {"tanh", tanh(x)},
                 {"erf", erf(x)},
                 {"gelu", x * (1 + erf(x / sqrt(2))) / 2},
                 {"gelu_tanh", x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2},
                 {"silu", x * logistic},
                 {"softplus", log1p(exp(x))},
                 {"sin", sin(x)},
                 {"cos", cos(x)},
                 {"tan", tan(x)},
                 {"sinh", sinh(x)},
                 {"cosh", cosh(x)},
                 {"asin", asin(x)},
                 {"acos", acos(x)},
                 {"atan", atan(x)}};
    for (int i = 0; i < SB_COUNT(table); i++) {
        if (strcmp(table[i].op, stats->test) != 0)
            continue;
        TEST_CASE_BEGIN("a known value, and NaN");
        double out[2];
        test_run(stream, stats, (test_config){table[i].op, "f64[2]", {(double[]){x, -NAN}}, out});
        TEST_ASSERT_ARRAY_NEAR(out, &table[i].expected, 1, 1e-15);
        TEST_ASSERT_ARRAY_EQ(out + 1, (double[]){NAN}, 1);
        TEST_CASE_PASS();
    }
}
REGISTER_OP_TEST(rsqrt, test_function_values)
REGISTER_OP_TEST(exp, test_function_values)
REGISTER_OP_TEST(expm1, test_function_values)
REGISTER_OP_TEST(log, test_function_values)
REGISTER_OP_TEST(log1p, test_function_values)
REGISTER_OP_TEST(sigmoid, test_function_values)
REGISTER_OP_TEST(tanh, test_function_values)
REGISTER_OP_TEST(erf, test_function_values)
REGISTER_OP_TEST(gelu, test_function_values)
REGISTER_OP_TEST(gelu_tanh, test_function_values)
REGISTER_OP_TEST(silu, test_function_values)
REGISTER_OP_TEST(softplus, test_function_values)
REGISTER_OP_TEST(sin, test_function_values)
REGISTER_OP_TEST(cos, test_function_values)
REGISTER_OP_TEST(tan, test_function_values)
REGISTER_OP_TEST(sinh, test_function_values)
REGISTER_OP_TEST(cosh, test_function_values)
REGISTER_OP_TEST(asin, test_function_values)
REGISTER_OP_TEST(acos, test_function_values)
REGISTER_OP_TEST(atan, test_function_values)

static void test_pow(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("a square is one product, and the special cases are C's");
    const float x[] = {1.1F, -2, -2, NAN, 1, -0.0F}, y[] = {2, 3, 0.5F, 0, NAN, -1};
    const float expected[] = {1.1F * 1.1F, -8, NAN, 1, 1, -INFINITY};
    float out[6];
    test_binary(stream, stats, (test_binary_config){"pow", SB_F32, 6, x, y, out});
    TEST_ASSERT_ARRAY_EQ(out, expected, 6);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(pow, test_pow)

static void test_swiglu(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the gate comes first");
    const float gate[] = {1, -2}, up[] = {3, 5};
    const double expected[] = {3 / (1 + exp(-1)), -10 / (1 + exp(2))};
    float out[2];
    test_binary(stream, stats, (test_binary_config){"swiglu", SB_F32, 2, gate, up, out});
    TEST_ASSERT_ARRAY_NEAR(out, expected, 2, 3e-7);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(swiglu, test_swiglu)

enum { PAIRS = 5 };
static const float left[PAIRS] = {1, 6, -0.0F, -NAN, INFINITY};
static const float right[PAIRS] = {4, -3, 0, 2, INFINITY};

static void test_arithmetic_values(sb_stream *stream, test_stats *stats) {
    static const struct {
        const char *op;
        float expected[PAIRS];
    } table[] = {
        {"add", {5, 3, 0, NAN, INFINITY}},       {"sub", {-3, 9, -0.0F, NAN, NAN}},
        {"mul", {4, -18, -0.0F, NAN, INFINITY}}, {"div", {0.25F, -2, NAN, NAN, NAN}},
        {"maximum", {4, 6, 0, NAN, INFINITY}},   {"minimum", {1, -3, -0.0F, NAN, INFINITY}},
    };
    for (int i = 0; i < SB_COUNT(table); i++) {
        if (strcmp(table[i].op, stats->test) != 0)
            continue;
        TEST_CASE_BEGIN("known values");
        float out[PAIRS];
        test_binary(stream, stats,
                    (test_binary_config){table[i].op, SB_F32, PAIRS, left, right, out});
        TEST_ASSERT_ARRAY_EQ(out, table[i].expected, PAIRS);
        TEST_CASE_PASS();
    }
}
REGISTER_OP_TEST(add, test_arithmetic_values)
REGISTER_OP_TEST(sub, test_arithmetic_values)
REGISTER_OP_TEST(mul, test_arithmetic_values)
REGISTER_OP_TEST(div, test_arithmetic_values)
REGISTER_OP_TEST(maximum, test_arithmetic_values)
REGISTER_OP_TEST(minimum, test_arithmetic_values)

static void test_comparison_values(sb_stream *stream, test_stats *stats) {
    static const struct {
        const char *op;
        uint8_t expected[PAIRS];
    } table[] = {
        {"equal", {0, 0, 1, 0, 1}},   {"not_equal", {1, 1, 0, 1, 0}},
        {"less", {1, 0, 0, 0, 0}},    {"less_equal", {1, 0, 1, 0, 1}},
        {"greater", {0, 1, 0, 0, 0}}, {"greater_equal", {0, 1, 1, 0, 1}},
    };
    for (int i = 0; i < SB_COUNT(table); i++) {
        if (strcmp(table[i].op, stats->test) != 0)
            continue;
        TEST_CASE_BEGIN("known values");
        uint8_t out[PAIRS];
        test_binary(stream, stats,
                    (test_binary_config){table[i].op, SB_F32, PAIRS, left, right, out});
        TEST_ASSERT_ARRAY_EQ(out, table[i].expected, PAIRS);
        TEST_CASE_PASS();
    }
}

static void test_equal(sb_stream *stream, test_stats *stats) {
    test_comparison_values(stream, stats);
    TEST_CASE_BEGIN("a float output does not round the integers that are compared");
    int32_t a[] = {16777217, 5}, b[] = {16777216, 5};
    float out[2];
    const sb_tensor x = TEST_TENSOR(a, SB_I32, 2), y = TEST_TENSOR(b, SB_I32, 2),
                    result = TEST_TENSOR(out, SB_F32, 2);
    TEST_ASSERT_OK(sb_binary("equal", &x, &y, &result, NULL));
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0, 1}), 2);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(equal, test_equal)
REGISTER_OP_TEST(not_equal, test_comparison_values)
REGISTER_OP_TEST(less, test_comparison_values)
REGISTER_OP_TEST(less_equal, test_comparison_values)
REGISTER_OP_TEST(greater, test_comparison_values)
REGISTER_OP_TEST(greater_equal, test_comparison_values)

static void test_signed_zeros(sb_stream *stream, test_stats *stats) {
    enum { LONGEST = 65 };
    float a[LONGEST], b[LONGEST], expected[LONGEST], out[LONGEST];
    for (int i = 0; i < LONGEST; i++) {
        a[i] = i % 2 ? 0.0F : -0.0F;
        b[i] = -a[i];
        expected[i] = strcmp(stats->test, "maximum") ? -0.0F : 0.0F;
    }
    TEST_CASE_BEGIN("+0 against -0, in the vector body and in the tail");
    for (int count = 1; count <= LONGEST; count++) {
        test_binary(stream, stats, (test_binary_config){stats->test, SB_F32, count, a, b, out});
        TEST_ASSERT_ARRAY_EQ(out, expected, count);
    }
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(maximum, test_signed_zeros)
REGISTER_OP_TEST(minimum, test_signed_zeros)

static void test_add(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("integers wrap around");
    int8_t wrapped[2];
    test_binary(
        stream, stats,
        (test_binary_config){"add", SB_I8, 2, (int8_t[]){127, -128}, (int8_t[]){1, -1}, wrapped});
    TEST_ASSERT_ARRAY_EQ(wrapped, ((int8_t[]){-128, 127}), 2);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("modes in another order, with a scale and a function for each input");
    float out[6];
    test_run(stream, stats,
             (test_config){"add",
                           "[2,3] [3,2] modes=ij,ji->ij alpha=10 beta=-1 f=abs g=sqrt",
                           {(float[]){-1, 2, -3, 4, -5, 6}, (float[]){1, 16, 4, 25, 9, 36}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){9, 18, 27, 36, 45, 54}), 6);
    TEST_CASE_PASS();

    test_sweep(stream, stats, "add", "[70,301] bf16[301] ->f16");
    test_sweep(stream, stats, "add", "i32[3000,3] f64[3]");
    test_sweep(stream, stats, "add", "u8[300,270] i8[270,300] modes=ij,ji->ij");
    test_refused(stats, "add", "[2,3] [4]", "shapes [2,3] and [4] do not broadcast");
    test_refused(stats, "add", "[2]", "takes 2 inputs");
    test_refused(stats, "add", "[2] [2] f=cube", "f=cube names no function");
    test_refused(stats, "add", "[2] [2] axis=0", "no attribute 'axis'");
    test_refused(stats, "add", "[2] [2] alpha=two", "alpha=two is not a number");
    test_refused(stats, "add", "[2] [3] modes=i,j->i", "label 'j'");
    test_refused(stats, "add", "i32[2] i32[2] alpha=0.5", "whole number");
}
REGISTER_OP_TEST(add, test_add)

static void test_axpy(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the product rounds before the sum");
    const float x[] = {1 + 0x1p-12F, 2}, y[] = {-1 - 0x1p-11F, 0};
    float out[2];
    test_run(stream, stats, (test_config){"axpy", "[2] [2] alpha=1.000244140625", {x, y}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0, 2 + 0x1p-11F}), 2); /* an fma would give 2^-24 */
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(axpy, test_axpy)

static void test_ternary(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("known values");
    float out[2];
    test_run(stream, stats,
             (test_config){"ternary",
                           "[2] [2] [] alpha=2 gamma=3 inner=mul outer=sub h=rcp",
                           {(float[]){1, 2}, (float[]){5, 7}, (float[]){4}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){9.25F, 27.25F}), 2);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "ternary", "[40,50,33] [33,40,50] [50,33,40] modes=ijk,kij,jki->ijk");
}
REGISTER_OP_TEST(ternary, test_ternary)

static void test_where(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the chosen elements keep their bits");
    const uint32_t a[] = {0xffc12345, 1, 2}, b[] = {3, 0x7f800001, 4};
    uint32_t out[3];
    test_run(stream, stats,
             (test_config){"where", "bool[3] [3] [3]", {(uint8_t[]){1, 0, 7}, a, b}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((uint32_t[]){0xffc12345, 0x7f800001, 2}), 3);
    TEST_CASE_PASS();
    test_refused(stats, "where", "[3] [3] [3]", "the condition is f32, not bool");
}
REGISTER_OP_TEST(where, test_where)

static void test_cast(sb_stream *stream, test_stats *stats) {
    uint16_t halves[4];
    TEST_CASE_BEGIN("bf16 rounds to nearest, ties to even");
    const uint32_t singles[] = {0x3f80c000, 0x3f818000, 0x3f808000, 0xffffffff};
    test_run(stream, stats, (test_config){"cast", "[4] ->bf16", {singles}, halves});
    TEST_ASSERT_ARRAY_EQ(halves, ((uint16_t[]){0x3f81, 0x3f82, 0x3f80, 0x7fc0}), 4);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("f64 and i64 round once, not by way of f32");
    const double doubles[] = {1 + 0x1p-11 + 0x1p-40, 65519.99999999, 65520, 0x1.0000000001p-25};
    test_run(stream, stats, (test_config){"cast", "f64[4] ->f16", {doubles}, halves});
    TEST_ASSERT_ARRAY_EQ(halves, ((uint16_t[]){0x3c01, 0x7bff, 0x7c00, 0x0001}), 4);
    const int64_t large[] = {((int64_t)257 << 52) + 1, -((int64_t)257 << 52) - 1,
                             (int64_t)257 << 52};
    test_run(stream, stats, (test_config){"cast", "i64[3] ->bf16", {large}, halves});
    TEST_ASSERT_ARRAY_EQ(halves, ((uint16_t[]){0x5d81, 0xdd81, 0x5d80}), 3);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("floats truncate and saturate into integers");
    int32_t integers[5];
    test_run(stream, stats,
             (test_config){
                 "cast", "[5] ->i32", {(float[]){-1.9F, 1.9F, 3e9F, -INFINITY, NAN}}, integers});
    TEST_ASSERT_ARRAY_EQ(integers, ((int32_t[]){-1, 1, INT32_MAX, INT32_MIN, 0}), 5);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("every 16-bit pattern");
    static uint16_t patterns[65536];
    for (int i = 0; i < SB_COUNT(patterns); i++)
        patterns[i] = (uint16_t)i;
    test_run(stream, stats, (test_config){"cast", "f16[65536] ->bf16", {patterns}, NULL});
    test_run(stream, stats, (test_config){"cast", "bf16[65536] ->f16", {patterns}, NULL});
    TEST_CASE_PASS();

    for (int from = 0; sb_dtype_name((sb_dtype)from); from++) {
        for (int to = from < SB_C64 ? 0 : SB_C64; sb_dtype_name((sb_dtype)to); to++) {
            char arguments[32];
            snprintf(arguments, sizeof arguments, "%s[75] ->%s", sb_dtype_name((sb_dtype)from),
                     sb_dtype_name((sb_dtype)to));
            TEST_CASE_BEGIN("%s", arguments);
            uint64_t values[2 * 75];
            const sb_tensor x = TEST_TENSOR(values, (sb_dtype)from, 75);
            check_fill(&x, (uint64_t)to, true);
            test_run(stream, stats, (test_config){"cast", arguments, {values}, NULL});
            TEST_CASE_PASS();
        }
    }
}
REGISTER_OP_TEST(cast, test_cast)

static void test_permute(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("scales and converts");
    float out[6];
    test_run(
        stream, stats,
        (test_config){
            "permute", "u8[2,3] axes=1,0 alpha=0.5 ->f32", {(uint8_t[]){1, 2, 3, 4, 5, 255}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0.5F, 2, 1, 2.5F, 1.5F, 127.5F}), 6);
    TEST_CASE_PASS();

    test_sweep(stream, stats, "permute", "[310,531]");
    test_sweep(stream, stats, "permute", "bf16[35,9,11,47] axes=3,1,0,2");
    test_sweep(stream, stats, "permute", "f64[20,30,7,33] axes=2,0,3,1 ->f32");
    test_sweep(stream, stats, "permute", "[50,60,3] axes=2,0,1");
    test_refused(stats, "permute", "[2,3] axes=0,0", "axis 0 is named twice");
    test_refused(stats, "permute", "[2,3] axes=0,2", "axis 2 is out of range for rank 2");
    test_refused(stats, "permute", "[2,3] axes=0", "axes lists 1 axes");
}
REGISTER_OP_TEST(permute, test_permute)
