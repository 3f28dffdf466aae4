/* The library's graphs, which replay as CUDA graphs. */
#include "gpu/cuda/caller.h"

#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 4, JOBS = 11, THREADS = 3 };

static sb_status replay(sb_graph *graph, job *on, double scale, void *workspace,
                        sb_stream *stream) {
    return sb_graph_run(graph, (void *[]){on}, 1, &scale, 1, workspace, stream);
}

/* The job, and then an operator whose scalar a replay sets. */
static sb_graph *capture(test_stats *stats, sb_stream *stream, job *on) {
    const sb_tensor picked = floats_at(on->picked, PICKS), copied = floats_at(on->copied, PICKS);
    sb_graph *graph = NULL;
    TEST_ASSERT_OK(sb_capture_begin(stream, &(sb_buffer){on, sizeof *on}, 1));
    TEST_ASSERT_OK(queue_job(on, SIDE, stream));
    TEST_ASSERT_OK(sb_add(&picked, &copied, &copied, stream));
    TEST_ASSERT_OK(sb_capture_scalar(stream, "beta", 0));
    TEST_ASSERT_OK(sb_capture_end(stream, &graph));
    return graph;
}

/* The scale is a power of two, so the sum has one rounding. */
static job expected_with(int seed, float scale) {
    job expected = expected_job(seed, SIDE);
    for (int i = 0; i < PICKS; i++)
        expected.copied[i] += scale * expected.copied[i];
    return expected;
}

static void test_steady(test_stats *stats, sb_stream *stream, sb_graph *graph, job *on,
                        void *workspace) {
    TEST_CASE_BEGIN("a replay is one launch of one CUDA graph, beside the operator with a scalar");
    const long made = driver_count("graphs made"), launches = driver_count("launches"),
               graph_launches = driver_count("graph launches");
    TEST_ASSERT(replay(graph, on, 1, workspace, stream) == SB_OK &&
                sb_stream_wait(stream) == SB_OK);
    const long waits = driver_count("waits"), updates = driver_count("graph updates");
    for (int scale = 2; scale <= 8; scale *= 2)
        TEST_ASSERT_OK(replay(graph, on, scale, workspace, stream));
    TEST_ASSERT_OK(sb_stream_wait(stream));
    TEST_ASSERT_COUNT("waits", waits, 1);
    TEST_ASSERT_COUNT("graphs made", made, 1);
    TEST_ASSERT_COUNT("graph updates", updates, 0);
    TEST_ASSERT_COUNT("graph launches", graph_launches, 4);
    TEST_ASSERT_COUNT("launches", launches, 4);
    expect_job(stats, on, expected_with(0, 8));
    TEST_CASE_PASS();
}

static void test_moves(test_stats *stats, sb_stream *stream, sb_graph *graph, void *workspace) {
    TEST_CASE_BEGIN("more sets of addresses than are kept update graphs that are still queued");
    job *on[JOBS];
    for (int i = 0; i < JOBS; i++)
        on[i] = new_job(stats, i);
    const long made = driver_count("graphs made"), updates = driver_count("graph updates");
    for (int i = 0; i < JOBS; i++)
        TEST_ASSERT_OK(replay(graph, on[i], 2, workspace, stream));
    TEST_ASSERT_OK(sb_stream_wait(stream));
    TEST_ASSERT_COUNT("graphs made", made, JOBS - (driver_count("graph updates") - updates));
    for (int i = 0; i < JOBS; i++) {
        expect_job(stats, on[i], expected_with(i, 2));
        free_job(on[i]);
    }
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a buffer that is not the GPU's is refused, with its task");
    job on_host;
    TEST_ASSERT_FAILS(replay(graph, &on_host, 1, workspace, NULL), SB_ERROR_INVALID,
                      "task 0 of the graph: einsum: input 0");
    TEST_CASE_PASS();
}

typedef struct replayer {
    pthread_t thread;
    sb_graph *graph;
    job *on;
    void *workspace;
    sb_status status;
} replayer;

static void *replay_often(void *argument) {
    replayer *self = argument;
    for (int i = 0; i < 3 && self->status == SB_OK; i++)
        self->status = replay(self->graph, self->on, 4, self->workspace, NULL);
    return NULL;
}

static void test_threads(test_stats *stats, sb_graph *graph) {
    TEST_CASE_BEGIN("threads replay one graph at once");
    replayer all[THREADS];
    for (int i = 0; i < THREADS; i++) {
        all[i] = (replayer){.graph = graph, .on = new_job(stats, i)};
        TEST_ASSERT_OK(sb_device_alloc(test_device, sb_graph_workspace(graph), &all[i].workspace));
        TEST_ASSERT(!pthread_create(&all[i].thread, NULL, replay_often, &all[i]));
    }
    for (int i = 0; i < THREADS; i++) {
        TEST_ASSERT(!pthread_join(all[i].thread, NULL) && all[i].status == SB_OK);
        expect_job(stats, all[i].on, expected_with(i, 4));
        sb_device_free(test_device, all[i].workspace);
        free_job(all[i].on);
    }
    TEST_CASE_PASS();
}

static int remove_file(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void test_profile(test_stats *stats, sb_stream *stream, sb_graph *graph, job *on,
                         void *workspace) {
    TEST_CASE_BEGIN("under a profile, a replay launches and times each task by itself");
    char folder[] = "/tmp/samebits-replay-XXXXXX";
    const long graph_launches = driver_count("graph launches"),
               waits = driver_count("waits for kernels");
    TEST_ASSERT(mkdtemp(folder) && sb_prof_start(folder, SB_PROF_L0) == SB_OK);
    TEST_ASSERT(replay(graph, on, 32, workspace, stream) == SB_OK &&
                sb_stream_wait(stream) == SB_OK);
    TEST_ASSERT(sb_prof_stop() == SB_OK && nftw(folder, remove_file, 8, FTW_DEPTH | FTW_PHYS) == 0);
    TEST_ASSERT_COUNT("graph launches", graph_launches, 0);
    TEST_ASSERT_COUNT("waits for kernels", waits, 3);
    expect_job(stats, on, expected_with(0, 32));
    TEST_CASE_PASS();
}

static void test_replays(sb_stream *stream, test_stats *stats) {
    void *workspace = NULL;
    enter_gpu(stats, test_device);
    job *on = new_job(stats, 0);
    sb_graph *graph = capture(stats, stream, on);
    TEST_ASSERT_OK(sb_device_alloc(test_device, sb_graph_workspace(graph), &workspace));
    test_steady(stats, stream, graph, on, workspace);
    test_moves(stats, stream, graph, workspace);
    test_threads(stats, graph);
    test_profile(stats, stream, graph, on, workspace);

    TEST_CASE_BEGIN("a graph may be released while its replay is queued");
    TEST_ASSERT_OK(replay(graph, on, 16, workspace, stream));
    sb_graph_release(graph);
    TEST_ASSERT_OK(sb_stream_wait(stream));
    expect_job(stats, on, expected_with(0, 16));
    TEST_CASE_PASS();
    sb_device_free(test_device, workspace);
    free_job(on);
    leave_gpu(stats);
}

REGISTER_TEST(gpu_cuda_graphs, test_replays)
