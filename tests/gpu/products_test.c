/* Products under the tensor-core arithmetics, against the reference: each kernel with each of its
 * main loops, and each way around them. The inputs' exponents are spread, and the output is f32 or
 * the dots cancel, so that any other order of steps shows. */
#include "base/thresholds.h"
#include "framework/op_test.h"
#include "gpu/plan_notes.h"
#include "gpu/steps.h"

#include <stdio.h>

/* The last three are parts of the plan's note: in plain code, with mma.sync, and with wgmma. */
typedef struct product_case {
    const char *op, *arguments;
    const char *plain, *mma, *wgmma;
} product_case;

static const product_case cases[] = {
    /* Epilogues. */
    {"linear", "wide repeats bf16[130,128] wide cancels bf16[136,128]", "chain_tiles",
     "mma_128x128", "multicast of b, TMA stores"},
    {"contract", "wide f16[72,24] wide f16[520,24] f16[520] spec=mk,nk->mn alpha=0.3 beta=-2",
     "chain_tiles", "mma_", "TMA stores"},
    {"contract", "bf16[2,20,24] bf16[2,72,24] f32[2,1,72] spec=bmk,bnk->bmn ->f16", "chain_tiles",
     "mma_", "TMA stores"},
    {"contract", "wide bf16[70,24] wide bf16[136,24] bf16[70,136] spec=mk,nk->mn beta=3",
     "chain_tiles", "mma_", "wgmma_"},
    {"contract", "wide bf16[24,40] wide bf16[72,40] f16[72,1] spec=mk,nk->nm", "chain_tiles",
     "mma_", "wgmma_"},
    {"contract", "wide f16[9,40] wide f16[24,40] f64[24] spec=mk,nk->mn alpha=0.1 ->f64",
     "join_parts", "join_parts", "join_parts"},
    {"linear", "bf16[9,40] bf16[24,40] i32[24] ->i16", "join_parts", "join_parts", "join_parts"},

    /* A depth that takes the pipeline around, and more tiles than blocks. */
    {"linear", "wide repeats bf16[1,2064] wide cancels bf16[64,2064]", "chain_tiles", "mma_16x32",
     "wgmma_64x32"},
    {"linear", "wide repeats f16[20,400] wide cancels f16[3,400]", "chain_tiles", "mma_16x32",
     "wgmma_64x32"},
    {"einsum", "wide bf16[3,20,400] wide bf16[3,56,400] spec=bmk,bnk->bmn ->f32", "chain_tiles",
     "mma_", "wgmma_"},
    {"linear", "wide repeats bf16[20,272] wide cancels bf16[64,272]", "chain_tiles", "mma_",
     "multicast of a"},
    {"linear", "wide bf16[2100,8] wide bf16[264,8] ->f32", "chain_tiles", "mma_128x128",
     "wgmma_128x"},
    {"linear", "wide bf16[2,131100] wide bf16[3,131100] bf16[3] ->f32", "lone_chains", "mma_16x32",
     "wgmma_64x32"},

    /* An odd vocabulary, forward and in both gradients. */
    {"linear", "wide bf16[24,32] wide bf16[257,32]", "chain_tiles", "mma_", "wgmma_"},
    {"einsum", "wide bf16[24,257] wide bf16[257,32] spec=mv,vk->mk ->f32", "chain_tiles", "mma_",
     "wgmma_"},
    {"einsum", "wide bf16[24,257] wide bf16[24,32] spec=mv,mk->vk ->f32", "chain_tiles", "mma_",
     "wgmma_"},

    /* Other layouts. */
    {"linear", "wide bf16[5,71] packed wide bf16[37,71] ->f32", "chain_tiles", "mma_", "wgmma_"},
    {"linear", "wide f16[18,33] packed wide f16[17,33] ->f32", "chain_tiles", "mma_", "wgmma_"},
    {"einsum", "wide bf16[9,7,11] wide bf16[11,17,9] spec=iak,kbi->ba ->f32", "chain_tiles", "mma_",
     "wgmma_"},
    {"einsum", "wide f16[2,9,3,2,16] wide f16[2,24,3,16] spec=bqhgd,bkhd->bhgqk", "chain_tiles",
     "mma_", "wgmma_"},
    {"einsum", "bf16[2,2,2,2,9,16] bf16[2,2,2,2,8,16] spec=abcdmk,dcbank->abcdmn", "chain_tiles",
     "chain_tiles", "chain_tiles"},
    {"einsum", "bf16[40] bf16[72] spec=m,n->mn", "chain_tiles", "mma_", "wgmma_"},
    {"einsum", "wide bf16[300,70] wide bf16[300,70] spec=ij,ij->i ->f32", "lone_chains",
     "lone_chains", "lone_chains"},
};

/* The least shapes for which each kernel is chosen, on two multiprocessors. */
static const struct {
    int rows, columns;
    const char *mma, *wgmma; /* NULL where another shape has that kernel */
} tile_shapes[] = {{16, 40, "mma_16x32", "wgmma_64x"},
                   {40, 120, "mma_64x64", "wgmma_64x64"},
                   {40, 248, NULL, "wgmma_64x128"},
                   {120, 248, "mma_128x128", "wgmma_128x128"},
                   {136, 248, NULL, "wgmma_128x256"}};

static const sb_gpu_facts *tested_gpu(void) {
    return sb_gpu_facts_of(&(sb_planner){.settings.device = test_device});
}

static const char *expected_note(const product_case *test, sb_arithmetic arithmetic) {
    const sb_gpu_facts *gpu = tested_gpu();
    return gpu->arithmetic != arithmetic ? test->plain : gpu->has_wgmma ? test->wgmma : test->mma;
}

/* A round with special values follows the ordinary one, unless the case `is_brief`. */
static void run_case(test_stats *stats, const product_case *test, sb_arithmetic arithmetic,
                     bool is_brief) {
    const int64_t usual_blocks = sb_gpu_blocks_wanted;
    sb_options options = SB_OPTIONS_INIT;
    options.device = test_device;
    TEST_CASE_BEGIN("%s: %s %s", sb_arithmetic_name(arithmetic), test->op, test->arguments);
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, arithmetic));
    sb_gpu_blocks_wanted = 1;
    check_case call;
    if (TEST_ASSERT_OK(check_case_open(&call, test->op, test->arguments, SB_F32))) {
        expect_in_plan_note(stats, &call, &options, expected_note(test, arithmetic));
        for (int is_special = 0; is_special <= !is_brief; is_special++) {
            check_case_fill(&call, is_special);
            TEST_ASSERT_OK(check_case_define(&call));
            TEST_ASSERT_OK(check_case_compare(&call, &options, NULL));
        }
    }
    check_case_close(&call);
    sb_gpu_blocks_wanted = usual_blocks;
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, SB_INHERIT));
    TEST_CASE_PASS();
}

/* Without tensor cores, the cases alternate between the arithmetics. With them, the first case also
 * runs under the arithmetic that they lack. */
static void test_products(sb_stream *stream, test_stats *stats) {
    (void)stream;
    const sb_arithmetic both[] = {SB_ARITHMETIC_HOPPER, SB_ARITHMETIC_AMPERE},
                        native = tested_gpu()->arithmetic;
    for (int i = 0; i < SB_COUNT(cases); i++)
        run_case(stats, &cases[i], native == SB_ARITHMETIC_IEEE ? both[i % 2] : native, false);
    run_case(stats, &cases[0], both[native != SB_ARITHMETIC_AMPERE], true);
}

static void test_main_loops(sb_stream *stream, test_stats *stats) {
    (void)stream;
    enum { DEPTH = 40, LOOPS = 8 };
    const sb_gpu_facts *gpu = tested_gpu();
    const bool is_plain = gpu->arithmetic == SB_ARITHMETIC_IEEE;
    for (int i = 0; i < (is_plain ? 1 : SB_COUNT(tile_shapes)); i++) {
        char arguments[128];
        const product_case test = {"einsum", arguments, "chain_tiles", tile_shapes[i].mma,
                                   tile_shapes[i].wgmma};
        const sb_arithmetic arithmetic = is_plain ? SB_ARITHMETIC_HOPPER : gpu->arithmetic;
        const int rows = tile_shapes[i].rows, columns = tile_shapes[i].columns;
        for (int loop = 0; loop < LOOPS && expected_note(&test, arithmetic); loop++) {
            const bool transposes_a = loop & 1, transposes_b = loop & 2;
            const char *dtype = loop & 4 ? "f16" : "bf16";
            snprintf(arguments, sizeof arguments,
                     "wide %s[%d,%d] wide %s[%d,%d] spec=%s,%s->mn ->f32", dtype,
                     transposes_a ? DEPTH : rows, transposes_a ? rows : DEPTH, dtype,
                     transposes_b ? DEPTH : columns, transposes_b ? columns : DEPTH,
                     transposes_a ? "km" : "mk", transposes_b ? "kn" : "nk");
            run_case(stats, &test, arithmetic, true);
        }
    }
}

enum { SIDE = 16 };

/* The product of two matrices of ones follows a lookup. */
typedef struct lookup_and_product {
    uint16_t ones[SIDE * SIDE], out[SIDE * SIDE];
    int32_t index;
    uint16_t taken;
} lookup_and_product;

static sb_status run_after_lookup(lookup_and_product *on, sb_stream *stream) {
    sb_tensor ones = TEST_TENSOR(on->ones, SB_BF16, SIDE, SIDE),
              out = TEST_TENSOR(on->out, SB_BF16, SIDE, SIDE),
              table = TEST_TENSOR(on->ones, SB_BF16, SIDE),
              index = TEST_TENSOR(&on->index, SB_I32, 1),
              taken = TEST_TENSOR(&on->taken, SB_BF16, 1);
    ones.device = out.device = table.device = index.device = taken.device = test_device;
    SB_TRY(sb_binary("take", &table, &index, &taken, stream));
    SB_TRY(sb_linear(&ones, &ones, NULL, &out, stream));
    return sb_stream_wait(stream);
}

/* The wgmma kernels test for this on their own, in the epilogue. */
static void test_after_bad_index(sb_stream *stream, test_stats *stats) {
    enum { ONE = 0x3f80, SIXTEEN = 0x4180 };
    const sb_arithmetic native = tested_gpu()->arithmetic;
    lookup_and_product *on = NULL;
    TEST_CASE_BEGIN("a product that follows a bad index writes nothing");
    TEST_ASSERT_OK(sb_device_alloc(test_device, sizeof *on, (void **)&on));
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, test_device));
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC,
                          native == SB_ARITHMETIC_IEEE ? SB_ARITHMETIC_HOPPER : native));
    for (int is_bad = 0; on && is_bad < 2; is_bad++) {
        lookup_and_product here = {.index = is_bad ? SIDE : 0};
        for (int i = 0; i < SIDE * SIDE; i++)
            here.ones[i] = ONE;
        TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_DEVICE, on, &here, sizeof here, NULL));
        TEST_ASSERT(run_after_lookup(on, stream) == (is_bad ? SB_ERROR_INVALID : SB_OK));
        TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_HOST, &here, on, sizeof here, NULL));
        TEST_ASSERT(here.out[0] == (is_bad ? 0 : SIXTEEN));
    }
    sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, SB_INHERIT);
    sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, SB_INHERIT);
    sb_device_free(test_device, on);
    TEST_CASE_PASS();
}

REGISTER_TEST(gpu_products, test_products)
REGISTER_TEST(gpu_products, test_after_bad_index)
REGISTER_TEST(gpu_product_loops, test_main_loops)
