/* Holds the tensor-core references to results that were worked out from docs/numerics.md. */
#include "core/reference_dot.h"
#include "framework/op_test.h"

#include <float.h>
#include <math.h>

enum { TERMS = 16 };

static const struct known_chain {
    const char *shows;
    sb_dtype dtype;
    float a[TERMS], b[TERMS], c, on_hopper, on_ampere;
} known_chains[] = {
    {"the sum is rounded toward zero", SB_BF16, {3}, {0x1p-24F}, 1, 0x1.000002p0F, 0x1.000002p0F},
    {"a term is cut at 25 bits, or 24", SB_BF16, {1, -1, 0x1p-25F}, {1, 1, 1}, 0, 0x1p-25F, 0},
    {"a negative term is cut toward zero", SB_BF16, {-0x1p-26F}, {1}, 1, 1, 1},
    {"a step has 16 terms, or 8",
     SB_BF16,
     {1, -1, [8] = 0x1p-30F},
     {1, 1, [8] = 1},
     0,
     0,
     0x1p-30F},
    {"a product's exponent is not normalised",
     SB_BF16,
     {1.5F, -1.5F, 0x1p-24F},
     {1.5F, 1.5F, 1},
     0,
     0x1p-24F,
     0x1p-24F},
    {"a zero product has no exponent",
     SB_BF16,
     {0x1p100F, 0x1p-90F},
     {0, 1},
     0,
     0x1p-90F,
     0x1p-90F},
    {"an f16 subnormal has the exponent -14",
     SB_F16,
     {0x1p-24F},
     {1},
     0x1p-39F,
     0x1.0002p-24F,
     0x1p-24F},
    {"products may pass f32's range",
     SB_BF16,
     {0x1p100F, -0x1p100F},
     {0x1p100F, 0x1p100F},
     1,
     0,
     0},
    {"2^128 is an infinity", SB_BF16, {0x1p104F}, {1}, FLT_MAX, INFINITY, INFINITY},
    {"a smaller sum is finite", SB_BF16, {0x1p103F}, {1}, FLT_MAX, FLT_MAX, FLT_MAX},
    {"a result may be subnormal", SB_BF16, {0x1.8p-74F}, {0x1p-75F}, 0, 0x1p-149F, 0x1p-149F},
    {"a zero is +0", SB_BF16, {-0x1p-100F}, {0x1p-100F}, -0.0F, 0, 0},
};

static bool same_bits(float x, float y) { return x == y && signbit(x) == signbit(y); }

/* 2^24, and then ones, which a chain that holds the first term loses one step at a time. */
static sb_dot_term large_and_then_sparse_ones(const void *context, int64_t k) {
    (void)context;
    const double a = k == 0 ? 0x1p24 : k % TERMS == 0;
    return (sb_dot_term){sb_number_of(SB_WORK_F32, a), sb_number_of(SB_WORK_F32, 1)};
}

static void test_arithmetics(sb_stream *stream, test_stats *stats) {
    (void)stream;
    for (int i = 0; i < SB_COUNT(known_chains); i++) {
        const struct known_chain *known = &known_chains[i];
        const sb_chain_rule hopper = {SB_ARITHMETIC_HOPPER, known->dtype},
                            ampere = {SB_ARITHMETIC_AMPERE, known->dtype};
        TEST_CASE_BEGIN("%s", known->shows);
        TEST_ASSERT(same_bits(sb_reference_chain(hopper, known->a, known->b, TERMS, known->c),
                              known->on_hopper));
        TEST_ASSERT(same_bits(sb_reference_chain(ampere, known->a, known->b, TERMS, known->c),
                              known->on_ampere));
        TEST_CASE_PASS();
    }

    TEST_CASE_BEGIN("a new chain starts after 65,536 terms");
    const sb_chain_rule rule = {SB_ARITHMETIC_HOPPER, SB_BF16};
    TEST_ASSERT(
        sb_number_dot(SB_WORK_F32, rule, large_and_then_sparse_ones, NULL, 65536 + 6 * TERMS)
            .real == 0x1p24 + 6);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a weight is within 1.1e-4 of the power of two");
    for (int i = 0; i <= 4000; i++) {
        const float x = (float)-i / 997;
        TEST_ASSERT(fabs(sb_reference_weight(SB_F32, x) / exp2((double)x) - 1) <= 1.1e-4);
    }
    TEST_CASE_PASS();
}
REGISTER_TEST(arithmetics, test_arithmetics)
