#include "framework/op_test.h"

#include <stdio.h>
#include <string.h>

static void test_matmul(sb_stream *stream, test_stats *stats) {
    float out[16];
    TEST_CASE_BEGIN("known values");
    test_run(stream, stats,
             (test_config){"matmul",
                           "[2,3] [3,2]",
                           {(float[]){1, 2, 3, 4, 5, 6}, (float[]){7, 8, 9, 10, 11, 12}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){58, 64, 139, 154}), 4);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("an empty depth writes zeros");
    test_run(stream, stats, (test_config){"matmul", "[4,0] [0,4]", {NULL}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[16]){0}), 16);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a leaf is a chain of 64, and leaves meet in a tree");
    /* The first leaf loses its 63 ones to 2^24; the other two sum theirs exactly. */
    float ones[192], terms[192];
    for (int k = 0; k < 192; k++)
        ones[k] = terms[k] = 1;
    terms[0] = 0x1p24F;
    test_run(stream, stats, (test_config){"matmul", "[192] [192]", {terms, ones}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0x1p24F + 128}), 1);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a product that underflows to -0 comes out as +0");
    test_run(stream, stats,
             (test_config){"matmul", "[1] [1]", {(float[]){-1e-30F}, (float[]){1e-30F}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0}), 1);
    TEST_CASE_PASS();

    test_sweep(stream, stats, "matmul", "[14,1700] [1700,150]");
    test_sweep(stream, stats, "matmul", "f64[20,1100] f64[1100,70]");
    test_sweep(stream, stats, "matmul", "[2,300] [300,1300]");
    test_sweep(stream, stats, "matmul", "[5,20011] [20011,9]");
    test_sweep(stream, stats, "matmul", "[70001] [70001]");
    test_sweep(stream, stats, "matmul", "[4300,3] [3,17]");
    test_sweep(stream, stats, "matmul", "[65537,2,2] [65537,2,2]");
    test_sweep(stream, stats, "matmul", "f16[3,13,700] bf16[3,700,19] ->f16");
    test_refused(stats, "matmul", "[2,3] [4,5]", "length 3 in the first and 4 in the second");
    test_refused(stats, "matmul", "[2,1] [4,5]", "length 1 in the first and 4 in the second");
    test_refused(stats, "matmul", "[] [4]", "at least one axis");
}
REGISTER_OP_TEST(matmul, test_matmul)

/* Shapes for the kernel that sweeps b: tails of each kind, several tasks, and a split depth. */
static void test_few_rows(sb_stream *stream, test_stats *stats) {
    static const char *const cases[] = {
        "[1,768] [768,2304]",          "[1,1] [1,64]",           "[1,0] [0,70]",
        "[1,9001] [9001,67]",          "[2,197] [197,4200]",     "[8,333] [333,1101]",
        "bf16[1,1100] bf16[1100,333]", "f16[3,131] f16[131,79]", "[2,700] bf16[700,95] ->f16",
        "f64[2,1300] f64[1300,77]",    "[3,2,200] [3,200,129]",  "[2,1,1500] [1500,300]"};
    for (int i = 0; i < SB_COUNT(cases); i++)
        test_sweep(stream, stats, "matmul", cases[i]);
}
REGISTER_OP_TEST(matmul, test_few_rows)

static void test_einsum(sb_stream *stream, test_stats *stats) {
    float counting[16], out[4];
    for (int i = 0; i < 16; i++)
        counting[i] = (float)i;
    TEST_CASE_BEGIN("a diagonal and a sum");
    test_run(stream, stats, (test_config){"einsum", "[2,2,4] spec=iij->i", {counting}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){6, 54}), 2);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a label of one input alone is summed first");
    test_run(
        stream, stats,
        (test_config){"einsum", "[1,2,2] [2,1,2] spec=obk,ijk->ioj", {counting, counting}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){4, 16}), 2);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("the left input orders the contracted labels");
    const float terms[] = {0x1p24F, 1, -0x1p24F, 1}, ones[] = {1, 1, 1, 1};
    test_run(stream, stats,
             (test_config){"einsum", "[2,2] [2,2] spec=ij,ji", {terms, ones}, &out[0]});
    test_run(stream, stats,
             (test_config){"einsum", "[2,2] [2,2] spec=ji,ij", {ones, terms}, &out[1]});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 2}), 2);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a chain goes left to right unless a path says otherwise");
    const float huge = 0x1p100F, tiny = 0x1p-100F;
    test_run(stream, stats,
             (test_config){"einsum", "[] [] [] spec=,,", {&huge, &huge, &tiny}, &out[0]});
    test_run(
        stream, stats,
        (test_config){"einsum", "[] [] [] spec=,, path=1,2,0,1", {&huge, &huge, &tiny}, &out[1]});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){INFINITY, 0x1p100F}), 2);
    TEST_CASE_PASS();

    test_sweep(stream, stats, "einsum", "[48,7,21] [7,13] spec=adb,dc->cba");
    test_sweep(stream, stats, "einsum", "[3,32,5,35] [5,14] spec=dafe,fc->edca");
    test_sweep(stream, stats, "einsum", "[30,17,45] [19,45,30] spec=dac,bcd->ba");
    test_sweep(stream, stats, "einsum", "bf16[37,41,15] bf16[41,18,37] spec=dca,cbd->ba");
    test_sweep(stream, stats, "einsum", "[24,5,3,4] [3,4,5,5] spec=aged,cbfg->fedcba");
    test_sweep(stream, stats, "einsum", "[40,1100] [40,1100] spec=ik,ik->i");
    test_refused(stats, "einsum", "[2,3] [4,5] spec=ij,jk",
                 "label 'j' has length 3 in input 0 [2,3] but 4 in input 1 [4,5]");
    test_refused(stats, "einsum", "[2,3] spec=ii", "diagonal");
    test_refused(stats, "einsum", "[2,3] spec=i", "1 labels, but its shape [2,3] has 2 axes");
    test_refused(stats, "einsum", "[2] spec=i,i", "names 2 inputs, but there is 1");
    test_refused(stats, "einsum", "[2] spec=i->ii", "is repeated");
    test_refused(stats, "einsum", "[2] spec=i->j", "is in no input");
    test_refused(stats, "einsum", "[2] spec=i$", "wrong at character 2");
    test_refused(stats, "einsum", "[2,3] spec=...i->i", "lacks the \"...\"");
    test_refused(stats, "einsum", "[2]", "attribute spec is required");
    test_refused(stats, "einsum", "[2] [2] spec=i,i path=0,2", "positions from 0 to 1");
}
REGISTER_OP_TEST(einsum, test_einsum)

/* Appends a term of random labels, and its shape. */
static void add_random_term(uint64_t *seed, const int *lengths, char *spec, char *shapes) {
    sprintf(shapes + strlen(shapes), "[");
    for (uint64_t rank = check_random(seed) % 4; rank > 0; rank--) {
        const int label = (int)(check_random(seed) % 5);
        sprintf(spec + strlen(spec), "%c", 'a' + label);
        sprintf(shapes + strlen(shapes), "%d%s", lengths[label], rank > 1 ? "," : "");
    }
    sprintf(shapes + strlen(shapes), "] ");
}

static void check_random_einsums(sb_stream *stream, test_stats *stats) {
    static const int choices[] = {1, 2, 3, 5, 8, 16, 17};
    uint64_t seed = 7;
    for (int round = 0; round < 120; round++) {
        int lengths[5];
        for (int label = 0; label < 5; label++)
            lengths[label] = choices[check_random(&seed) % (label < 2 ? 7 : 5)];
        char spec[32] = "", arguments[128] = "", output[8] = "";
        for (int input = 0; input < 2 + (round % 6 == 0); input++) {
            sprintf(spec + strlen(spec), "%s", input ? "," : "");
            add_random_term(&seed, lengths, spec, arguments);
        }
        for (int draw = 0; draw < 5; draw++) {
            const char label = (char)('a' + check_random(&seed) % 5);
            if (strchr(spec, label) && !strchr(output, label))
                output[strlen(output)] = label;
        }
        sprintf(arguments + strlen(arguments), "spec=%s->%s", spec, output);
        test_sweep(stream, stats, "einsum", arguments);
    }
}
REGISTER_OP_TEST(einsum, check_random_einsums)

static void test_contract(sb_stream *stream, test_stats *stats) {
    enum { SIDE = 17, COUNT = SIDE * SIDE };
    float a[COUNT], c[COUNT], expected[COUNT];
    for (int i = 0; i < COUNT; i++) {
        a[i] = 1;
        c[i] = NAN;
        expected[i] = 2 * SIDE;
    }
    const sb_tensor ones = TEST_TENSOR(a, SB_F32, SIDE, SIDE),
                    sum = TEST_TENSOR(c, SB_F32, SIDE, SIDE);
    TEST_CASE_BEGIN("with beta = 0, the NaNs in c are not read, edge tiles included");
    test_run(
        stream, stats,
        (test_config){
            "contract", "[17,17] [17,17] [17,17] spec=mk,kn->mn alpha=2 beta=0", {a, a, c}, NULL});
    TEST_ASSERT_OK(sb_contract("mk,kn->mn", 2, &ones, &ones, 0, &sum, &sum, NULL));
    TEST_ASSERT_ARRAY_EQ(c, expected, COUNT);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("c may be the output");
    for (int i = 0; i < COUNT; i++)
        expected[i] = 5 * SIDE;
    TEST_ASSERT_OK(sb_contract("mk,kn->mn", -1, &ones, &ones, 3, &sum, &sum, NULL));
    TEST_ASSERT_ARRAY_EQ(c, expected, COUNT);
    TEST_ASSERT_FAILS(sb_contract("mk,kn->mn", 1, &sum, &ones, 0, NULL, &sum, NULL),
                      SB_ERROR_INVALID, "input 0: it overlaps output 0");
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a batch axis with stride 0 gives the bits of a copy");
    float x[2][5 * 70], w[2][70 * 3], copied[2 * 5 * 3], repeated[2 * 5 * 3];
    sb_tensor left = TEST_TENSOR(x, SB_F32, 2, 5, 70), right = TEST_TENSOR(w, SB_F32, 2, 70, 3);
    check_fill(&left, 1, false);
    check_fill(&right, 2, false);
    memcpy(w[1], w[0], sizeof w[0]);
    sb_tensor out = TEST_TENSOR(copied, SB_F32, 2, 5, 3);
    TEST_ASSERT_OK(sb_contract("bmk,bkn->bmn", 1, &left, &right, 0, NULL, &out, NULL));
    right.strides[0] = 0;
    out.data = repeated;
    TEST_ASSERT_OK(sb_contract("bmk,bkn->bmn", 1, &left, &right, 0, NULL, &out, NULL));
    TEST_ASSERT_ARRAY_EQ(repeated, copied, SB_COUNT(copied));
    TEST_CASE_PASS();

    test_sweep(stream, stats, "contract",
               "[7,5000] [5000,19] bf16[19] spec=mk,kn->mn alpha=0.1 beta=0.3");
    test_sweep(stream, stats, "contract",
               "[2,3000] [3000,211] [211] spec=mk,kn->mn alpha=0.1 beta=0.3");
    test_sweep(stream, stats, "contract",
               "[3,2,13,449] [2,449,21] [13,1] spec=abmk,bkn->abmn beta=3");
    test_sweep(stream, stats, "contract",
               "f64[13,512] f64[37,512] f64[37] spec=mk,nk->mn alpha=0.1");
    /* A few rows over a deep b as it lies, which the threads share by columns. */
    test_sweep(stream, stats, "contract", "[13,1100] [1100,277] [277] spec=mk,kn->mn beta=3");
    test_sweep(stream, stats, "contract",
               "f64[9,4096] f64[4096,257] f64[9,1] spec=mk,kn->mn beta=3");
    test_refused(stats, "contract", "[2,3] [3,4] [3] spec=mk,kn->mn",
                 "c of shape [3] does not broadcast");
}
REGISTER_OP_TEST(contract, test_contract)

static void test_linear(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("known values");
    float out[2];
    test_run(stream, stats,
             (test_config){"linear",
                           "[3] [2,3] [2]",
                           {(float[]){1, 2, 3}, (float[]){1, 0, 1, 2, 2, 2}, (float[]){0.5F, -1}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){4.5F, 11}), 2);
    TEST_CASE_PASS();

    static const char *const dtypes[] = {"f32", "f64", "f16", "bf16"};
    static const int batch_sizes[] = {1, 2, 3, 4, 5, 8, 13};
    for (int d = 0; d < SB_COUNT(dtypes); d++) {
        for (int i = 0; i < SB_COUNT(batch_sizes); i++) {
            char arguments[64];
            snprintf(arguments, sizeof arguments, "%s[%d,131] packed %s[%d,131] [%d]",
                     i % 2 ? dtypes[d] : "f32", batch_sizes[i], dtypes[d], 61 + 9 * i, 61 + 9 * i);
            test_sweep(stream, stats, "linear", arguments);
        }
    }
    test_sweep(stream, stats, "linear", "[1,2500] [70,2500]");
    test_sweep(stream, stats, "linear", "bf16[3,17001] bf16[19,17001]");
    test_sweep(stream, stats, "linear", "f64[4,333] f64[21,333] [21]");
    test_sweep(stream, stats, "linear", "[8,2500] packed [70,2500]");
    test_sweep(stream, stats, "linear", "[2,7,4500] packed bf16[20,4500] ->bf16");
    test_sweep(stream, stats, "linear", "bf16[15,1101] packed bf16[150,1101]");
    test_sweep(stream, stats, "linear", "bf16[15,1101] bf16[150,1101]");
    /* Several turns of streams, and a rest. */
    test_sweep(stream, stats, "linear", "[2,300] packed [437,300] [437]");
    test_sweep(stream, stats, "linear", "bf16[1,301] packed bf16[437,301]");
    /* A last leaf of under four steps, after a tree that must join first; and five last vectors. */
    test_sweep(stream, stats, "linear", "[13,259] packed [207,259] [207]");
    test_sweep(stream, stats, "linear", "bf16[100,261] bf16[207,261]");
    test_sweep(stream, stats, "linear", "[100,259] packed [207,259] [207]");
    test_sweep(stream, stats, "linear", "[3,0] packed [5,0] [5]");
    test_sweep(stream, stats, "linear", "[3,1] packed [1,1]");
    test_sweep(stream, stats, "linear", "[7,70] packed [1,70]");
    test_refused(stats, "linear", "[2,3] [4,5]", "shapes [2,3] and [4,5] do not fit");
    test_refused(stats, "linear", "[2,3] [4,3] [5]", "the bias of shape [5]");
    test_refused(stats, "linear", "f64[2,3] packed [4,3]",
                 "packed f32 weights cannot be used with f64");
    test_refused(stats, "linear", "packed [2,3] [4,3]", "input 0: packed weights");
}
REGISTER_OP_TEST(linear, test_linear)

/* vdpbf16ps would flush these. The exponents lie on either side of the limit for using it. */
static void test_small_bf16(sb_stream *stream, test_stats *stats) {
    enum { ROWS = 7, COLUMNS = 40, DEPTH = 66 };
    static const int exponents[][2] = {{0, 200}, {200, 0}, {71, 71}, {71, 70}, {64, 64}, {1, 1}};
    for (int i = 0; i < SB_COUNT(exponents); i++) {
        TEST_CASE_BEGIN("bf16 with biased exponents %d and %d", exponents[i][0], exponents[i][1]);
        uint16_t x[ROWS * DEPTH], weight[COLUMNS * DEPTH];
        uint64_t seed = (uint64_t)i;
        for (int j = 0; j < SB_COUNT(x); j++)
            x[j] = (uint16_t)((check_random(&seed) & 0x8001) | (uint64_t)exponents[i][0] << 7);
        for (int j = 0; j < SB_COUNT(weight); j++)
            weight[j] = (uint16_t)((check_random(&seed) & 0x8001) | (uint64_t)exponents[i][1] << 7);
        test_run(stream, stats,
                 (test_config){"linear", "bf16[7,66] bf16[40,66] ->f32", {x, weight}, NULL});
        test_run(stream, stats,
                 (test_config){"linear", "bf16[7,66] packed bf16[40,66] ->f32", {x, weight}, NULL});
        TEST_CASE_PASS();
    }
}
REGISTER_OP_TEST(linear, test_small_bf16)
