/* Streams that wrap the caller's. */
#include "gpu/cuda/caller.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void test_order(test_stats *stats, const char *name, CUstream handle) {
    TEST_CASE_BEGIN("work keeps its place among the caller's on %s, with no wait", name);
    sb_stream *stream = NULL;
    job *on = new_job(stats, 0), *locked = NULL;
    TEST_ASSERT_OK(sb_stream_wrap(&stream, test_device, handle));
    TEST_ASSERT_CUDA(sb_cu.cuMemHostAlloc((void **)&locked, 2 * sizeof *locked, 0));
    locked[0] = make_job(1);
    const long waits = driver_count("waits");
    TEST_ASSERT_CUDA(sb_cu.cuMemcpyHtoDAsync((uintptr_t)on, &locked[0], sizeof *on, handle));
    TEST_ASSERT_OK(queue_job(on, 6, stream));
    TEST_ASSERT_CUDA(sb_cu.cuMemcpyDtoHAsync(&locked[1], (uintptr_t)on, sizeof *on, handle));
    TEST_ASSERT_CUDA(sb_cu.cuMemsetD8Async((uintptr_t)on, 0, sizeof *on, handle));
    TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_DEVICE, on, &locked[1], sizeof *on, stream));
    TEST_ASSERT_COUNT("waits", waits, 0);
    TEST_ASSERT_CUDA(sb_cu.cuStreamSynchronize(handle));
    expect_job(stats, on, expected_job(1, 6));
    TEST_ASSERT_OK(sb_stream_destroy(stream));
    TEST_ASSERT_CUDA(sb_cu.cuMemFreeHost(locked));
    free_job(on);
    TEST_CASE_PASS();
}

static void test_workspaces(test_stats *stats, sb_stream *const *streams) {
    TEST_CASE_BEGIN("two streams borrow growing workspaces, with no wait");
    enum { JOBS = 6 };
    job *on[JOBS];
    for (int i = 0; i < JOBS; i++)
        on[i] = new_job(stats, i);
    const long waits = driver_count("waits"), allocations = driver_count("ordered allocations");
    for (int i = 0; i < JOBS; i++)
        TEST_ASSERT_OK(queue_job(on[i], i / 2 == 1 ? LONGEST_SIDE : 3, streams[i % 2]));
    TEST_ASSERT_COUNT("waits", waits, 0);
    TEST_ASSERT_COUNT("ordered allocations", allocations, 4);
    TEST_ASSERT(sb_stream_wait(streams[1]) == SB_OK && sb_stream_wait(streams[0]) == SB_OK);
    for (int i = 0; i < JOBS; i++) {
        expect_job(stats, on[i], expected_job(i, i / 2 == 1 ? LONGEST_SIDE : 3));
        free_job(on[i]);
    }
    TEST_CASE_PASS();
}

/* The last of them pass the end of the ring in which uploads wait. */
static void test_uploads(test_stats *stats, sb_stream *stream) {
    TEST_CASE_BEGIN("an upload takes its bytes at once, and waits only when 32 MB are on the way");
    enum { BYTES = (3 << 20) + 5, COUNT = 12, WITHOUT_WAIT = 10 };
    char *on = NULL, *host = malloc(BYTES);
    TEST_ASSERT_OK(sb_device_alloc(test_device, (size_t)COUNT * BYTES, (void **)&on));
    const long waits = driver_count("waits");
    for (size_t i = 0; host && i < COUNT; i++) {
        memset(host, (int)i + 1, BYTES);
        TEST_ASSERT_OK(
            sb_device_copy(test_device, SB_TO_DEVICE, on + i * BYTES, host, BYTES, stream));
        if (i < WITHOUT_WAIT)
            TEST_ASSERT_COUNT("waits", waits, 0);
    }
    for (size_t i = 0; host && i < COUNT; i++) {
        TEST_ASSERT_OK(
            sb_device_copy(test_device, SB_TO_HOST, host, on + i * BYTES, BYTES, stream));
        TEST_ASSERT(host[0] == (int)i + 1 && !memcmp(host, host + 1, BYTES - 1));
    }
    sb_device_free(test_device, on);
    free(host);
    TEST_CASE_PASS();
}

static void test_bad_index(test_stats *stats, sb_stream *stream, CUstream handle) {
    TEST_CASE_BEGIN(
        "a bad index is reported by the next wait, or by a call after the caller's own");
    job *on = new_job(stats, 0);
    for (int waits_itself = 0; waits_itself < 2; waits_itself++) {
        TEST_ASSERT_OK(
            sb_device_copy(test_device, SB_TO_DEVICE, on->picks, &(int32_t){16}, 4, stream));
        const sb_tensor x = floats_at(on->x, 16), picks = integers_at(on->picks, PICKS),
                        picked = floats_at(on->picked, PICKS);
        TEST_ASSERT_OK(sb_binary("take", &x, &picks, &picked, stream));
        if (waits_itself)
            TEST_ASSERT_CUDA(sb_cu.cuStreamSynchronize(handle));
        TEST_ASSERT_FAILS(waits_itself ? queue_job(on, 4, stream) : sb_stream_wait(stream),
                          SB_ERROR_INVALID, "take: indices[0] is 16");
    }
    TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_DEVICE, on->picks, &(int32_t){0}, 4, stream));
    TEST_ASSERT(queue_job(on, 4, stream) == SB_OK && sb_stream_wait(stream) == SB_OK);
    expect_job(stats, on, expected_job(0, 4));
    free_job(on);
    TEST_CASE_PASS();
}

static void *wait_for(void *stream) {
    return sb_stream_wait(stream) == SB_ERROR_INVALID && strstr(sb_last_error(), "another thread")
               ? stream
               : NULL;
}

static void test_refusals(test_stats *stats) {
    TEST_CASE_BEGIN("the CPU has no queue to wrap, and a per-thread stream stays with its thread");
    sb_stream *stream;
    pthread_t other;
    void *refused = NULL;
    TEST_ASSERT_FAILS(sb_stream_wrap(&stream, SB_CPU, NULL), SB_ERROR_UNSUPPORTED, "only a CUDA");
    TEST_ASSERT_OK(sb_stream_wrap(&stream, test_device, CU_STREAM_PER_THREAD));
    TEST_ASSERT(!pthread_create(&other, NULL, wait_for, stream) && !pthread_join(other, &refused));
    TEST_ASSERT(refused && sb_stream_destroy(stream) == SB_OK);
    TEST_CASE_PASS();
}

static void test_wrapped(sb_stream *unused, test_stats *stats) {
    CUstream handles[2] = {NULL};
    sb_stream *streams[2] = {NULL};
    (void)unused;
    enter_gpu(stats, test_device);
    for (int i = 0; i < 2; i++) {
        TEST_ASSERT_CUDA(sb_cu.cuStreamCreate(&handles[i], CU_STREAM_NON_BLOCKING));
        TEST_ASSERT_OK(sb_stream_wrap(&streams[i], test_device, handles[i]));
    }
    test_order(stats, "a stream of its own", handles[0]);
    test_order(stats, "the legacy default stream", NULL);
    test_order(stats, "the per-thread stream", CU_STREAM_PER_THREAD);
    test_workspaces(stats, streams);
    test_uploads(stats, streams[0]);
    test_bad_index(stats, streams[0], handles[0]);
    test_refusals(stats);
    for (int i = 0; i < 2; i++) {
        TEST_ASSERT_OK(sb_stream_destroy(streams[i]));
        TEST_ASSERT_CUDA(sb_cu.cuStreamDestroy(handles[i]));
    }
    leave_gpu(stats);
}

REGISTER_TEST(gpu_wrapped_streams, test_wrapped)
