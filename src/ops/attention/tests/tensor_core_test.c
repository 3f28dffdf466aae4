/* Attention under `hopper` and `ampere`. */
#include "ops/attention/tests/hard_inputs.h"

enum { Q, K, V };
enum { HEADS = 4, KV_HEADS = 2, TOKENS = 150 };

static sb_tensor result_of(const check_case *call) { return call->tensors[call->input_count]; }

/* The tokens of a ragged or paged call's [tokens, heads, width], as [heads, tokens, width]. */
static sb_tensor packed_tokens(sb_tensor tensor, int64_t first, int64_t count) {
    const sb_tensor part = part_of(tensor, 0, first, count);
    for (int axis = 0; axis < 2; axis++) {
        tensor.shape[axis] = part.shape[1 - axis];
        tensor.strides[axis] = part.strides[1 - axis];
    }
    tensor.data = part.data;
    return tensor;
}

static void set_integers(sb_tensor tensor, const int32_t *values) {
    memcpy(tensor.data, values, sb_tensor_bytes(&tensor));
}

static void fill_inputs_with_nan(const check_case *call) {
    for (int i = Q; i <= V; i++)
        memset(call->tensors[i].data, 0xff, sb_tensor_bytes(&call->tensors[i]));
}

static void compare_hard_input(const trial *with) {
    const hard_input *input = with->context;
    check_case call;
    open_call(with, &call, "attention", HARD_Q " " HARD_KV " " HARD_KV " %s", input->arguments);
    plant_in_call(input, &call, Q);
    compare_call(with, &call);
    check_case_close(&call);
}

/* Some models pad with a bias that is nearly the lowest f32, which overflows in base 2. */
static void test_huge_bias(const trial *with) {
    test_stats *stats = with->stats;
    check_case call;
    open_call(with, &call, "attention", "[1,1,W] [1,1,W] [1,1,W] f32[1,1]");
    fill_view(call.tensors[V + 1], -2.3819763e38);
    run_call(with, &call);
    TEST_ASSERT(same_numbers(result_of(&call), call.tensors[V]));
    check_case_close(&call);
}

/* One causal sequence, whose rows every other way of asking must reproduce. */
typedef struct prefill {
    const trial *with;
    int window;
    check_case call;
} prefill;

/* Runs a test against a prefill without a window, and against one with. */
static void compare_with_prefills(const trial *with) {
    void (*const *test)(const prefill *) = with->context;
    for (int window = 0; window <= 37; window += 37) {
        prefill whole = {with, window, {0}};
        open_call(with, &whole.call, "attention",
                  "[%d,%d,W] [%d,%d,W] [%d,%d,W] causal=1 window=%d", HEADS, TOKENS, KV_HEADS,
                  TOKENS, KV_HEADS, TOKENS, window);
        run_call(with, &whole.call);
        (*test)(&whole);
        check_case_close(&whole.call);
    }
}

static void run_against_prefills(sb_stream *stream, test_stats *stats, const char *name,
                                 void (*test)(const prefill *)) {
    run_trials(stream, stats, name, compare_with_prefills, (const void *)&test);
}

static sb_tensor prefill_input(const prefill *whole, int input, int64_t first, int64_t count) {
    return tokens_of(whole->call.tensors[input], first, count);
}

/* Whether `rows` are the prefill's, from `first` on. */
static bool equals_prefill(const prefill *whole, sb_tensor rows, int64_t first) {
    return same_numbers(rows, tokens_of(result_of(&whole->call), first, rows.shape[1]));
}

/* The cache holds NaN past its length. Under a window, it drops whole blocks from its start. */
static void test_chunks(const prefill *whole) {
    static const struct {
        int first, count;
    } chunks[] = {{0, 1}, {1, 62}, {63, 1}, {64, 1}, {65, 40}, {105, 44}, {149, 1}};
    test_stats *stats = whole->with->stats;
    for (int i = 0; i < SB_COUNT(chunks); i++) {
        const int first = chunks[i].first, count = chunks[i].count;
        const int dropped = whole->window ? (int)sb_max(first + 1 - whole->window, 0) / 64 * 64 : 0;
        const int32_t length = first + count - dropped;
        check_case call;
        open_call(whole->with, &call, "attention",
                  "[%d,%d,W] [%d,%d,W] [%d,%d,W] i32[] causal=1 window=%d", HEADS, count, KV_HEADS,
                  TOKENS, KV_HEADS, TOKENS, whole->window);
        fill_inputs_with_nan(&call);
        copy_view(call.tensors[Q], prefill_input(whole, Q, first, count));
        for (int input = K; input <= V; input++)
            copy_view(tokens_of(call.tensors[input], 0, length),
                      prefill_input(whole, input, dropped, length));
        set_integers(call.tensors[3], &length);
        run_call(whole->with, &call);
        TEST_ASSERT(equals_prefill(whole, result_of(&call), first));
        check_case_close(&call);
    }
}

static void test_padding(const prefill *whole) {
    enum { LEFT = 21, PADDED = LEFT + TOKENS + 9 };
    test_stats *stats = whole->with->stats;
    check_case call;
    open_call(whole->with, &call, "attention",
              "[%d,%d,W] [%d,%d,W] [%d,%d,W] bool[%d] causal=1 window=%d", HEADS, PADDED, KV_HEADS,
              PADDED, KV_HEADS, PADDED, PADDED, whole->window);
    fill_inputs_with_nan(&call);
    for (int input = Q; input <= V; input++)
        copy_view(tokens_of(call.tensors[input], LEFT, TOKENS), whole->call.tensors[input]);
    fill_view(call.tensors[3], 0);
    fill_view(part_of(call.tensors[3], 0, LEFT, TOKENS), 1);
    run_call(whole->with, &call);
    TEST_ASSERT(equals_prefill(whole, tokens_of(result_of(&call), LEFT, TOKENS), 0));
    TEST_ASSERT(all_zeros(tokens_of(result_of(&call), 0, LEFT)));
    check_case_close(&call);
}

static void test_repeated_heads(const prefill *whole) {
    test_stats *stats = whole->with->stats;
    check_case call;
    open_call(whole->with, &call, "attention", "[%d,%d,W] [%d,%d,W] [%d,%d,W] causal=1 window=%d",
              HEADS, TOKENS, HEADS, TOKENS, HEADS, TOKENS, whole->window);
    copy_view(call.tensors[Q], whole->call.tensors[Q]);
    for (int input = K; input <= V; input++)
        for (int head = 0; head < HEADS; head++)
            copy_view(part_of(call.tensors[input], 0, head, 1),
                      part_of(whole->call.tensors[input], 0, head / (HEADS / KV_HEADS), 1));
    run_call(whole->with, &call);
    TEST_ASSERT(equals_prefill(whole, result_of(&call), 0));
    check_case_close(&call);
}

static void test_dense(sb_stream *stream, test_stats *stats) {
    for (int i = 0; i < SB_COUNT(hard_inputs); i++)
        run_trials(stream, stats, hard_inputs[i].name, compare_hard_input, &hard_inputs[i]);
    static const char *const seeded[] = {
        "[2,1,30,W] [1,1,140,W] [1,1,140,W] bool[140] i32[2] i64[2] causal=1 window=33",
        "[70,1,W] [1,70,W] [1,70,W]", "[2,2,128] [1,66,128] [1,66,128] causal=1",
        "[3,300] [9,300] [9,150]", NULL};
    sweep_seeded_calls(stream, stats, seeded);
    run_trials(stream, stats, "a lone key with a huge bias gives its value", test_huge_bias, NULL);
    run_against_prefills(stream, stats, "decoding and chunks equal one prefill", test_chunks);
    run_against_prefills(stream, stats, "padding on both sides is invisible", test_padding);
    run_against_prefills(stream, stats, "grouped heads equal repeated ones", test_repeated_heads);
    run_trials(stream, stats, "memory is linear in the length", test_linear_memory, NULL);
}
REGISTER_OP_TEST(attention, test_dense)

/* The sequence lies between others, which hold NaN. */
static void test_packing(const prefill *whole) {
    enum { BEFORE = 13, ROWS = BEFORE + TOKENS + 7 };
    test_stats *stats = whole->with->stats;
    check_case call;
    open_call(whole->with, &call, "ragged_attention",
              "[%d,%d,W] [%d,%d,W] [%d,%d,W] i32[5] causal=1 window=%d", ROWS, HEADS, ROWS,
              KV_HEADS, ROWS, KV_HEADS, whole->window);
    fill_inputs_with_nan(&call);
    for (int input = Q; input <= V; input++)
        copy_view(packed_tokens(call.tensors[input], BEFORE, TOKENS), whole->call.tensors[input]);
    set_integers(call.tensors[3], (int32_t[]){0, BEFORE, BEFORE, BEFORE + TOKENS, ROWS - 2});
    run_call(whole->with, &call);
    TEST_ASSERT(equals_prefill(whole, packed_tokens(result_of(&call), BEFORE, TOKENS), 0));
    TEST_ASSERT(all_zeros(packed_tokens(result_of(&call), ROWS - 2, 2)));
    check_case_close(&call);
}

static void test_ragged(sb_stream *stream, test_stats *stats) {
    sweep_seeded_calls(
        stream, stats,
        (const char *[]){"[40,2,W] [200,1,W] [200,1,W] i32[4] i64[4] causal=1", NULL});
    run_against_prefills(stream, stats, "a packed sequence equals its prefill", test_packing);
}
REGISTER_OP_TEST(ragged_attention, test_ragged)

enum { PAGE = 16, PAGES = 13, USED_PAGES = (TOKENS + PAGE - 1) / PAGE };

/* Scatters the prefill's keys and values over the caches. Every sequence shares those pages. */
static void write_pages(const prefill *whole, const check_case *call) {
    const sb_tensor table = call->tensors[3];
    fill_view(table, -1);
    for (int i = 0; i < USED_PAGES; i++) {
        const int page = (5 * i + 3) % PAGES, count = (int)sb_min(PAGE, TOKENS - i * PAGE);
        fill_view(part_of(table, 1, i, 1), page);
        for (int input = K; input <= V; input++) {
            const sb_tensor tokens = prefill_input(whole, input, i * PAGE, count);
            copy_view(tokens_of(part_of(call->tensors[input], 0, page, 1), 0, count),
                      sb_with_rank(&tokens, 4));
        }
    }
}

/* Each sequence has its last `count` tokens as queries: one in decoding, and more in a chunk. */
static void compare_pages(const prefill *whole, int count) {
    static const int32_t lengths[] = {TOKENS, 65, 30};
    enum { SEQUENCES = SB_COUNT(lengths) };
    test_stats *stats = whole->with->stats;
    check_case call;
    open_call(whole->with, &call, "paged_attention",
              "[%d,%d,W] [%d,%d,%d,W] [%d,%d,%d,W] i32[%d,%d] i32[%d] %s window=%d",
              SEQUENCES * count, HEADS, PAGES, KV_HEADS, PAGE, PAGES, KV_HEADS, PAGE, SEQUENCES,
              USED_PAGES + 1, SEQUENCES, count > 1 ? "i32[4]" : "", whole->window);
    fill_inputs_with_nan(&call);
    write_pages(whole, &call);
    set_integers(call.tensors[4], lengths);
    if (count > 1)
        set_integers(call.tensors[5], (int32_t[]){0, count, 2 * count, 3 * count});
    for (int i = 0; i < SEQUENCES; i++)
        copy_view(packed_tokens(call.tensors[Q], i * count, count),
                  prefill_input(whole, Q, lengths[i] - count, count));
    run_call(whole->with, &call);
    for (int i = 0; i < SEQUENCES; i++)
        TEST_ASSERT(equals_prefill(whole, packed_tokens(result_of(&call), i * count, count),
                                   lengths[i] - count));
    check_case_close(&call);
}

static void test_pages(const prefill *whole) {
    compare_pages(whole, 1);
    compare_pages(whole, 25);
}

static void test_paged(sb_stream *stream, test_stats *stats) {
    sweep_seeded_calls(
        stream, stats,
        (const char *[]){"[3,6,W] [7,2,16,W] [7,2,16,W] i32[3,12] i32[3]",
                         "[30,2,W] [9,1,7,W] [9,1,7,W] i64[2,25] i32[2] i32[3] window=70", NULL});
    run_against_prefills(stream, stats, "paged decoding and chunks equal one prefill", test_pages);
}
REGISTER_OP_TEST(paged_attention, test_paged)
