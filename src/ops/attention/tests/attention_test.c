#include "framework/op_test.h"

#include <float.h>
#include <string.h>

enum { TOKENS = 260, WIDTH = 8, COUNT = TOKENS * WIDTH };
static float q[COUNT], k[COUNT], v[COUNT], prefill[COUNT], out[COUNT];

/* One causal sequence, which every other layout must reproduce. */
static void make_prefill(test_stats *stats) {
    const sb_tensor t[] = {TEST_TENSOR(q, SB_F32, TOKENS, 1, WIDTH),
                           TEST_TENSOR(k, SB_F32, TOKENS, 1, WIDTH),
                           TEST_TENSOR(v, SB_F32, TOKENS, 1, WIDTH)};
    for (int i = 0; i < 3; i++)
        check_fill(&t[i], (uint64_t)i + 7, false);
    check_case call;
    const bool ragged = !strcmp(stats->test, "ragged_attention"),
               paged = !strcmp(stats->test, "paged_attention");
    const char *arguments = ragged  ? "[260,1,8] [260,1,8] [260,1,8] i64[2] causal=1"
                            : paged ? "[260,1,8] [1,1,260,8] [1,1,260,8] i64[1,1] i64[1] i64[2]"
                                    : "[260,8] [260,8] [260,8] causal=1";
    const int64_t ends[] = {0, TOKENS};
    const void *inputs[] = {q, k, v, ends, ends + 1, ends};
    if (TEST_ASSERT_OK(check_case_open(&call, stats->test, arguments, SB_F32))) {
        for (int i = 0; i < call.input_count; i++)
            memcpy(call.tensors[i].data, inputs[i], sb_tensor_bytes(&call.tensors[i]));
        TEST_ASSERT_OK(check_case_run(&call, call.tensors, NULL, NULL));
        memcpy(prefill, call.tensors[call.input_count].data, sizeof prefill);
    }
    check_case_close(&call);
}

static void test_known_values(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("known values, a row with every key hidden, and NaN in a hidden key and value");
    const float queries[] = {2, 2, 2}, keys[] = {0, NAN, 1}, values[] = {10, NAN, 20};
    const float mask[] = {0, -INFINITY, 0, -FLT_MAX, -FLT_MAX, -INFINITY, 2, -FLT_MAX, 0};
    const double expected[] = {(10 + 20 * exp(2)) / (1 + exp(2)), 0, 15};
    test_run(
        stream, stats,
        (test_config){"attention", "[3,1] [3,1] [3,1] [3,3]", {queries, keys, values, mask}, out});
    TEST_ASSERT_ARRAY_NEAR(out, expected, 3, 2e-7);
    TEST_ASSERT_ARRAY_EQ(out + 1, (float[]){0}, 1);
    TEST_CASE_PASS();
}

static void test_decoding(test_stats *stats) {
    TEST_CASE_BEGIN(
        "one query equals its row of a prefill at lengths 1 to 260, with NaN in unused slots");
    static float cache[2][COUNT];
    make_prefill(stats);
    for (int isa = 0; sb_isa_name((sb_isa)isa); isa++) {
        const sb_options options = {sizeof options, SB_LEVEL_BATCH, 2, isa, SB_CPU, SB_INHERIT};
        memset(cache, 0xff, sizeof cache);
        for (int64_t length = 1; length <= TOKENS && sb_isa_available((sb_isa)isa); length++) {
            const int64_t at = (length - 1) * WIDTH;
            memcpy(cache[0] + at, k + at, WIDTH * sizeof(float));
            memcpy(cache[1] + at, v + at, WIDTH * sizeof(float));
            const sb_tensor t[] = {
                TEST_TENSOR(q + at, SB_F32, 1, WIDTH), TEST_TENSOR(cache[0], SB_F32, TOKENS, WIDTH),
                TEST_TENSOR(cache[1], SB_F32, TOKENS, WIDTH), test_tensor(&length, SB_I64, 0, NULL),
                TEST_TENSOR(out, SB_F32, 1, WIDTH)};
            TEST_ASSERT_OK(sb_call("attention",
                                   (const sb_tensor *[]){t, t + 1, t + 2, t + 3, t + 4}, 5, NULL, 0,
                                   &options, NULL));
            TEST_ASSERT_ARRAY_EQ(out, prefill + at, WIDTH);
        }
    }
    TEST_CASE_PASS();
}

static void test_left_padding(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("left padding is invisible, and so is a NaN in a later value");
    enum { PADDING = 21, ROWS = 100, KEPT = (ROWS - PADDING) * WIDTH };
    static float padded[3][ROWS * WIDTH];
    bool mask[ROWS];
    const float *const unpadded[] = {q, k, v};
    memset(padded, 0xff, sizeof padded);
    for (int i = 0; i < 3; i++)
        memcpy(padded[i] + PADDING * WIDTH, unpadded[i], (KEPT - WIDTH) * sizeof(float));
    for (int i = 0; i < ROWS; i++)
        mask[i] = i >= PADDING;
    test_run(stream, stats,
             (test_config){"attention",
                           "[100,8] [100,8] [100,8] bool[100] causal=1",
                           {padded[0], padded[1], padded[2], mask},
                           out});
    TEST_ASSERT_ARRAY_EQ(out + PADDING * WIDTH, prefill, KEPT - WIDTH);
    TEST_CASE_PASS();
}

static void test_attention(sb_stream *stream, test_stats *stats) {
    test_known_values(stream, stats);
    test_decoding(stats);
    test_left_padding(stream, stats);

    TEST_CASE_BEGIN("memory is linear in the length, and one query uses every thread");
    const sb_options options = {sizeof options, SB_LEVEL_BATCH, 16, SB_INHERIT, SB_CPU, SB_INHERIT};
    const sb_tensor cache = TEST_TENSOR(NULL, SB_F32, 65536, 64),
                    one = TEST_TENSOR(NULL, SB_F32, 1, 64);
    for (int decodes = 0; decodes < 2; decodes++) {
        const sb_tensor *rows = decodes ? &one : &cache;
        sb_plan *plan;
        sb_plan_info info = {.size = sizeof info};
        TEST_ASSERT_OK(sb_plan_op(&plan, "attention",
                                  (const sb_tensor *[]){rows, &cache, &cache, rows}, 4, NULL, 0,
                                  &options));
        TEST_ASSERT_OK(sb_plan_describe(plan, &info));
        TEST_ASSERT(info.tasks >= 16 && info.workspace < (size_t)16 * 65536 * 150);
        sb_plan_release(plan);
    }
    TEST_CASE_PASS();

    test_sweep(stream, stats, "attention", "[1,70,64] [1,330,64] [1,330,64] causal=1");
    test_sweep(stream, stats, "attention", "[35,2,16] [1,130,16] [1,130,80] bf16[35,1,130]");
    test_sweep(stream, stats, "attention", "[3,1,200] [1,1100,200] [1,1100,64] bool[1100] ->f64");
    test_refused(stats, "attention", "[2,4] [3,4] [3,4] bool[3,2]",
                 "the mask, [3,2], does not broadcast to [2,3]");
    test_refused(stats, "attention", "[3,2,4] [2,3,4] [2,3,4]", "a multiple of those of k");
    test_refused(stats, "attention", "[2,4] [3,5] [3,4]", "q and k must have one width");
    test_refused(stats, "attention", "[2,4] [3,4] [3,4] window=2", "need causal=1");
    test_refused(stats, "attention", "[2,1,1,4] [2,1,2,4] [2,1,2,4] u8[2]",
                 "mask must be bool or a float");
    test_refused(stats, "attention", "[2,4] [3,4] [3,4] i64[2,3]", "a mask is bool or a float");
    test_refused_with(
        stats, (test_config){"attention", "[2,4] [3,4] [3,4] i64[]", {[3] = (int64_t[]){4}}, NULL},
        "key_lengths[] is 4, which is not from 0 to 3");
}
REGISTER_OP_TEST(attention, test_attention)

static void test_ragged_attention(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("a sequence's bits do not depend on those before it, and spare rows are zero");
    enum { BEFORE = 13, LENGTH = 80, ROWS = 100 };
    static float packed[3][ROWS * WIDTH];
    const float *const alone[] = {q, k, v};
    make_prefill(stats);
    memset(packed, 0xff, sizeof packed);
    for (int i = 0; i < 3; i++)
        memcpy(packed[i] + BEFORE * WIDTH, alone[i], LENGTH * WIDTH * sizeof(float));
    const int32_t starts[] = {0, BEFORE, BEFORE, BEFORE + LENGTH};
    test_run(stream, stats,
             (test_config){"ragged_attention",
                           "[100,1,8] [100,1,8] [100,1,8] i32[4] causal=1",
                           {packed[0], packed[1], packed[2], starts},
                           out});
    TEST_ASSERT_ARRAY_EQ(out + BEFORE * WIDTH, prefill, LENGTH * WIDTH);
    TEST_ASSERT_ARRAY_EQ(out + (ROWS - 1) * WIDTH, (float[WIDTH]){0}, WIDTH);
    TEST_CASE_PASS();
    test_refused_with(stats,
                      (test_config){"ragged_attention",
                                    "[5,1,2] [5,1,2] [5,1,2] i64[3]",
                                    {[3] = (int64_t[]){0, 3, 2}},
                                    NULL},
                      "query_starts[2] is 2, which is not from 3 to 5");
}
REGISTER_OP_TEST(ragged_attention, test_ragged_attention)

static void test_paged_attention(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("scattered blocks, with NaN in unused slots and -1 in unused entries");
    enum { BLOCK = 16, LENGTH = 70, NEW = 9, FIRST = (LENGTH - NEW) * WIDTH };
    static const char shapes[] = "[9,1,8] [7,1,16,8] [7,1,16,8] i32[1,6] i32[1] i32[2]";
    static float caches[2][7 * BLOCK * WIDTH];
    int32_t table[] = {5, 0, 6, 2, 3, -1}, length = LENGTH, starts[] = {0, NEW};
    make_prefill(stats);
    memset(caches, 0xff, sizeof caches);
    for (int i = 0; i < LENGTH * WIDTH; i++) {
        const int at = table[i / (BLOCK * WIDTH)] * BLOCK * WIDTH + i % (BLOCK * WIDTH);
        caches[0][at] = k[i], caches[1][at] = v[i];
    }
    const test_config config = {
        "paged_attention", shapes, {q + FIRST, caches[0], caches[1], table, &length, starts}, out};
    test_run(stream, stats, config);
    TEST_ASSERT_ARRAY_EQ(out, prefill + FIRST, NEW * WIDTH);
    TEST_CASE_PASS();

    length = 81;
    test_refused_with(stats, config, "block_table[0,5] is -1, but the cache has 7 blocks");
    length = 97;
    test_refused_with(stats, config, "key_lengths[0] is 97, which is not from 0 to 96");
    test_refused(stats, "paged_attention", "[3,1,2] [1,1,4,2] [1,1,4,2] i64[2,1] i64[2]",
                 "query_starts is needed");
}
REGISTER_OP_TEST(paged_attention, test_paged_attention)
