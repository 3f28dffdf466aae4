/* Reaches each of attention's GPU kernels under a tensor-core arithmetic: the GPU's own, if it has
 * one. Each call must name the expected kernel in its plan, and give the reference's bits. */
#include "ops/attention/tests/trials.h"

#ifdef SB_WITH_GPU
#include "gpu/steps.h"

enum { Q, K, V, FIRST_LIST };

typedef enum kernel { PREFILL, PREFILL_WITHOUT_TMA, DECODE, SPLIT, PLAIN } kernel;

typedef struct kernel_case {
    const char *name, *op, *arguments;
    kernel expected;
    int lists[3][8]; /* the values of the inputs after v. A list of zeros stays seeded */
    void (*plant)(check_case *);
    size_t skew; /* the bytes by which q is off its alignment */
} kernel_case;

static const sb_gpu_facts *gpu(void) {
    return sb_gpu_facts_of(&(sb_planner){.settings.device = test_device});
}

static void expect_kernel(const trial *with, const check_case *call, const sb_options *options,
                          kernel expected) {
    const char *const names[] = {[PREFILL] = gpu()->has_wgmma ? "prefill_wgmma" : "prefill_mma",
                                 [PREFILL_WITHOUT_TMA] = "prefill_mma",
                                 [DECODE] = "decode",
                                 [SPLIT] = "split_scores"};
    test_stats *stats = with->stats;
    char name[64] = "attend_plain";
    if (expected != PLAIN && (int)gpu()->arithmetic == options->arithmetic)
        snprintf(name, sizeof name, "%s_%s_%d", names[expected], sb_dtype_name(with->dtype),
                 with->width);
    sb_tensor tensors[SB_MAX_OPERANDS];
    for (int i = 0; i < call->operand_count; i++) {
        tensors[i] = call->tensors[i];
        tensors[i].device = test_device;
    }
    sb_plan *plan;
    sb_plan_info info = {.size = sizeof info};
    if (!TEST_ASSERT_OK(sb_plan_op(&plan, call->op, check_operands(tensors).list,
                                   call->operand_count, call->attrs, call->attr_count, options)))
        return;
    if (TEST_ASSERT_OK(sb_plan_describe(plan, &info)) && !strstr(info.kernel, name))
        test_fail(stats, __FILE__, __LINE__, "the plan has %s, and not %s", info.kernel, name);
    sb_plan_release(plan);
}

static void compare_with_reference(const trial *with, const check_case *call,
                                   const sb_options *options, size_t skew) {
    test_stats *stats = with->stats;
    sb_tensor tensors[SB_MAX_OPERANDS], *out = &tensors[call->input_count];
    memcpy(tensors, call->tensors, sizeof tensors);
    const size_t q_bytes = sb_tensor_bytes(&tensors[Q]), out_bytes = sb_tensor_bytes(out);
    char *moved = check_allocate(skew + q_bytes);
    tensors[Q].data = memcpy(moved + skew, tensors[Q].data, q_bytes);
    out->data = check_allocate(out_bytes);
    if (TEST_ASSERT_OK(check_case_define(call)) &&
        TEST_ASSERT_OK(check_case_run(call, tensors, options, with->stream)))
        TEST_ASSERT_ARRAY_EQ((const uint16_t *)out->data, call->tensors[call->input_count].data,
                             (int64_t)(out_bytes / sizeof(uint16_t)));
    free(moved);
    free(out->data);
}

static void run_case(const trial *with, const kernel_case *each) {
    test_stats *stats = with->stats;
    sb_options options = SB_OPTIONS_INIT;
    options.device = test_device;
    options.arithmetic = gpu()->arithmetic ? (int)gpu()->arithmetic : SB_ARITHMETIC_HOPPER;
    TEST_CASE_BEGIN("%s, in %s with heads of %d", each->name, sb_dtype_name(with->dtype),
                    with->width);
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, options.arithmetic));
    check_case call;
    open_call(with, &call, each->op, "%s", each->arguments);
    for (int input = FIRST_LIST; input < call.input_count; input++) {
        const int *values = each->lists[input - FIRST_LIST];
        for (int i = 0; (values[0] || values[1]) && i < sb_tensor_count(&call.tensors[input]); i++)
            set_element(call.tensors[input], i, values[i]);
    }
    if (each->plant)
        each->plant(&call);
    expect_kernel(with, &call, &options, each->expected);
    compare_with_reference(with, &call, &options, each->skew);
    check_case_close(&call);
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, SB_INHERIT));
    TEST_CASE_PASS();
}

/* ---- Every instance of every kernel ---- */

static const kernel_case instance_cases[] = {
    {"prefill", "attention", "[2,20,W] [1,70,W] [1,70,W] causal=1", .expected = PREFILL},
    {"decoding", "attention", "[2,1,W] [1,70,W] [1,70,W]", .expected = DECODE},
    {"split decoding", "paged_attention", "[1,2,W] [9,1,32,W] [9,1,32,W] i32[1,33] i32[1]", SPLIT,
     .lists = {{0}, {600}}},
    {"prefill from pages that TMA cannot load", "paged_attention",
     "[9,2,W] [9,1,7,W] [9,1,7,W] i32[1,12] i32[1] i32[2]", PREFILL_WITHOUT_TMA,
     .lists = {{0}, {75}, {0, 9}}}};

static void test_instances(sb_stream *stream, test_stats *stats) {
    for (int width = 64; width <= 256; width *= 2) {
        for (int i = 0; i < SB_COUNT(instance_cases); i++) {
            run_case(&(trial){stream, stats, SB_BF16, SB_F32, width, NULL}, &instance_cases[i]);
            run_case(&(trial){stream, stats, SB_F16, SB_F16, width, NULL}, &instance_cases[i]);
        }
    }
}
REGISTER_TEST(gpu_attention_instances, test_instances)

/* ---- The corners of the layouts, the masks and the contract ---- */

/* Gives each key a column of its own, in which the result shows its weight. Under a large scale,
 * whether a weight underflows then tells where the blocks of keys start. */
static void show_each_weight(sb_tensor v) {
    fill_view(v, 0);
    for (int64_t key = 0; key < v.shape[1]; key++)
        set_element(tokens_of(v, key, 1), key % v.shape[2], 1);
}

/* Three documents, which each attend to their own tokens, and padding that holds NaN. */
static void plant_documents(check_case *call) {
    static const int starts[] = {3, 21, 85, 90};
    const sb_tensor mask = call->tensors[FIRST_LIST];
    show_each_weight(call->tensors[V]);
    fill_view(mask, 0);
    for (int i = 0; i + 1 < SB_COUNT(starts); i++) {
        const int count = starts[i + 1] - starts[i];
        fill_view(part_of(tokens_of(mask, starts[i], count), 1, starts[i], count), 1);
    }
    for (int input = Q; input <= V; input++)
        fill_view(tokens_of(call->tensors[input], 0, starts[0]), NAN);
}

/* Each head has its own padding, but for the last, which keeps its seeded holes. */
static void plant_padding_by_head(check_case *call) {
    const sb_tensor mask = call->tensors[FIRST_LIST];
    show_each_weight(call->tensors[V]);
    for (int head = 0; head + 1 < mask.shape[0]; head++) {
        fill_view(part_of(mask, 0, head, 1), 1);
        fill_view(part_of(part_of(mask, 0, head, 1), 2, 0, 30 * (int64_t)head), 0);
    }
}

/* Two tokens that only the later queries see. */
static void plant_late_faults(check_case *call) {
    const int64_t keys = call->tensors[K].shape[1];
    set_element(tokens_of(call->tensors[V], keys - 5, 1), 3, INFINITY);
    set_element(tokens_of(call->tensors[K], keys - 2, 1), 1, NAN);
}

/* The first query's scores are all -inf, and the second's all +inf. */
static void plant_infinite_scores(check_case *call) {
    fill_view(part_of(call->tensors[K], 2, 0, 1), 1);
    set_element(part_of(call->tensors[Q], 0, 0, 1), 0, -INFINITY);
    set_element(part_of(call->tensors[Q], 0, 1, 1), 0, INFINITY);
}

static const kernel_case corner_cases[] = {
    {"a mixed batch, with an empty sequence and a token in none", "paged_attention",
     "[40,8,W] [9,2,32,W] [9,2,32,W] i32[4,5] i32[4] i32[5]", PREFILL,
     .lists = {{0}, {130, 100, 7, 64}, {0, 1, 38, 38, 39}}},
    {"a mixed batch whose single queries are split", "paged_attention",
     "[5,3,W] [9,1,128,W] [9,1,128,W] u8[2,9] i16[2] i64[3] window=700", SPLIT,
     .lists = {{0}, {1100, 140}, {0, 1, 5}}},
    {"a table so wide that the heads are taken in sections", "paged_attention",
     "[140,5,W] [9,5,32,W] [9,5,32,W] i32[1,640] i32[1] i32[2]", PREFILL,
     .lists = {{0}, {20}, {0, 140}}},
    {"pages of eight keys", "paged_attention",
     "[9,1,W] [9,1,8,W] [9,1,8,W] i64[1,12] i32[1] i32[2]", PREFILL, .lists = {{0}, {75}, {0, 9}}},
    {"a group of more than eight heads, and a sequence without keys", "paged_attention",
     "[2,11,W] [9,1,5,W] [9,1,5,W] i32[2,20] i32[2]", DECODE, .lists = {{0}, {0, 99}}},
    {"split decoding without keys", "paged_attention",
     "[2,1,W] [2,1,512,W] [2,1,512,W] i32[2,2] i32[2]", SPLIT, .lists = {{0}, {0, 3}}},
    {"ragged keys", "ragged_attention", "[30,3,W] [150,1,W] [150,1,W] i32[4] i64[4] causal=1",
     PREFILL, .lists = {{0, 20, 21, 30}, {0, 10, 80, 150}}},
    {"two batch axes that do not join, with lengths", "attention",
     "[2,2,1,9,W] [2,1,1,70,W] [2,1,1,70,W] i32[2,2] i32[2] causal=1", PREFILL,
     .lists = {{70, 3, 0, 65}, {9, 4}}},
    {"heads that are narrower than the kernel's", "attention",
     "[1,9,24] [1,70,24] [1,70,40] causal=1 offset=-3", .expected = PREFILL},
    {"packed documents", "attention", "[1,95,W] [1,95,W] [1,95,W] bool[95,95] causal=1 scale=9",
     PREFILL, .plant = plant_documents},
    {"prefill with a mask for each head", "attention",
     "[4,3,W] [1,99,W] [1,99,W] bool[4,1,99] scale=9", PREFILL, .plant = plant_padding_by_head},
    {"decoding with a mask for each head", "attention",
     "[4,1,W] [1,99,W] [1,99,W] bool[4,1,99] scale=9", DECODE, .plant = plant_padding_by_head},
    {"hidden keys and values that are not finite", "attention",
     "[1,9,W] [1,70,W] [1,70,W] causal=1", PREFILL, .plant = plant_late_faults},
    {"prefill with infinite scores", "attention", "[3,2,W] [1,70,W] [1,70,W]", PREFILL,
     .plant = plant_infinite_scores},
    {"decoding with infinite scores", "attention", "[3,1,W] [1,70,W] [1,70,W]", DECODE,
     .plant = plant_infinite_scores},
    {"an address that only the plain kernel takes", "attention", "[2,3,W] [1,70,W] [1,70,W]",
     PREFILL, .skew = 2},
    {"heads that are no whole pieces", "attention", "[2,3,20] [1,70,20] [1,70,20]",
     .expected = PLAIN}};

static void test_corners(sb_stream *stream, test_stats *stats) {
    for (int i = 0; i < SB_COUNT(corner_cases); i++) {
        run_case(&(trial){stream, stats, SB_BF16, SB_BF16, 64, NULL}, &corner_cases[i]);
        run_case(&(trial){stream, stats, SB_F16, SB_F32, 64, NULL}, &corner_cases[i]);
    }
}
REGISTER_TEST(gpu_attention_corners, test_corners)

#endif
