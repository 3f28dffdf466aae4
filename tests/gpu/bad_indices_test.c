/* A GPU finds a bad index itself. It must then write nothing, and say what the CPU says. */
#include "framework/op_test.h"

#include <stdio.h>
#include <string.h>

enum { MOST_OPERANDS = 8, OPERAND_BYTES = 1 << 15, ARENA_BYTES = MOST_OPERANDS * OPERAND_BYTES };

typedef struct operand {
    sb_dtype dtype;
    int rank;
    int64_t shape[4];
} operand;

/* Every operand holds zeros but for the changes, and the outputs start as 0x55 bytes. */
typedef struct bad_call {
    const char *op, *message_part;
    int64_t input_count;
    operand inputs[6];
    struct {
        int input;
        int64_t position, value;
    } changes[4];
    bool transposes; /* input 1 */
    sb_arithmetic arithmetic;
} bad_call;

#define ROWS                                                                                       \
    {                                                                                              \
        SB_F32, 3, { 3, 1, 4 }                                                                     \
    }
#define CACHE                                                                                      \
    {                                                                                              \
        SB_F32, 4, { 3, 1, 4, 4 }                                                                  \
    }

static const bad_call calls[] = {
    {"take", "indices[] is 5", 2, {{SB_F32, 1, {5}}, {SB_I64, 0, {0}}}, .changes = {{1, 0, 5}}},
    {"take",
     "indices[1] is -1",
     2,
     {{SB_F32, 2, {5, 3}}, {SB_I8, 1, {4}}},
     .changes = {{1, 1, -1}, {1, 3, 9}}},
    {"take",
     "nothing to choose from",
     2,
     {{SB_F32, 2, {0, 3}}, {SB_I32, 1, {2}}},
     .transposes = false},
    {"take", "indices[0] is 7", 2, {{SB_F32, 2, {5, 0}}, {SB_U16, 1, {2}}}, .changes = {{1, 0, 7}}},
    {"take",
     "indices[0,2] is 8",
     2,
     {{SB_F32, 1, {5}}, {SB_I32, 2, {3, 3}}},
     .changes = {{1, 1, 9}, {1, 6, 8}},
     .transposes = true},
    {"gather",
     "indices[59,21] is 4",
     2,
     {{SB_F32, 2, {4, 50}}, {SB_I32, 2, {70, 50}}},
     .changes = {{1, 3072, 6}, {1, 2971, 4}, {1, 3499, -2}}},
    {"embedding",
     "indices[1,0] is 1099511627776",
     2,
     {{SB_I64, 2, {2, 2}}, {SB_F32, 2, {9, 8}}},
     .changes = {{0, 2, INT64_C(1) << 40}}},
    {"paged_append",
     "slots[2] is 12",
     5,
     {ROWS, ROWS, CACHE, CACHE, {SB_I32, 1, {3}}},
     .changes = {{4, 0, -1}, {4, 2, 12}}},
    {"ragged_attention",
     "query_starts[0] is 1, but must be 0",
     4,
     {ROWS, ROWS, ROWS, {SB_I32, 1, {3}}},
     .changes = {{3, 0, 1}}},
    {"ragged_attention",
     "query_starts[2] is 1, which is not from 2 to 3",
     4,
     {ROWS, ROWS, ROWS, {SB_I32, 1, {3}}},
     .changes = {{3, 1, 2}, {3, 2, 1}}},
    {"paged_attention",
     "key_lengths[1] is 9",
     5,
     {ROWS, CACHE, CACHE, {SB_I32, 2, {3, 2}}, {SB_I32, 1, {3}}},
     .changes = {{3, 0, 3}, {4, 0, 1}, {4, 1, 9}}},
    /* The first of these is too narrow for tensor cores, and the second is not. */
    {"attention",
     "is 1073741824",
     4,
     {{SB_BF16, 2, {3, 4}}, {SB_BF16, 2, {5, 4}}, {SB_BF16, 2, {5, 4}}, {SB_I32, 0, {0}}},
     .changes = {{3, 0, 1 << 30}},
     .arithmetic = SB_ARITHMETIC_HOPPER},
    {"attention",
     "is 6",
     4,
     {{SB_BF16, 2, {3, 8}}, {SB_BF16, 2, {5, 8}}, {SB_BF16, 2, {5, 8}}, {SB_I32, 0, {0}}},
     .changes = {{3, 0, 6}},
     .arithmetic = SB_ARITHMETIC_HOPPER},
    {"paged_attention",
     "block_table[1,1] is 3, but the cache has 3 blocks",
     5,
     {ROWS, CACHE, CACHE, {SB_I32, 2, {3, 2}}, {SB_I32, 1, {3}}},
     .changes = {{3, 1, 99}, {3, 3, 3}, {4, 0, 4}, {4, 1, 5}}}};

static _Alignas(64) char before[ARENA_BYTES], after[ARENA_BYTES];

/* Fills in `before`. Returns the number of operands, whose addresses are still to be set. */
static int lay_out(const bad_call *call, sb_tensor *tensors) {
    const sb_tensor *inputs[MOST_OPERANDS];
    const sb_op_info *info;
    memset(before, 0x55, sizeof before);
    memset(before, 0, (size_t)call->input_count * OPERAND_BYTES);
    for (int i = 0; i < call->input_count; i++) {
        const operand *input = &call->inputs[i];
        tensors[i] = test_tensor(NULL, input->dtype, input->rank, input->shape);
        inputs[i] = &tensors[i];
    }
    if (call->transposes)
        memcpy(tensors[1].strides, (int64_t[]){1, tensors[1].shape[0]}, 2 * sizeof(int64_t));
    for (int i = 0; i < SB_COUNT(call->changes) && call->changes[i].value; i++) {
        const size_t input = (size_t)call->changes[i].input,
                     size = sb_dtype_size(tensors[input].dtype);
        memcpy(before + input * OPERAND_BYTES + (size_t)call->changes[i].position * size,
               &call->changes[i].value, size);
    }
    if (sb_op_find(call->op, &info) != SB_OK ||
        sb_infer(call->op, inputs, (int)call->input_count, NULL, 0, tensors + call->input_count) !=
            SB_OK)
        return 0;
    return (int)call->input_count + info->output_count;
}

static sb_status run_in(char *arena, sb_device device, const bad_call *call, sb_stream *stream) {
    sb_tensor tensors[MOST_OPERANDS];
    const sb_tensor *operands[MOST_OPERANDS];
    sb_options options = SB_OPTIONS_INIT;
    const int count = lay_out(call, tensors);
    options.device = device;
    options.arithmetic = call->arithmetic;
    for (int i = 0; i < count; i++) {
        tensors[i].data = arena + (size_t)i * OPERAND_BYTES;
        tensors[i].device = device;
        operands[i] = &tensors[i];
    }
    SB_TRY(sb_device_copy(device, SB_TO_DEVICE, arena, before, ARENA_BYTES, NULL));
    return sb_call(call->op, operands, count, NULL, 0, &options, stream);
}

static void test_messages(sb_stream *stream, test_stats *stats) {
    char *arena = NULL;
    TEST_ASSERT_OK(sb_device_alloc(test_device, ARENA_BYTES, (void **)&arena));
    for (int i = 0; i < SB_COUNT(calls); i++) {
        const bad_call *call = &calls[i];
        char on_cpu[SB_MESSAGE_BYTES];
        TEST_CASE_BEGIN("%s: %s", call->op, call->message_part);
        TEST_ASSERT_FAILS(run_in(after, SB_CPU, call, NULL), SB_ERROR_INVALID, call->message_part);
        snprintf(on_cpu, sizeof on_cpu, "%s", sb_last_error());
        for (int is_queued = 0; is_queued < 2; is_queued++) {
            sb_status status = run_in(arena, test_device, call, is_queued ? stream : NULL);
            if (is_queued && TEST_ASSERT_OK(status))
                status = sb_stream_wait(stream);
            TEST_ASSERT_FAILS(status, SB_ERROR_INVALID, on_cpu);
            TEST_ASSERT(!strcmp(sb_last_error(), on_cpu));
            TEST_ASSERT_OK(
                sb_device_copy(test_device, SB_TO_HOST, after, arena, ARENA_BYTES, NULL));
            TEST_ASSERT_ARRAY_EQ(after, before, ARENA_BYTES);
        }
        TEST_CASE_PASS();
    }
    sb_device_free(test_device, arena);
}

/* One value for each kind of task that may come before or after a lookup. */
typedef struct scene {
    int32_t index;
    float table[2], negated_first, taken, negated, uploaded, copied[5];
} scene;

typedef struct on_host {
    float downloaded;
    int runs, skips;
} on_host;

static sb_status count_run(void *host) {
    ((on_host *)host)->runs++;
    return SB_OK;
}

static void count_skip(void *host) { ((on_host *)host)->skips++; }

static sb_tensor on_device(void *data, sb_dtype dtype, int64_t count) {
    sb_tensor tensor = TEST_TENSOR(data, dtype, count);
    tensor.device = test_device;
    return tensor;
}

static sb_status queue_scene(scene *on, on_host *host, sb_stream *stream) {
    static const float nine = 9;
    const sb_tensor index = on_device(&on->index, SB_I32, 1),
                    table = on_device(on->table, SB_F32, 2),
                    first = on_device(on->table, SB_F32, 1),
                    negated_first = on_device(&on->negated_first, SB_F32, 1),
                    taken = on_device(&on->taken, SB_F32, 1),
                    negated = on_device(&on->negated, SB_F32, 1);
    SB_TRY(sb_unary("neg", &first, &negated_first, stream));
    SB_TRY(sb_binary("take", &table, &index, &taken, stream));
    SB_TRY(sb_unary("neg", &first, &negated, stream));
    SB_TRY(sb_device_copy(test_device, SB_TO_DEVICE, &on->uploaded, &nine, sizeof nine, stream));
    SB_TRY(sb_device_copy(test_device, SB_WITHIN_DEVICE, on->copied, on->table, sizeof on->copied,
                          stream));
    return sb_device_copy(test_device, SB_TO_HOST, &host->downloaded, on->table, sizeof(float),
                          stream);
}

static sb_status set_scene(scene *on, int32_t index, on_host *host) {
    const scene start = {index, .table = {1, 2}};
    *host = (on_host){0};
    return sb_device_copy(test_device, SB_TO_DEVICE, on, &start, sizeof start, NULL);
}

static void expect_scene(test_stats *stats, const scene *on, const on_host *host, int32_t index) {
    const scene whole = {1, {1, 2}, -1, 2, -1, 9, {1, 2, -1, 2, -1}},
                stopped = {index, {1, 2}, .negated_first = -1};
    scene got;
    TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_HOST, &got, on, sizeof got, NULL));
    TEST_ASSERT_ARRAY_EQ((char *)&got, (const char *)(index == 1 ? &whole : &stopped), sizeof got);
    TEST_ASSERT(host->downloaded == (index == 1));
}

static void test_later_tasks(sb_stream *stream, test_stats *stats) {
    scene *on = NULL;
    on_host host;
    sb_graph *graph = NULL;
    const sb_task_info task = {sizeof task, "count", .skipped = count_skip};
    TEST_ASSERT_OK(sb_device_alloc(test_device, sizeof *on, (void **)&on));
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, test_device));

    TEST_CASE_BEGIN("a bad index skips the stream's later tasks, until the wait that reports it");
    for (int32_t index = 2; index > 0; index--) {
        TEST_ASSERT(set_scene(on, index, &host) == SB_OK &&
                    queue_scene(on, &host, stream) == SB_OK);
        TEST_ASSERT_OK(sb_stream_named_task(stream, &task, count_run, &host));
        TEST_ASSERT_FAILS(sb_stream_wait(stream), index == 1 ? SB_OK : SB_ERROR_INVALID,
                          index == 1 ? "" : "take: indices[0] is 2");
        expect_scene(stats, on, &host, index);
        TEST_ASSERT(host.runs == (index == 1) && host.skips == (index != 1));
    }
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("it comes before a later mistake, and skips a host task that follows at once");
    const sb_tensor index = on_device(&on->index, SB_I32, 1),
                    table = on_device(on->table, SB_F32, 2),
                    taken = on_device(&on->taken, SB_F32, 1),
                    stray = on_device(&host.downloaded, SB_F32, 1);
    for (int strays = 0; strays < 2; strays++) {
        TEST_ASSERT_OK(set_scene(on, 7, &host));
        TEST_ASSERT_OK(sb_binary("take", &table, &index, &taken, stream));
        if (strays)
            TEST_ASSERT_OK(sb_unary("neg", &stray, &taken, stream));
        TEST_ASSERT_OK(sb_stream_named_task(stream, &task, count_run, &host));
        TEST_ASSERT_FAILS(sb_stream_wait(stream), SB_ERROR_INVALID, "indices[0] is 7");
        TEST_ASSERT(host.runs == 0 && host.skips == 1);
    }
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("each replay checks anew, ends at a bad index, and names its task");
    TEST_ASSERT(sb_capture_begin(stream, NULL, 0) == SB_OK &&
                queue_scene(on, &host, stream) == SB_OK && sb_capture_end(stream, &graph) == SB_OK);
    for (int replay = 0; replay < 6; replay++) {
        const int32_t value = replay % 3 == 1 ? -3 : 1;
        TEST_ASSERT_OK(set_scene(on, value, &host));
        sb_status status = sb_graph_run(graph, NULL, 0, NULL, 0, NULL, replay < 3 ? stream : NULL);
        status = status != SB_OK ? status : sb_stream_wait(stream);
        TEST_ASSERT(status == (value == 1 ? SB_OK : SB_ERROR_INVALID));
        TEST_ASSERT(value == 1 || !strcmp(sb_last_error(), "task 1 of the graph: take: indices[0] "
                                                           "is -3, which is not from 0 to 1"));
        expect_scene(stats, on, &host, value);
    }
    TEST_CASE_PASS();

    sb_graph_release(graph);
    sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, SB_INHERIT);
    sb_device_free(test_device, on);
}

REGISTER_TEST(gpu_bad_indices, test_messages)
REGISTER_TEST(gpu_bad_indices, test_later_tasks)
