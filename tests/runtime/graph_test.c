#include "runtime/probe.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS = 9, DEPTH = 300, COLUMNS = 40, OUTPUTS = ROWS * COLUMNS };

/* Everything that moves from one replay to the next, as one buffer. */
typedef struct step {
    float x[ROWS * DEPTH], product[OUTPUTS], noise[OUTPUTS], out[OUTPUTS], copied[OUTPUTS];
    float first_seen;
} step;

static float weight[COLUMNS * DEPTH];

static sb_status note_first(void *context) {
    step *of = context;
    of->first_seen = of->copied[0];
    return SB_OK;
}

static void fill(step *made, uint64_t seed) {
    memset(made, 0, sizeof *made);
    const sb_tensor x = TEST_TENSOR(made->x, SB_F32, ROWS, DEPTH);
    check_fill(&x, seed, false);
}

static sb_status launch(step *on, double seed, bool binds, sb_stream *stream) {
    const sb_tensor x = TEST_TENSOR(on->x, SB_F32, ROWS, DEPTH),
                    w = TEST_TENSOR(weight, SB_F32, COLUMNS, DEPTH),
                    product = TEST_TENSOR(on->product, SB_F32, ROWS, COLUMNS),
                    noise = TEST_TENSOR(on->noise, SB_F32, ROWS, COLUMNS),
                    out = TEST_TENSOR(on->out, SB_F32, ROWS, COLUMNS);
    const sb_attr attrs[] = {sb_attr_scalar("seed", seed), sb_attr_text("shape", "9,40")};
    SB_TRY(sb_linear(&x, &w, NULL, &product, stream));
    SB_TRY(sb_call("normal", (const sb_tensor *[]){&noise}, 1, attrs, 2, NULL, stream));
    if (binds)
        SB_TRY(sb_capture_scalar(stream, "seed", 0));
    SB_TRY(sb_add(&product, &noise, &out, stream));
    SB_TRY(sb_device_copy(SB_CPU, SB_WITHIN_DEVICE, on->copied, on->out, sizeof on->out, stream));
    return sb_stream_host_task(stream, note_first, on);
}

static bool same(const step *a, const step *b) {
    return !memcmp((const char *)a, (const char *)b, sizeof *a);
}

static void *count_allocation(void *count, size_t bytes) {
    ++*(int *)count;
    return malloc(bytes);
}

static void release(void *unused, void *memory) {
    (void)unused;
    free(memory);
}

static int64_t cache_lookups(void) {
    sb_cache_info info = {.size = sizeof info};
    sb_cache_describe(&info);
    return info.hits + info.misses;
}

static void test_replays(sb_stream *stream, test_stats *stats) {
    static step captured, moved, direct;
    const sb_tensor w = TEST_TENSOR(weight, SB_F32, COLUMNS, DEPTH);
    check_fill(&w, 1, false);
    sb_graph *graph, *outer;

    TEST_CASE_BEGIN("a capture runs nothing, and a replay gives the direct run's bits");
    fill(&captured, 2);
    fill(&direct, 2);
    TEST_ASSERT_OK(sb_capture_begin(stream, &(sb_buffer){&captured, sizeof captured}, 1));
    TEST_ASSERT_OK(launch(&captured, 7, true, stream));
    TEST_ASSERT_OK(sb_capture_end(stream, &graph));
    TEST_ASSERT(sb_stream_wait(stream) == SB_OK && same(&captured, &direct));
    char *workspace = malloc(sb_graph_workspace(graph) + 1);
    TEST_ASSERT_OK(launch(&direct, 7, false, NULL));
    TEST_ASSERT_OK(sb_graph_run(graph, NULL, 0, NULL, 0, workspace + 1, NULL));
    TEST_ASSERT(same(&captured, &direct) && captured.first_seen != 0);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("new addresses and a new seed, with no planning and no allocation");
    fill(&moved, 3);
    fill(&direct, 3);
    TEST_ASSERT_OK(launch(&direct, 8, false, NULL));
    const step untouched = captured;
    int allocations = 0;
    TEST_ASSERT_OK(
        sb_set_host(&(sb_host){sizeof(sb_host), &allocations, NULL, count_allocation, release}));
    const int64_t lookups = cache_lookups();
    TEST_ASSERT_OK(sb_graph_run(graph, (void *[]){&moved}, 1, (double[]){8}, 1, workspace, stream));
    TEST_ASSERT_OK(sb_stream_wait(stream));
    TEST_ASSERT(allocations == 0 && cache_lookups() == lookups);
    TEST_ASSERT_OK(sb_set_host(NULL));
    TEST_ASSERT(same(&moved, &direct) && same(&captured, &untouched));
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a bad seed or address is refused before any task runs");
    fill(&moved, 3);
    TEST_ASSERT_FAILS(
        sb_graph_run(graph, (void *[]){&moved}, 1, (double[]){0.5}, 1, workspace, NULL),
        SB_ERROR_INVALID, "task 1 of the graph: normal");
    TEST_ASSERT(moved.product[0] == 0);
    TEST_ASSERT_FAILS(
        sb_graph_run(graph, (void *[]){(char *)&moved + 1}, 1, NULL, 0, workspace, NULL),
        SB_ERROR_INVALID, "not aligned");
    TEST_ASSERT_FAILS(sb_graph_run(graph, (void *[]){NULL}, 1, NULL, 0, workspace, NULL),
                      SB_ERROR_INVALID, "buffer 0 is NULL");
    TEST_ASSERT_FAILS(sb_graph_run(graph, (void *[]){&moved, &moved}, 2, NULL, 0, workspace, NULL),
                      SB_ERROR_INVALID, "1 buffers, not 2");
    TEST_ASSERT_FAILS(sb_graph_run(graph, NULL, 0, (double[]){1, 2}, 2, workspace, NULL),
                      SB_ERROR_INVALID, "1 scalars, not 2");
    TEST_ASSERT_FAILS(sb_graph_run(graph, NULL, 0, NULL, 0, NULL, NULL), SB_ERROR_INVALID,
                      "needs a workspace");
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a replay can be captured, and a queued one outlives its graph");
    TEST_ASSERT_OK(sb_capture_begin(stream, &(sb_buffer){&direct, sizeof direct}, 1));
    TEST_ASSERT_OK(
        sb_graph_run(graph, (void *[]){&direct}, 1, (double[]){8}, 1, workspace, stream));
    TEST_ASSERT_OK(sb_capture_end(stream, &outer));
    sb_graph_release(graph);
    TEST_ASSERT_OK(sb_graph_run(outer, (void *[]){&moved}, 1, NULL, 0, workspace, stream));
    sb_graph_release(outer);
    TEST_ASSERT(sb_stream_wait(stream) == SB_OK && same(&moved, &direct));
    free(workspace);
    TEST_CASE_PASS();
}

static void test_settings(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("a replay keeps the captured level, and obeys both thread limits");
    probed seen = {0};
    const sb_tensor out = TEST_TENSOR(&seen, SB_I32, 4);
    sb_graph *graph;
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_LEVEL, 1));
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_THREADS, 8));
    TEST_ASSERT_OK(sb_stream_set_thread_limit(stream, 5));
    TEST_ASSERT_OK(sb_capture_begin(stream, NULL, 0));
    TEST_ASSERT_OK(sb_call("probe", (const sb_tensor *[]){&out}, 1, NULL, 0, NULL, stream));
    TEST_ASSERT_OK(sb_capture_end(stream, &graph));
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_LEVEL, SB_INHERIT));
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_THREADS, SB_INHERIT));
    for (int i = 0; i < 3; i++) {
        TEST_ASSERT_OK(sb_stream_set_thread_limit(stream, ((int[]){3, 7, 0})[i]));
        TEST_ASSERT_OK(sb_graph_run(graph, NULL, 0, NULL, 0, NULL, stream));
        TEST_ASSERT_OK(sb_stream_wait(stream));
        TEST_ASSERT(seen.level == 1 && seen.threads == 8 && seen.run_threads == (i ? 5 : 3));
    }
    sb_graph_release(graph);
    TEST_CASE_PASS();
}

static void test_run_time_values(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("indices are read and checked by each replay");
    float table[] = {10, 20, 30}, row = 0;
    int32_t index = 0, other = 2;
    const sb_tensor rows = TEST_TENSOR(table, SB_F32, 3, 1), ids = TEST_TENSOR(&index, SB_I32, 1),
                    out = TEST_TENSOR(&row, SB_F32, 1, 1);
    sb_graph *graph;
    TEST_ASSERT_OK(sb_capture_begin(stream, &(sb_buffer){&index, sizeof index}, 1));
    TEST_ASSERT_OK(sb_binary("embedding", &ids, &rows, &out, stream));
    TEST_ASSERT_OK(sb_add(&out, &out, &out, stream));
    TEST_ASSERT_OK(sb_capture_end(stream, &graph));
    TEST_ASSERT(sb_graph_run(graph, (void *[]){&other}, 1, NULL, 0, NULL, NULL) == SB_OK &&
                row == 60);
    index = 3;
    TEST_ASSERT_OK(sb_graph_run(graph, NULL, 0, NULL, 0, NULL, stream));
    TEST_ASSERT_FAILS(sb_stream_wait(stream), SB_ERROR_INVALID, "task 0 of the graph: embedding");
    TEST_ASSERT(row == 60);
    sb_graph_release(graph);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("buffers that a replay moves onto each other are refused");
    float a[4] = {0}, b[5] = {0};
    const sb_tensor from = TEST_TENSOR(a, SB_F32, 4), to = TEST_TENSOR(b, SB_F32, 4);
    TEST_ASSERT_OK(sb_capture_begin(stream, (sb_buffer[]){{a, sizeof a}, {b, sizeof a}}, 2));
    TEST_ASSERT_OK(sb_unary("neg", &from, &to, stream));
    TEST_ASSERT_OK(sb_capture_end(stream, &graph));
    TEST_ASSERT_FAILS(sb_graph_run(graph, (void *[]){b + 1}, 1, NULL, 0, NULL, NULL),
                      SB_ERROR_INVALID, "overlaps");
    TEST_ASSERT_OK(sb_graph_run(graph, (void *[]){b}, 1, NULL, 0, NULL, NULL));
    sb_graph_release(graph);
    TEST_CASE_PASS();
}

static void test_refusals(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("what a capture refuses");
    float data[8] = {0};
    const sb_tensor all = TEST_TENSOR(data, SB_F32, 8), half = TEST_TENSOR(data, SB_F32, 4);
    sb_graph *graph;
    sb_event *event;
    TEST_ASSERT_OK(sb_event_create(&event));
    TEST_ASSERT_FAILS(sb_capture_begin(NULL, NULL, 0), SB_ERROR_INVALID, "NULL stream");
    TEST_ASSERT_FAILS(sb_capture_end(stream, &graph), SB_ERROR_INVALID, "not capturing");
    TEST_ASSERT_FAILS(sb_capture_begin(stream, (sb_buffer[]){{data, 8}, {data + 1, 8}}, 2),
                      SB_ERROR_INVALID, "buffers 0 and 1 overlap");
    TEST_ASSERT_FAILS(sb_capture_begin(stream, NULL, 33), SB_ERROR_INVALID, "0 to 32 buffers");
    TEST_ASSERT_OK(sb_capture_begin(stream, &(sb_buffer){data, 16}, 1));
    TEST_ASSERT_FAILS(sb_capture_begin(stream, NULL, 0), SB_ERROR_INVALID, "already capturing");
    TEST_ASSERT_FAILS(sb_stream_wait(stream), SB_ERROR_INVALID, "capturing");
    TEST_ASSERT_FAILS(sb_event_record(event, stream), SB_ERROR_INVALID, "capturing");
    TEST_ASSERT_FAILS(sb_capture_scalar(stream, "alpha", 0), SB_ERROR_INVALID, "not an operator");
    TEST_ASSERT_FAILS(sb_add(&all, &all, &all, stream), SB_ERROR_INVALID, "only partly");
    TEST_ASSERT_OK(sb_add(&half, &half, &half, stream));
    TEST_ASSERT_FAILS(sb_capture_scalar(stream, "seed", 0), SB_ERROR_INVALID, "named 'seed'");
    TEST_ASSERT_FAILS(sb_capture_scalar(stream, "alpha", 16), SB_ERROR_INVALID, "0 to 15");
    TEST_ASSERT_OK(sb_capture_end(stream, &graph));
    TEST_ASSERT_OK(sb_capture_begin(stream, NULL, 0));
    TEST_ASSERT_OK(sb_graph_run(graph, NULL, 0, NULL, 0, NULL, stream));
    sb_graph_release(graph);
    TEST_ASSERT_FAILS(sb_capture_scalar(stream, "alpha", 0), SB_ERROR_INVALID, "not an operator");
    TEST_ASSERT_OK(sb_capture_end(stream, NULL));
    TEST_ASSERT_OK(sb_stream_wait(stream));
    sb_event_destroy(event);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a stream can be destroyed in the middle of a capture");
    sb_stream *other;
    TEST_ASSERT_OK(sb_stream_create(&other, SB_CPU, 0));
    TEST_ASSERT_OK(sb_capture_begin(other, NULL, 0));
    TEST_ASSERT_OK(sb_add(&half, &half, &half, other));
    TEST_ASSERT_OK(sb_stream_destroy(other));
    TEST_CASE_PASS();
}

static void test_graphs(sb_stream *stream, test_stats *stats) {
    register_probes();
    test_replays(stream, stats);
    test_settings(stream, stats);
    test_run_time_values(stream, stats);
    test_refusals(stream, stats);
}
REGISTER_TEST(graphs, test_graphs)
