/* Attention's gradients under `hopper` and `ampere`. */
#include "ops/attention/tests/hard_inputs.h"

enum { GRAD, Q, K, V, MASK };
enum { TOKENS = 75 };

static const char op[] = "attention_backward";

/* Of q, k or v. */
static sb_tensor gradient_of(const check_case *call, int input) {
    return call->tensors[call->input_count + input - Q];
}

static void open_hard_call(const trial *with, check_case *call, const char *arguments) {
    open_call(with, call, op, HARD_Q " " HARD_Q " " HARD_KV " " HARD_KV " %s", arguments);
}

static void compare_hard_input(const trial *with) {
    const hard_input *input = with->context;
    check_case call;
    open_hard_call(with, &call, input->arguments);
    plant_in_call(input, &call, Q);
    compare_call(with, &call);
    check_case_close(&call);
}

/* The heads' chains start at different queries, and an idle query's NaN must reach no key. */
static void compare_hard_grad(const trial *with) {
    check_case call;
    open_hard_call(with, &call, "causal=1 offset=20");
    const sb_tensor grad = call.tensors[GRAD];
    fill_view(tokens_of(part_of(grad, 1, 0, 1), 0, 3), 0);
    fill_view(tokens_of(part_of(grad, 1, 1, 1), 0, 21), -0.0);
    fill_view(tokens_of(grad, 40, 2), 0);
    fill_view(tokens_of(call.tensors[Q], 41, 1), NAN);
    set_in_token(grad, 5, 2, INFINITY);
    scale_view(tokens_of(grad, 50, 10), with->dtype == SB_F16 ? -24 : -133, 0);
    compare_call(with, &call);
    check_case_close(&call);
}

static void open_sequence(const trial *with, check_case *call, int heads, int kv_heads, int tokens,
                          const char *arguments) {
    open_call(with, call, op, "[1,%d,%d,W] [1,%d,%d,W] [1,%d,%d,W] [1,%d,%d,W] %s", heads, tokens,
              heads, tokens, kv_heads, tokens, kv_heads, tokens, arguments);
}

/* The padding holds NaN in q, k and v. Its queries are idle, since their rows of grad are zeros. */
static void test_padding(const trial *with) {
    enum { LEFT = 21, PADDED = LEFT + TOKENS + 40 };
    test_stats *stats = with->stats;
    const char *rule = with->context;
    char masked[64];
    snprintf(masked, sizeof masked, "bool[%d] %s", PADDED, rule);
    check_case plain, padded;
    open_sequence(with, &plain, 2, 1, TOKENS, rule);
    open_sequence(with, &padded, 2, 1, PADDED, masked);
    for (int input = GRAD; input <= V; input++) {
        fill_view(padded.tensors[input], input == GRAD ? 0 : NAN);
        copy_view(tokens_of(padded.tensors[input], LEFT, TOKENS), plain.tensors[input]);
    }
    fill_view(padded.tensors[MASK], 0);
    fill_view(part_of(padded.tensors[MASK], 0, LEFT, TOKENS), 1);
    run_call(with, &plain);
    run_call(with, &padded);
    for (int input = Q; input <= V; input++) {
        const sb_tensor gradient = gradient_of(&padded, input);
        TEST_ASSERT(same_numbers(tokens_of(gradient, LEFT, TOKENS), gradient_of(&plain, input)));
        TEST_ASSERT(all_zeros(tokens_of(gradient, 0, LEFT)));
        TEST_ASSERT(all_zeros(tokens_of(gradient, LEFT + TOKENS, PADDED - LEFT - TOKENS)));
    }
    check_case_close(&plain);
    check_case_close(&padded);
}

enum { GROUP = 5 };

/* Leaves the tree over five heads in the first of them. */
static void sum_heads(sb_tensor gradient) {
    for (int64_t i = 0; i < sb_tensor_count(&gradient) / GROUP; i++) {
        float x[GROUP];
        for (int head = 0; head < GROUP; head++)
            x[head] = (float)element_of(part_of(gradient, 1, head, 1), i);
        set_element(gradient, i, (((x[0] + x[1]) + (x[2] + x[3])) + x[4]) + 0.0F);
    }
}

static void test_repeated_heads(const trial *with) {
    test_stats *stats = with->stats;
    check_case grouped, repeated;
    open_sequence(with, &grouped, GROUP, 1, TOKENS, "causal=1");
    open_sequence(with, &repeated, GROUP, GROUP, TOKENS, "causal=1");
    for (int input = GRAD; input <= V; input++)
        for (int head = 0; head < GROUP; head++)
            copy_view(part_of(repeated.tensors[input], 1, head, 1),
                      part_of(grouped.tensors[input], 1, input < K ? head : 0, 1));
    run_call(with, &grouped);
    run_call(with, &repeated);
    TEST_ASSERT(same_numbers(gradient_of(&grouped, Q), gradient_of(&repeated, Q)));
    for (int input = K; input <= V; input++) {
        const sb_tensor each = gradient_of(&repeated, input);
        sum_heads(each);
        TEST_ASSERT(same_numbers(gradient_of(&grouped, input), part_of(each, 1, 0, 1)));
    }
    check_case_close(&grouped);
    check_case_close(&repeated);
}

static void test_tensor_cores(sb_stream *stream, test_stats *stats) {
    static const char *const seeded[] = {
        "[2,3,9,W] [2,3,9,W] [2,1,66,W] [2,1,66,W] [2,3,1,66] causal=1",
        "[1,1,140,W] [1,1,140,W] [1,1,5,W] [1,1,5,W]",
        "[1,2,3,150] [1,2,3,300] [1,2,9,300] [1,2,9,150]",
        "[1,2,3,0] [1,2,3,W] [1,1,5,W] [1,1,5,0]",
        "[1,0,3,W] [1,0,3,W] [1,2,5,W] [1,2,5,W]",
        NULL};
    for (int i = 0; i < SB_COUNT(hard_inputs); i++)
        run_trials(stream, stats, hard_inputs[i].name, compare_hard_input, &hard_inputs[i]);
    run_trials(stream, stats, "idle queries, and extremes in grad", compare_hard_grad, NULL);
    sweep_seeded_calls(stream, stats, seeded);
    run_trials(stream, stats, "padding is invisible", test_padding, "");
    run_trials(stream, stats, "padding is invisible if causal", test_padding, "causal=1");
    run_trials(stream, stats, "padding is invisible to a window", test_padding,
               "causal=1 window=30");
    run_trials(stream, stats, "grouped heads equal repeated ones", test_repeated_heads, NULL);
    run_trials(stream, stats, "memory is linear in the length", test_linear_memory, NULL);
}
REGISTER_OP_TEST(attention_backward, test_tensor_cores)
