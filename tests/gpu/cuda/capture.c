/* Calls that the caller captures in a CUDA graph of its own. This test comes first, so that the
 * capture holds the first use of every kernel and queue. */
#include "gpu/cuda/caller.h"

#include <string.h>

enum { SIDE = 7, FACTOR_SIDE = 64, FACTOR_COUNT = FACTOR_SIDE * FACTOR_SIDE };

typedef struct product {
    uint16_t factor[FACTOR_COUNT], out[FACTOR_COUNT];
} product;

static CUgraphExec end_capture(test_stats *stats, CUstream handle) {
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    if (TEST_ASSERT_CUDA(cu.cuStreamEndCapture(handle, &graph))) {
        TEST_ASSERT_CUDA(sb_cu.cuGraphInstantiateWithFlags(&executable, graph, 0));
        TEST_ASSERT_CUDA(sb_cu.cuGraphDestroy(graph));
    }
    return executable;
}

/* On a GPU with that arithmetic, planning this runs a kernel's self-test. */
static sb_status multiply(product *on, sb_device device, sb_stream *stream) {
    sb_options options = SB_OPTIONS_INIT;
    sb_tensor factor = TEST_TENSOR(on->factor, SB_BF16, FACTOR_SIDE, FACTOR_SIDE), out = factor;
    options.arithmetic = SB_ARITHMETIC_HOPPER;
    options.device = factor.device = out.device = device;
    out.data = on->out;
    return sb_call("linear", (const sb_tensor *[]){&factor, &factor, &out}, 3, NULL, 0, &options,
                   stream);
}

static void test_first_use(test_stats *stats, CUstream handle, CUstream other) {
    TEST_CASE_BEGIN("a graph holds first uses, outlives their stream, and replays on another");
    static product expected, got;
    sb_stream *stream = NULL;
    job *on = NULL;
    product *factors = NULL;
    for (int i = 0; i < FACTOR_COUNT; i++)
        expected.factor[i] = (uint16_t)(0x3e00 + i * 37 % 0x300);
    TEST_ASSERT_OK(multiply(&expected, SB_CPU, NULL));
    TEST_ASSERT_OK(sb_device_alloc(test_device, sizeof *on, (void **)&on));
    TEST_ASSERT_OK(sb_device_alloc(test_device, sizeof *factors, (void **)&factors));

    TEST_ASSERT_CUDA(cu.cuStreamBeginCapture(handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    TEST_ASSERT_OK(sb_stream_wrap(&stream, test_device, handle));
    TEST_ASSERT_OK(queue_job(on, SIDE, stream));
    TEST_ASSERT_OK(multiply(factors, test_device, stream));
    CUgraphExec graph = end_capture(stats, handle);
    TEST_ASSERT_OK(sb_stream_destroy(stream));
    sb_cache_clear();
    TEST_ASSERT_CUDA(sb_cu.cuStreamSynchronize(handle)); /* which completes any frees */

    TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_DEVICE, factors, expected.factor,
                                  sizeof expected.factor, NULL));
    for (int seed = 0; graph && seed < 2; seed++) {
        const job start = make_job(seed);
        TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_DEVICE, on, &start, sizeof start, NULL));
        TEST_ASSERT_CUDA(sb_cu.cuGraphLaunch(graph, other));
        TEST_ASSERT_CUDA(sb_cu.cuStreamSynchronize(other));
        expect_job(stats, on, expected_job(seed, SIDE));
    }
    TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_HOST, &got, factors, sizeof got, NULL));
    TEST_ASSERT_ARRAY_EQ(got.out, expected.out, FACTOR_COUNT);
    TEST_ASSERT_CUDA(sb_cu.cuGraphExecDestroy(graph));
    sb_device_free(test_device, factors);
    free_job(on);
    TEST_CASE_PASS();
}

static sb_status do_nothing(void *unused) {
    (void)unused;
    return SB_OK;
}

#define TEST_ASSERT_REFUSED(call, what) TEST_ASSERT_FAILS(call, SB_ERROR_UNSUPPORTED, what)

static void expect_refusals(test_stats *stats, sb_stream *stream, job *on, sb_graph *with_task) {
    float host = 0;
    const sb_tensor on_host = TEST_TENSOR(&host, SB_F32, 1);
    sb_options on_cpu = SB_OPTIONS_INIT;
    sb_event *event = NULL;
    on_cpu.device = SB_CPU;
    TEST_ASSERT(sb_event_create(&event) == SB_OK && sb_event_record(event, NULL) == SB_OK);
    TEST_ASSERT_REFUSED(sb_stream_wait(stream), "a CUDA graph, which cannot hold a wait");
    TEST_ASSERT_REFUSED(sb_stream_destroy(stream), "end that capture");
    TEST_ASSERT_REFUSED(sb_stream_host_task(stream, do_nothing, NULL), "a host task");
    TEST_ASSERT_REFUSED(sb_event_record(event, stream), "an event");
    TEST_ASSERT_REFUSED(sb_event_wait(event, stream), "an event");
    TEST_ASSERT_REFUSED(sb_device_copy(test_device, SB_TO_HOST, &host, on, 4, stream), "the host");
    TEST_ASSERT_REFUSED(sb_device_copy(test_device, SB_TO_DEVICE, on, &host, 4, stream),
                        "the host");
    TEST_ASSERT_REFUSED(
        sb_call("neg", (const sb_tensor *[]){&on_host, &on_host}, 2, NULL, 0, &on_cpu, stream),
        "work for another device");
    TEST_ASSERT_REFUSED(sb_graph_run(with_task, NULL, 0, NULL, 0, NULL, stream),
                        "task 1 of the graph: the stream is being captured");
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_OVERFLOW, 1));
    TEST_ASSERT_REFUSED(queue_job(on, SIDE, stream), "the overflow switch");
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_OVERFLOW, SB_INHERIT));
    sb_event_destroy(event);
}

static void test_replays(test_stats *stats, CUstream handle, CUstream other) {
    TEST_CASE_BEGIN("a replay is captured too, and what is refused leaves the capture whole");
    sb_stream *stream = NULL;
    sb_graph *ours = NULL, *with_task = NULL;
    void *workspace = NULL;
    job *on = new_job(stats, 2);
    const sb_tensor x = floats_at(on->x, 4);
    TEST_ASSERT_OK(sb_stream_wrap(&stream, test_device, handle));
    TEST_ASSERT(sb_capture_begin(stream, NULL, 0) == SB_OK &&
                queue_job(on, SIDE, stream) == SB_OK && sb_capture_end(stream, &ours) == SB_OK);
    TEST_ASSERT(sb_capture_begin(stream, NULL, 0) == SB_OK &&
                sb_unary("neg", &x, &x, stream) == SB_OK &&
                sb_stream_host_task(stream, do_nothing, NULL) == SB_OK &&
                sb_capture_end(stream, &with_task) == SB_OK);
    TEST_ASSERT_OK(sb_device_alloc(test_device, sb_graph_workspace(ours), &workspace));
    TEST_ASSERT_CUDA(cu.cuStreamBeginCapture(handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    expect_refusals(stats, stream, on, with_task);
    TEST_ASSERT_OK(sb_graph_run(ours, NULL, 0, NULL, 0, workspace, stream));
    CUgraphExec graph = end_capture(stats, handle);
    sb_graph_release(ours);
    sb_graph_release(with_task);
    TEST_ASSERT(graph && !sb_cu.cuGraphLaunch(graph, handle) && sb_stream_wait(stream) == SB_OK);
    expect_job(stats, on, expected_job(2, SIDE));
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a bad index ends one replay of the caller's, and the next wait reports it");
    for (int is_good = 0; graph && is_good < 2; is_good++) {
        job start = make_job(3), expected = expected_job(3, SIDE);
        if (!is_good) {
            start.picks[2] = expected.picks[2] = -5;
            memset(expected.picked, 0, sizeof expected.picked);
            memset(expected.copied, 0, sizeof expected.copied);
        }
        TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_DEVICE, on, &start, sizeof start, NULL));
        TEST_ASSERT(!sb_cu.cuGraphLaunch(graph, other) && !sb_cu.cuStreamSynchronize(other));
        expect_job(stats, on, expected);
    }
    TEST_ASSERT_CUDA(sb_cu.cuGraphExecDestroy(graph));
    TEST_ASSERT_FAILS(sb_stream_wait(stream), SB_ERROR_INVALID, "take: indices[2] is -5");
    TEST_ASSERT_OK(sb_stream_destroy(stream));
    sb_device_free(test_device, workspace);
    free_job(on);
    TEST_CASE_PASS();
}

static void test_capture(sb_stream *unused, test_stats *stats) {
    CUstream handle = NULL, other = NULL;
    (void)unused;
    enter_gpu(stats, test_device);
    TEST_ASSERT_CUDA(sb_cu.cuStreamCreate(&handle, CU_STREAM_DEFAULT));
    TEST_ASSERT_CUDA(sb_cu.cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
    test_first_use(stats, handle, other);
    test_replays(stats, handle, other);
    TEST_ASSERT(!sb_cu.cuStreamDestroy(handle) && !sb_cu.cuStreamDestroy(other));
    leave_gpu(stats);
}

REGISTER_TEST(gpu_callers_graphs, test_capture)
