#include "framework/op_test.h"

#include <stdlib.h>
#include <string.h>

static sb_plan_info describe(const char *spec, const sb_tensor *a, const sb_tensor *b,
                             int threads) {
    sb_options options = SB_OPTIONS_INIT;
    options.threads = threads;
    const sb_attr attr = sb_attr_text("spec", spec);
    sb_tensor out;
    sb_plan *plan = NULL;
    sb_plan_info info = {.size = sizeof info};
    if (sb_infer("einsum", (const sb_tensor *[]){a, b}, 2, &attr, 1, &out) == SB_OK)
        sb_plan_einsum(&plan, spec, a, b, &out, &options);
    sb_plan_describe(plan, &info);
    sb_plan_release(plan);
    return info;
}

static void test_two_phases(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("one plan runs on any addresses and scalars, and describes itself");
    float x[2][6] = {{1, 2, 3, 4, 5, 6}, {0, 1, 0, 1, 0, 1}}, y[4];
    const sb_tensor a = TEST_TENSOR(NULL, SB_F32, 2, 3), out = TEST_TENSOR(NULL, SB_F32, 2, 2);
    const sb_options options = {sizeof options, 2, 3, SB_ISA_SCALAR, SB_INHERIT, SB_INHERIT};
    sb_plan *plan;
    if (!TEST_ASSERT_OK(sb_plan_einsum(&plan, "mk,nk->mn", &a, &a, &out, &options)))
        return;
    void *workspace = malloc(sb_plan_workspace(plan));
    TEST_ASSERT_OK(sb_run(plan, (void *[]){x[0], x[0], y}, workspace, NULL));
    TEST_ASSERT_ARRAY_EQ(y, ((float[]){14, 32, 32, 77}), 4);
    TEST_ASSERT_OK(
        sb_run_scaled(plan, (void *[]){x[0], x[1], y}, (double[]){0.5}, 1, workspace, stream));
    TEST_ASSERT_OK(sb_stream_wait(stream));
    TEST_ASSERT_ARRAY_EQ(y, ((float[]){1, 2, 2.5F, 5}), 4);
    sb_plan_info info = {.size = sizeof info};
    TEST_ASSERT_OK(sb_plan_describe(plan, &info));
    TEST_ASSERT(info.level == 2 && info.threads == 3 && info.isa == SB_ISA_SCALAR);
    TEST_ASSERT(info.flops == 24 && info.bytes == 64 && !strcmp(info.op, "einsum"));
    TEST_ASSERT(strstr(info.kernel, "in f32"));
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a run checks its addresses again");
    TEST_ASSERT_FAILS(sb_run(plan, (void *[]){x[0], x[1], y}, NULL, NULL), SB_ERROR_INVALID,
                      "needs a workspace");
    TEST_ASSERT_FAILS(sb_run(plan, (void *[]){x[0], NULL, y}, workspace, NULL), SB_ERROR_INVALID,
                      "input 1: its address is NULL");
    TEST_ASSERT_FAILS(sb_run(plan, (void *[]){(char *)x + 1, x[1], y}, workspace, NULL),
                      SB_ERROR_INVALID, "not aligned for f32");
    TEST_ASSERT_FAILS(sb_run(plan, (void *[]){x[0], x[1], &x[1][2]}, workspace, NULL),
                      SB_ERROR_INVALID, "input 1: it overlaps output 0");
    free(workspace);
    sb_plan_release(plan);
    TEST_CASE_PASS();
}

static void test_overlap(test_stats *stats) {
    TEST_CASE_BEGIN("in place is right; any other overlap is refused, and nothing is written");
    float x[6] = {1, 2, 3, 4, 5, 6};
    const sb_tensor square = TEST_TENSOR(x, SB_F32, 2, 2),
                    shifted = TEST_TENSOR(x + 1, SB_F32, 2, 2);
    const sb_tensor row = TEST_TENSOR(x, SB_F32, 2), halves = TEST_TENSOR(x, SB_F16, 2, 2);
    TEST_ASSERT_FAILS(sb_unary("neg", &square, &shifted, NULL), SB_ERROR_INVALID, "overlaps");
    TEST_ASSERT_FAILS(sb_permute(&square, NULL, &square, NULL), SB_ERROR_INVALID, "overlaps");
    TEST_ASSERT_FAILS(sb_add(&square, &row, &square, NULL), SB_ERROR_INVALID,
                      "input 1: it overlaps");
    TEST_ASSERT_FAILS(sb_unary("cast", &halves, &square, NULL), SB_ERROR_INVALID, "overlaps");
    TEST_ASSERT_OK(sb_call("ternary", (const sb_tensor *[]){&square, &square, &square, &square}, 4,
                           NULL, 0, NULL, NULL));
    TEST_ASSERT_ARRAY_EQ(x, ((float[]){3, 6, 9, 12, 5, 6}), 6);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("two columns of one matrix do not overlap");
    sb_tensor first = TEST_TENSOR(x, SB_F32, 3), second = TEST_TENSOR(x + 1, SB_F32, 3);
    first.strides[0] = second.strides[0] = 2;
    TEST_ASSERT_OK(sb_unary("neg", &first, &second, NULL));
    TEST_ASSERT_ARRAY_EQ(x, ((float[]){3, -3, 9, -9, 5, -5}), 6);
    TEST_CASE_PASS();
}

static void test_bad_tensors(test_stats *stats) {
    TEST_CASE_BEGIN("a bad tensor is named");
    float x[4] = {0}, y[4];
    const sb_tensor good = TEST_TENSOR(x, SB_F32, 2, 2), out = TEST_TENSOR(y, SB_F32, 2, 2);
    sb_tensor bad[] = {good, good, good, good, good, out, TEST_TENSOR(y, SB_F32, 4)};
    bad[0].rank = 17;
    bad[1].shape[0] = -1;
    bad[2].shape[0] = bad[2].shape[1] = (int64_t)1 << 40;
    bad[3].strides[1] = INT64_MIN;
    bad[4].dtype = (sb_dtype)99;
    bad[5].strides[0] = 1;
    const char *const messages[] = {"input 0: rank 17",
                                    "negative length",
                                    "more than 2^56",
                                    "axis 1 reaches past",
                                    "dtype 99 is unknown",
                                    "output 0: its strides let elements overlap",
                                    "its shape is [4], but the inputs give [2,2]"};
    for (int i = 0; i < SB_COUNT(bad); i++)
        TEST_ASSERT_FAILS(sb_unary("abs", i < 5 ? &bad[i] : &good, i < 5 ? &out : &bad[i], NULL),
                          SB_ERROR_INVALID, messages[i]);
    TEST_ASSERT_FAILS(sb_unary("abs", NULL, &out, NULL), SB_ERROR_INVALID, "the tensor is NULL");
    TEST_ASSERT_FAILS(sb_unary("absolute", &good, &out, NULL), SB_ERROR_INVALID,
                      "no operator 'absolute'");
    TEST_CASE_PASS();
}

static void test_division_of_work(test_stats *stats) {
    static const struct {
        const char *spec;
        int64_t a[2], b[2];
    } shapes[] = {
        {"mk,nk->mn", {1, 4096}, {4096, 4096}},
        {"mk,nk->mn", {100000, 256}, {2, 256}},
        {"mk,nk->mn", {2, 1 << 24}, {2, 1 << 24}},
        {"mk,nk->mn", {1, 1 << 24}, {1, 1 << 24}},
        {"mk,kn->mn", {64, 1 << 20}, {1 << 20, 64}},
        {"mk,kn->mn", {1 << 20, 1 << 20}, {1 << 20, 1 << 20}},
        {"km,kn->mn", {1 << 30, 9000}, {1 << 30, 9000}},
        {"km,nk->mn", {3000, 3000}, {3000, 3000}},
        {"mk,kn->mn", {3, 1 << 24}, {1 << 24, 1 << 24}},
        {"mk,mk->m", {1 << 24, 5}, {1 << 24, 5}},
    };
    for (int i = 0; i < SB_COUNT(shapes); i++) {
        TEST_CASE_BEGIN("shape %d has work for every thread, in a bounded workspace", i);
        for (int threads = 1; threads <= 64; threads *= 4) {
            for (int dtype = SB_F32; dtype <= SB_BF16; dtype++) {
                const sb_tensor a = test_tensor(NULL, (sb_dtype)dtype, 2, shapes[i].a);
                const sb_tensor b = test_tensor(NULL, (sb_dtype)dtype, 2, shapes[i].b);
                const sb_plan_info info = describe(shapes[i].spec, &a, &b, threads);
                TEST_ASSERT(info.tasks >= threads);
                TEST_ASSERT(info.workspace <= (size_t)threads * (8 << 20));
            }
        }
        TEST_CASE_PASS();
    }
    TEST_CASE_BEGIN("so has an outer product that is also transposed");
    const sb_tensor a = TEST_TENSOR(NULL, SB_F32, 600, 3), b = TEST_TENSOR(NULL, SB_F32, 64, 4096);
    const sb_plan_info info = describe("da,bc->acdb", &a, &b, 2);
    TEST_ASSERT(info.tasks >= 2 && info.workspace <= (size_t)2 * (8 << 20));
    TEST_CASE_PASS();
}

static void test_bytes_moved(test_stats *stats) {
    const sb_tensor list = TEST_TENSOR(NULL, SB_I32, 2), table = TEST_TENSOR(NULL, SB_F32, 1000, 4),
                    rows = TEST_TENSOR(NULL, SB_F32, 2, 4),
                    tokens = TEST_TENSOR(NULL, SB_F32, 2, 1, 4),
                    cache = TEST_TENSOR(NULL, SB_F32, 1000, 1, 5, 4),
                    blocks = TEST_TENSOR(NULL, SB_I32, 2, 3);
    const struct {
        const char *op;
        int count, words;
        const sb_tensor *operands[7];
    } calls[] = {
        {"embedding", 3, 2 + 8 + 8, {&list, &table, &rows}},
        {"paged_append",
         7,
         2 * 8 + 2 + 2 * 8,
         {&tokens, &tokens, &cache, &cache, &list, &cache, &cache}},
        {"paged_attention",
         6,
         8 + 2 * 6 * 20 + 6 + 2 + 8,
         {&tokens, &cache, &cache, &blocks, &list, &tokens}},
    };
    for (int i = 0; i < SB_COUNT(calls); i++) {
        const sb_op_info *built;
        if (sb_op_find(calls[i].op, &built) == SB_ERROR_NOT_BUILT)
            continue;
        TEST_CASE_BEGIN("%s counts only the bytes that it uses", calls[i].op);
        sb_plan *plan;
        sb_plan_info info = {.size = sizeof info};
        if (!TEST_ASSERT_OK(
                sb_plan_op(&plan, calls[i].op, calls[i].operands, calls[i].count, NULL, 0, NULL)))
            continue;
        TEST_ASSERT_OK(sb_plan_describe(plan, &info));
        TEST_ASSERT(info.bytes == 4 * calls[i].words);
        sb_plan_release(plan);
        TEST_CASE_PASS();
    }
}

static void test_slicing(test_stats *stats) {
    TEST_CASE_BEGIN("the library says which input axes run along an axis of the output");
    const sb_tensor x = TEST_TENSOR(NULL, SB_F32, 4, 4), bias = TEST_TENSOR(NULL, SB_F32, 4),
                    sums = TEST_TENSOR(NULL, SB_F32, 1, 4);
    const sb_tensor *linear[] = {&x, &x, &bias, &x}, *sum[] = {&x, &sums};
    const sb_attr attrs[] = {sb_attr_int("axis", 0), sb_attr_int("keepdims", 1)};
    uint32_t axes[3];
    TEST_ASSERT_OK(sb_infer_slicing("linear", linear, 4, NULL, 0, 0, axes));
    TEST_ASSERT_ARRAY_EQ(axes, ((uint32_t[]){1, 0, 0}), 3);
    TEST_ASSERT_OK(sb_infer_slicing("linear", linear, 4, NULL, 0, 1, axes));
    TEST_ASSERT_ARRAY_EQ(axes, ((uint32_t[]){0, 1, 1}), 3);
    TEST_ASSERT(sb_infer_slicing("sum", sum, 2, attrs, 2, 1, axes) == SB_OK && axes[0] == 2);
    TEST_ASSERT_FAILS(sb_infer_slicing("sum", sum, 2, attrs, 2, 0, axes), SB_ERROR_UNSUPPORTED,
                      "cannot be sliced");
    TEST_ASSERT_FAILS(sb_infer_slicing("sum", sum, 2, attrs, 2, 2, axes), SB_ERROR_INVALID,
                      "no axis 2");
    TEST_CASE_PASS();
}

static void test_plans(sb_stream *stream, test_stats *stats) {
    test_two_phases(stream, stats);
    test_overlap(stats);
    test_bad_tensors(stats);
    test_division_of_work(stats);
    test_bytes_moved(stats);
    test_slicing(stats);
}
REGISTER_TEST(plans, test_plans)
