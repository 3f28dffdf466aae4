/* Attention's gradients on a GPU, against the reference: each tensor-core kernel, each way that a
 * call reaches one, and the plain kernels at lengths that pass a block's threads. The operator's
 * own tests hold the hard values. */
#include "gpu/plan_notes.h"
#include "gpu/steps.h"
#include "ops/attention/tests/trials.h"

enum { GRAD, Q, K, V, MASK };

static const char op[] = "attention_backward";

static const sb_gpu_facts *tested_gpu(void) {
    return sb_gpu_facts_of(&(sb_planner){.settings.device = test_device});
}

/* Three documents share a row, after some padding. Each query sees its own up to itself, so the
 * first keys of one tile's queries disagree on the steps. */
static void pack_documents(check_case *call) {
    static const int64_t starts[] = {5, 40, 107};
    const sb_tensor mask = call->tensors[MASK];
    fill_view(mask, 0);
    for (int64_t query = starts[0]; query < mask.shape[0]; query++) {
        const int64_t first = starts[(query >= starts[1]) + (query >= starts[2])];
        fill_view(part_of(tokens_of(mask, query, 1), 1, first, query + 1 - first), 1);
    }
}

/* The first sequence is padded on the left by more than a tile, and the second on the right. */
static void pad_both_sides(check_case *call) {
    const sb_tensor mask = call->tensors[MASK], grad = call->tensors[GRAD];
    const int64_t padding = 75, kept = mask.shape[3] - padding;
    fill_view(mask, 0);
    fill_view(part_of(part_of(mask, 0, 0, 1), 3, 0, padding), -INFINITY);
    fill_view(part_of(part_of(mask, 0, 1, 1), 3, kept, padding), -INFINITY);
    fill_view(tokens_of(part_of(grad, 0, 1, 1), kept, padding), 0);
}

/* The plain kernels then do what one query touches, and the tensor cores do the rest. */
static void hide_one_key(check_case *call) {
    fill_view(call->tensors[MASK], 1);
    set_element(tokens_of(call->tensors[MASK], 9, 1), 4, 0);
}

/* `grad` is one number, k one head, and all else is laid out as [batch, tokens, heads, width]. */
static void change_layouts(check_case *call) {
    for (int i = Q; i < call->operand_count; i++) {
        sb_tensor *tensor = &call->tensors[i];
        tensor->strides[1] = tensor->shape[3];
        tensor->strides[2] = tensor->shape[1] * tensor->shape[3];
    }
    memset(call->tensors[GRAD].strides, 0, sizeof call->tensors[GRAD].strides);
    call->tensors[K].strides[1] = 0;
}

/* No operand's rows are adjacent elements. */
static void transpose_all(check_case *call) {
    for (int i = 0; i < call->operand_count; i++) {
        call->tensors[i].strides[2] = 1;
        call->tensors[i].strides[3] = call->tensors[i].shape[2];
    }
}

typedef struct gradient_case {
    const char *arguments; /* W is the width */
    void (*prepare)(check_case *);
} gradient_case;

static void run_case(const trial *with, sb_arithmetic arithmetic, const char *note) {
    const gradient_case *test = with->context;
    test_stats *stats = with->stats;
    sb_options options = SB_OPTIONS_INIT;
    options.device = test_device;
    TEST_CASE_BEGIN("%s, %s of %d: %s", sb_arithmetic_name(arithmetic), sb_dtype_name(with->dtype),
                    with->width, test->arguments);
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, (int)arithmetic));
    check_case call;
    open_call(with, &call, op, "%s", test->arguments);
    if (test->prepare)
        test->prepare(&call);
    expect_in_plan_note(stats, &call, &options, note);
    TEST_ASSERT_OK(check_case_define(&call));
    TEST_ASSERT_OK(check_case_compare(&call, &options, NULL));
    check_case_close(&call);
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, SB_INHERIT));
    TEST_CASE_PASS();
}

/* On tensor cores, if the GPU has any. */
static void run_natively(const trial *with) {
    const sb_gpu_facts *gpu = tested_gpu();
    char note[32];
    snprintf(note, sizeof note, " %s_dkv_%s_%d ", gpu->has_wgmma ? "wgmma" : "mma",
             sb_dtype_name(with->dtype), with->width);
    if (gpu->arithmetic == SB_ARITHMETIC_IEEE)
        run_case(with, SB_ARITHMETIC_AMPERE, "chains_of_keys");
    else
        run_case(with, gpu->arithmetic, note);
}

/* Planning a kernel also runs its self-test, which has the longer chains. */
static void test_kernels(sb_stream *stream, test_stats *stats) {
    const gradient_case test = {"[1,2,21,W] [1,2,21,W] [1,1,35,W] [1,1,35,W] causal=1", NULL};
    for (int width = 64; width <= 256; width *= 2) {
        run_natively(&(trial){stream, stats, SB_BF16, SB_F32, width, &test});
        run_natively(&(trial){stream, stats, SB_F16, SB_F16, width, &test});
    }
}

static void test_calls(sb_stream *stream, test_stats *stats) {
    static const gradient_case cases[] = {
        {"[1,1,270,W] [1,1,270,W] [1,1,290,W] [1,1,290,W] causal=1 window=150", NULL},
        {"[1,1,140,W] [1,1,140,W] [1,1,140,W] [1,1,140,W] bool[140,140]", pack_documents},
        {"[2,1,99,W] [2,1,99,W] [2,1,99,W] [2,1,99,W] [2,1,1,99] causal=1", pad_both_sides},
        {"[1,1,40,W] [1,1,40,W] [1,1,40,W] [1,1,40,W] bool[40,40] causal=1", hide_one_key},
        {"[2,4,9,W] [2,4,9,W] [2,2,20,W] [2,2,20,W] scale=-0.2", change_layouts},
        {"[1,1,9,40] [1,1,9,8] [1,1,20,8] [1,1,20,40]", NULL},
        {"[1,2,9,W] [1,2,9,W] [1,2,20,W] [1,2,20,W]", transpose_all}};
    for (int i = 0; i < SB_COUNT(cases); i++)
        run_natively(&(trial){stream, stats, SB_BF16, i % 2 ? SB_BF16 : SB_F32, 64, &cases[i]});
    const gradient_case padded = {"[1,2,9,72] [1,2,9,136] [1,1,20,136] [1,1,20,72]", NULL};
    run_natively(&(trial){stream, stats, SB_BF16, SB_BF16, 256, &padded});

    const gradient_case long_rows = {"[1,2,270,3] [1,2,270,W] [1,1,530,W] [1,1,530,3] causal=1",
                                     NULL},
                        wide_rows = {"[1,9,2,W] [1,9,2,W] [1,1,3,W] [1,1,3,W]", NULL};
    run_case(&(trial){stream, stats, SB_F32, SB_F32, 2, &long_rows}, SB_ARITHMETIC_IEEE,
             "gradients_of_keys");
    run_case(&(trial){stream, stats, SB_F64, SB_F64, 300, &wide_rows}, SB_ARITHMETIC_IEEE,
             "gradients_of_keys");
    run_case(&(trial){stream, stats, SB_F16, SB_F64, 64, &wide_rows}, SB_ARITHMETIC_HOPPER,
             "chains_of_keys");
}

REGISTER_TEST(gpu_gradient_kernels, test_kernels)
REGISTER_TEST(gpu_gradient_calls, test_calls)
