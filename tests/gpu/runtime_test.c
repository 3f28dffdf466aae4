/* Streams, events, graphs and memory on a GPU, which works while the host goes on. */
#include "framework/op_test.h"

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 96, COUNT = SIDE * SIDE, BYTES = COUNT * sizeof(float), STEPS = 20 };

/* Three matrices in one allocation. The first starts as `start`. */
typedef struct arena {
    sb_device device;
    char *memory;
    sb_tensor x, y, z;
} arena;

static float start[COUNT], expected[COUNT];

static sb_status open_arena(arena *made, sb_device device) {
    sb_tensor *const tensors[] = {&made->x, &made->y, &made->z};
    *made = (arena){.device = device};
    SB_TRY(sb_device_alloc(device, 3 * BYTES, (void **)&made->memory));
    for (int i = 0; i < 3; i++) {
        *tensors[i] = TEST_TENSOR(made->memory + i * BYTES, SB_F32, SIDE, SIDE);
        tensors[i]->device = device;
    }
    return sb_device_copy(device, SB_TO_DEVICE, made->memory, start, BYTES, NULL);
}

static sb_status call(const arena *on, const char *op, const sb_tensor *const *operands, int count,
                      sb_attr attr, sb_stream *stream) {
    sb_options options = SB_OPTIONS_INIT;
    options.device = on->device;
    return sb_call(op, operands, count, &attr, attr.name != NULL, &options, stream);
}

/* Each step needs the one before, and two of them work in place. */
static sb_status queue_steps(const arena *on, double seed, bool binds, sb_stream *stream) {
    for (int step = 0; step < STEPS; step++) {
        SB_TRY(call(on, "matmul", (const sb_tensor *[]){&on->x, &on->x, &on->y}, 3, (sb_attr){0},
                    stream));
        SB_TRY(call(on, "add", (const sb_tensor *[]){&on->x, &on->y, &on->x}, 3,
                    sb_attr_scalar("beta", seed), stream));
        if (binds)
            SB_TRY(sb_capture_scalar(stream, "beta", 0));
        SB_TRY(
            call(on, "layer_norm", (const sb_tensor *[]){&on->x, &on->x}, 2, (sb_attr){0}, stream));
    }
    return SB_OK;
}

static sb_status fetch(const arena *from, float *to, sb_stream *stream) {
    return sb_device_copy(from->device, SB_TO_HOST, to, from->x.data, BYTES, stream);
}

static void expect_steps(test_stats *stats, double seed) {
    arena host;
    check_fill((sb_tensor[]){TEST_TENSOR(start, SB_F32, COUNT)}, 1, false);
    TEST_ASSERT(open_arena(&host, SB_CPU) == SB_OK &&
                queue_steps(&host, seed, false, NULL) == SB_OK &&
                fetch(&host, expected, NULL) == SB_OK);
    sb_device_free(SB_CPU, host.memory);
}

static float got[COUNT];

static sb_status fetch_in_task(void *from) { return fetch(from, got, NULL); }

static void *run_apart(void *matches) {
    arena own;
    float result[COUNT];
    *(bool *)matches =
        open_arena(&own, test_device) == SB_OK && queue_steps(&own, 1, false, NULL) == SB_OK &&
        fetch(&own, result, NULL) == SB_OK && !memcmp((void *)result, (void *)expected, BYTES);
    sb_device_free(test_device, own.memory);
    return NULL;
}

static void test_order(sb_stream *stream, test_stats *stats) {
    static const char *const ways[] = {"a wait", "a copy", "a host task", "an event"};
    sb_stream *other = NULL;
    sb_event *event = NULL;
    for (int way = 0; way < SB_COUNT(ways); way++) {
        TEST_CASE_BEGIN("%s comes after the device's work", ways[way]);
        arena on;
        expect_steps(stats, 1);
        memset(got, 0, sizeof got);
        TEST_ASSERT(sb_stream_create(&other, SB_CPU, 0) == SB_OK &&
                    sb_event_create(&event) == SB_OK);
        TEST_ASSERT(open_arena(&on, test_device) == SB_OK &&
                    queue_steps(&on, 1, false, stream) == SB_OK);
        if (way == 0)
            TEST_ASSERT(sb_stream_wait(stream) == SB_OK && fetch(&on, got, NULL) == SB_OK);
        else if (way < 3)
            TEST_ASSERT_OK(way == 1 ? fetch(&on, got, stream)
                                    : sb_stream_host_task(stream, fetch_in_task, &on));
        else
            TEST_ASSERT(sb_event_record(event, stream) == SB_OK &&
                        sb_event_wait(event, other) == SB_OK && fetch(&on, got, other) == SB_OK);
        TEST_ASSERT(sb_stream_destroy(other) == SB_OK && sb_stream_wait(stream) == SB_OK);
        TEST_ASSERT_ARRAY_EQ(got, expected, COUNT);
        sb_event_destroy(event);
        sb_device_free(test_device, on.memory);
        TEST_CASE_PASS();
    }

    TEST_CASE_BEGIN("threads share the kernels");
    pthread_t threads[4];
    bool matches[4] = {false};
    for (int i = 0; i < 4; i++)
        TEST_ASSERT(!pthread_create(&threads[i], NULL, run_apart, &matches[i]));
    for (int i = 0; i < 4; i++)
        TEST_ASSERT(!pthread_join(threads[i], NULL) && matches[i]);
    TEST_CASE_PASS();
}

static void test_graphs(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("a graph of device and host work replays on new memory, with a new scalar");
    arena captured, fresh;
    sb_graph *graph = NULL;
    void *workspace = NULL;
    float sums[2];
    const sb_tensor all = TEST_TENSOR(got, SB_F32, COUNT),
                    wanted = TEST_TENSOR(expected, SB_F32, COUNT);
    expect_steps(stats, 0.25);
    TEST_ASSERT_OK(
        sb_reduce("sum", &wanted, NULL, 0, (sb_tensor[]){TEST_TENSOR(&sums[0], SB_F32, 1)}, NULL));
    TEST_ASSERT_OK(open_arena(&captured, test_device));
    TEST_ASSERT_OK(sb_capture_begin(stream, &(sb_buffer){captured.memory, 3 * BYTES}, 1));
    TEST_ASSERT(queue_steps(&captured, 1, true, stream) == SB_OK &&
                fetch(&captured, got, stream) == SB_OK);
    TEST_ASSERT_OK(
        sb_reduce("sum", &all, NULL, 0, (sb_tensor[]){TEST_TENSOR(&sums[1], SB_F32, 1)}, stream));
    TEST_ASSERT_OK(sb_capture_end(stream, &graph));
    sb_device_free(test_device, captured.memory);
    TEST_ASSERT_OK(sb_device_alloc(test_device, sb_graph_workspace(graph), &workspace));
    for (int queued = 0; queued < 2; queued++) {
        memset(got, 0, sizeof got);
        TEST_ASSERT_OK(open_arena(&fresh, test_device));
        TEST_ASSERT_OK(sb_graph_run(graph, (void *[]){fresh.memory}, 1, &(double){0.25}, 1,
                                    workspace, queued ? stream : NULL));
        TEST_ASSERT_OK(sb_stream_wait(stream));
        TEST_ASSERT_ARRAY_EQ(got, expected, COUNT);
        TEST_ASSERT_ARRAY_EQ(&sums[1], &sums[0], 1);
        sb_device_free(test_device, fresh.memory);
    }
    sb_device_free(test_device, workspace);
    sb_graph_release(graph);
    TEST_CASE_PASS();
}

static void test_running_out(test_stats *stats) {
    TEST_CASE_BEGIN("running out of memory is an error, after which all works");
    enum { MOST = 4096 };
    static void *held[MOST];
    int count = 0;
    bool matches = false;
    TEST_ASSERT_FAILS(sb_device_alloc(test_device, (size_t)1 << 50, held), SB_ERROR_MEMORY,
                      "bytes");
    sb_status status = SB_OK;
    while (count < MOST && (status = sb_device_alloc(test_device, 1 << 28, &held[count])) == SB_OK)
        count++;
    TEST_ASSERT_FAILS(status, SB_ERROR_MEMORY, "out of memory");
    TEST_ASSERT(count > 0 && !held[count]);
    while (count)
        sb_device_free(test_device, held[--count]);
    expect_steps(stats, 1);
    run_apart(&matches);
    TEST_ASSERT(matches);
    TEST_CASE_PASS();
}

static void test_mistakes(sb_stream *stream, test_stats *stats) {
    test_running_out(stats);
    TEST_CASE_BEGIN("addresses that are not the device's never reach it");
    arena on;
    TEST_ASSERT_OK(open_arena(&on, test_device));
    sb_tensor stray = on.y, past = on.z;
    stray.data = got;
    TEST_ASSERT_FAILS(call(&on, "neg", (const sb_tensor *[]){&on.x, &stray}, 2, (sb_attr){0}, NULL),
                      SB_ERROR_INVALID, "neg: output 0: 36864 bytes");
    past.strides[0] = 1 << 20;
    TEST_ASSERT_OK(call(&on, "neg", (const sb_tensor *[]){&past, &on.x}, 2, (sb_attr){0}, stream));
    TEST_ASSERT_FAILS(sb_stream_wait(stream), SB_ERROR_INVALID, "not within one allocation");
    TEST_ASSERT_FAILS(sb_unary("neg", &on.x, &on.y, NULL), SB_ERROR_INVALID, "in force is cpu");
    TEST_ASSERT_FAILS(
        call(&on, "cumsum", (const sb_tensor *[]){&on.x, &on.y}, 2, sb_attr_int("axis", 0), NULL),
        SB_ERROR_UNSUPPORTED, "no kernel for");
    TEST_ASSERT_FAILS(sb_device_copy(test_device, SB_TO_DEVICE, got, start, 4, NULL),
                      SB_ERROR_INVALID, "target");
    TEST_ASSERT_FAILS(
        sb_device_copy(test_device, SB_WITHIN_DEVICE, on.memory + 4, on.memory, 8, NULL),
        SB_ERROR_INVALID, "overlap");
    TEST_ASSERT_OK(
        sb_device_copy(test_device, SB_WITHIN_DEVICE, on.memory, on.memory + 8, 8, NULL));
    TEST_ASSERT(fetch(&on, got, NULL) == SB_OK && got[1] == start[3] && got[2] == start[2]);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("the child of a fork is refused, and its parent goes on");
    int ending = 1;
    const pid_t child = fork();
    if (child == 0)
        _exit(fetch(&on, got, NULL) != SB_ERROR_UNSUPPORTED || !strstr(sb_last_error(), "fork"));
    TEST_ASSERT(waitpid(child, &ending, 0) == child && ending == 0);
    TEST_ASSERT_OK(fetch(&on, got, NULL));
    sb_device_free(test_device, on.memory);
    TEST_CASE_PASS();
}

REGISTER_TEST(gpu_order, test_order)
REGISTER_TEST(gpu_graphs, test_graphs)
REGISTER_TEST(gpu_mistakes, test_mistakes)
