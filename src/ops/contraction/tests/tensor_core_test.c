/* Products under the tensor-core arithmetics, against the reference. Outputs are mostly in f32,
 * since rounding to 16 bits would hide a wrong last bit. */
#include "framework/op_test.h"

#include <stdio.h>

static void sweep_under_each(sb_stream *stream, test_stats *stats, const char *op,
                             const char *const *cases, int count) {
    for (int i = 0; i < count; i++)
        test_on_tensor_cores(stream, stats, "", (test_config){.op = op, .arguments = cases[i]});
}

/* ---- Hard values ---- */

/* How one factor is drawn. Its exponent fields run from `low` to `high`, and 0 is a subnormal's. */
typedef struct spread {
    int low, high;
    int zeros, not_finite; /* in a thousand */
    bool nearly_two;       /* all are positive, with the largest fractions */
} spread;

#define FIELDS(from, to) .low = (from), .high = (to)

static const struct hard_values {
    const char *about;
    sb_dtype dtype;
    spread x, weight;
} hard_values[] = {
    {"any exponent: ", SB_BF16, {FIELDS(0, 254)}, {FIELDS(0, 127)}},
    {"any exponent: ", SB_F16, {FIELDS(0, 30)}, {FIELDS(0, 30)}},
    {"subnormal factors: ", SB_BF16, {FIELDS(0, 1)}, {FIELDS(240, 250)}},
    {"subnormal factors: ", SB_F16, {FIELDS(0, 0)}, {FIELDS(0, 14)}},
    {"products that underflow beside normal ones: ", SB_BF16, {FIELDS(40, 78)}, {FIELDS(77, 79)}},
    {"sums just above the subnormals: ", SB_BF16, {FIELDS(60, 74)}, {FIELDS(70, 77)}},
    {"subnormal sums: ", SB_BF16, {FIELDS(50, 62)}, {FIELDS(52, 62)}},
    {"products below the lowest top: ", SB_BF16, {FIELDS(46, 56)}, {FIELDS(50, 56)}},
    {"large sums: ", SB_BF16, {FIELDS(176, 186)}, {FIELDS(180, 186)}},
    {"sums that overflow: ", SB_BF16, {FIELDS(184, 190)}, {FIELDS(186, 190)}},
    {"products beyond f32: ", SB_BF16, {FIELDS(100, 194), .zeros = 800}, {FIELDS(180, 190)}},
    {"zeros of large partners: ", SB_BF16, {FIELDS(0, 60), .zeros = 900}, {FIELDS(100, 254)}},
    {"mostly zeros: ", SB_BF16, {FIELDS(40, 130), .zeros = 800}, {FIELDS(40, 130), .zeros = 800}},
    {"mostly zeros: ", SB_F16, {FIELDS(0, 30), .zeros = 800}, {FIELDS(0, 30), .zeros = 800}},
    {"not finite: ", SB_BF16, {FIELDS(0, 130), .zeros = 400}, {FIELDS(0, 130), .not_finite = 8}},
    {"not finite: ", SB_F16, {FIELDS(9, 20), .not_finite = 8}, {FIELDS(9, 20), .zeros = 400}},
    {"a step whose total passes 2^31: ",
     SB_BF16,
     {FIELDS(127, 127), .nearly_two = true},
     {FIELDS(127, 127), .nearly_two = true}},
    {"a step whose total passes 2^31: ",
     SB_F16,
     {FIELDS(15, 15), .nearly_two = true},
     {FIELDS(15, 15), .nearly_two = true}},
};

static uint16_t draw(uint64_t *seed, sb_dtype dtype, const spread *from) {
    const int fraction_bits = dtype == SB_F16 ? 10 : 7;
    const uint64_t fractions = (1U << fraction_bits) - 1, infinity = 0x7fff & ~fractions;
    const uint64_t bits = check_random(seed), sign = bits & 0x8000;
    const int kind = (int)(check_random(seed) % 1000);
    const uint64_t field =
        (uint64_t)from->low + check_random(seed) % (uint64_t)(from->high - from->low + 1);
    if (kind < from->zeros)
        return (uint16_t)sign;
    if (kind < from->zeros + from->not_finite)
        return (uint16_t)(sign | infinity | (bits % 4 == 0));
    if (from->nearly_two)
        return (uint16_t)(field << fraction_bits | (fractions - bits % 2));
    return (uint16_t)(sign | field << fraction_bits | (bits & fractions));
}

static void test_hard_values(sb_stream *stream, test_stats *stats) {
    enum { ROWS = 9, COLUMNS = 40, DEPTH = 56, STEP = 16 };
    uint64_t seed = 1;
    for (const struct hard_values *hard = hard_values; hard < hard_values + SB_COUNT(hard_values);
         hard++) {
        uint16_t x[COLUMNS * DEPTH], weight[COLUMNS * DEPTH];
        for (int i = 0; i < SB_COUNT(x); i++) {
            x[i] = draw(&seed, hard->dtype, &hard->x);
            weight[i] = draw(&seed, hard->dtype, &hard->weight);
        }
        /* The largest total needs a sum so far with the products' exponent: one value of x. */
        for (int i = 0; hard->x.nearly_two && i < SB_COUNT(x); i++) {
            if (i % DEPTH == 0)
                weight[i] = (uint16_t)(hard->dtype == SB_F16 ? 0x3c00 : 0x3f80);
            else if (i % DEPTH < STEP)
                weight[i] = 0;
        }
        const char *dtype = sb_dtype_name(hard->dtype);
        char arguments[96];
        const test_config config = {"einsum", arguments, {x, weight}, NULL};
        snprintf(arguments, sizeof arguments, "%s[%d,%d] %s[%d,%d] spec=mk,nk->mn ->f32", dtype,
                 ROWS, DEPTH, dtype, COLUMNS, DEPTH);
        test_on_tensor_cores(stream, stats, hard->about, config);
        snprintf(arguments, sizeof arguments, "%s[%d,%d] %s[%d,%d] spec=nk,nk->n ->f32", dtype,
                 COLUMNS, DEPTH, dtype, COLUMNS, DEPTH);
        test_on_tensor_cores(stream, stats, hard->about, config);
    }
}
REGISTER_OP_TEST(einsum, test_hard_values)

/* ---- Shapes ---- */

static void test_einsum_shapes(sb_stream *stream, test_stats *stats) {
    static const char *const cases[] = {
        "wide bf16[21] wide bf16[1100] spec=i,j->ij ->f32",
        "wide f16[3,700] wide f16[3,700] spec=ij,ij->ij ->f32", "bf16[] bf16[] spec=, ->f32",
        "wide bf16[70,300] wide bf16[70,300] spec=ik,ik->i ->f64",
        "wide bf16[37,11,15] wide bf16[11,18,37] spec=dca,cbd->ba ->f32",
        "wide f16[2,41] wide f16[41,300] spec=ik,kj->ij ->f32",
        "wide f16[24,7,9] wide f16[7,13] spec=adb,dc->cba ->f32",
        /* Only the first pair has two 16-bit factors; and below, none has. */
        "wide bf16[5,40] wide bf16[40,33] wide bf16[33,4] spec=ij,jk,kl->il ->f32",
        "wide bf16[5,3,40] wide bf16[40,9] spec=isj,jk->ik ->f32",
        "wide bf16[5,40] wide f16[40,9] spec=ij,jk->ik ->f32"};
    sweep_under_each(stream, stats, "einsum", cases, SB_COUNT(cases));
}
REGISTER_OP_TEST(einsum, test_einsum_shapes)

static void test_linear_shapes(sb_stream *stream, test_stats *stats) {
    static const char *const cases[] = {
        "wide repeats bf16[1,528] wide cancels bf16[90,528] ->f32",
        "wide repeats f16[19,274] wide cancels f16[70,274] ->f32",
        "wide bf16[390,17] wide bf16[20,17] f32[20] ->f32",
        "wide bf16[2,259] packed wide bf16[401,259] bf16[401] ->f32",
        "wide f16[5,301] packed wide f16[83,301] ->f32",
        "bf16[3,1] packed bf16[1,1]",
        "bf16[3,0] packed bf16[5,0] bf16[5]",
        "f16[3,0] f16[5,0]"};
    sweep_under_each(stream, stats, "linear", cases, SB_COUNT(cases));
}
REGISTER_OP_TEST(linear, test_linear_shapes)

static void test_epilogues(sb_stream *stream, test_stats *stats) {
    static const char *const cases[] = {
        "wide bf16[7,70] wide bf16[70,19] bf16[7,1] spec=mk,kn->mn alpha=0.1 beta=0.3",
        "wide f16[2,7,70] wide f16[2,70,19] f64[7] spec=bmk,bkn->bnm alpha=0.1 beta=0 ->f32",
        /* This beta is 0 in f32 alone. */
        "bf16[7,0] bf16[0,19] f64[7,19] spec=mk,kn->mn beta=1e-60 ->f64",
        "wide bf16[7,70] wide bf16[70,19] f64[19] spec=mk,kn->mn alpha=0.1 beta=0.3 ->f64",
        "wide bf16[3,40] wide bf16[40,5] c64[5] spec=mk,kn->mn beta=2 ->c64"};
    sweep_under_each(stream, stats, "contract", cases, SB_COUNT(cases));
}
REGISTER_OP_TEST(contract, test_epilogues)

/* Three chains and a short one tell the tree from a running sum. It is in f32 for any output. */
static void test_several_chains(sb_stream *stream, test_stats *stats) {
    static const char *const cases[] = {"bf16[196700] bf16[196700] ->f32",
                                        "f16[2,65552] f16[65552] ->f64"};
    sweep_under_each(stream, stats, "matmul", cases, SB_COUNT(cases));
}
REGISTER_OP_TEST(matmul, test_several_chains)
