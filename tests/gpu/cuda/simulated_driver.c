/* The other tests prove something only if the simulated driver is as strict as it claims. */
#include "gpu/cuda/caller.h"

#include <stdio.h>

static void test_deferral(test_stats *stats, CUstream blocking, CUstream apart, char *locked) {
    TEST_CASE_BEGIN("work runs only when a wait depends on it");
    *locked = 0;
    TEST_ASSERT_CUDA(sb_cu.cuMemsetD8Async((uintptr_t)locked, 1, 1, blocking));
    TEST_ASSERT(!sb_cu.cuStreamSynchronize(apart) && *locked == 0);
    TEST_ASSERT(!sb_cu.cuStreamSynchronize(CU_STREAM_PER_THREAD) && *locked == 0);
    TEST_ASSERT(!sb_cu.cuStreamSynchronize(CU_STREAM_LEGACY) && *locked == 1);
    TEST_ASSERT_CUDA(sb_cu.cuMemsetD8Async((uintptr_t)locked, 2, 1, apart));
    TEST_ASSERT(!sb_cu.cuStreamSynchronize(CU_STREAM_LEGACY) && *locked == 1);
    TEST_ASSERT(!sb_cu.cuStreamSynchronize(apart) && *locked == 2);
    TEST_CASE_PASS();
}

static void test_illegal_calls(test_stats *stats, CUstream blocking, CUstream apart, char *locked) {
    static const char *const calls[] = {"an allocation", "a wait for it", "a wait for another",
                                        "work on the legacy stream"};
    for (int i = 0; i < SB_COUNT(calls); i++) {
        TEST_CASE_BEGIN("%s ends a stream's capture", calls[i]);
        CUgraph graph;
        TEST_ASSERT_CUDA(cu.cuStreamBeginCapture(blocking, CU_STREAM_CAPTURE_MODE_GLOBAL));
        const CUresult result = i == 0  ? sb_cu.cuMemAlloc(&(CUdeviceptr){0}, 1)
                                : i < 3 ? sb_cu.cuStreamSynchronize(i == 1 ? blocking : apart)
                                        : sb_cu.cuMemsetD8Async((uintptr_t)locked, 3, 1, NULL);
        TEST_ASSERT(result == (i < 3 ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                     : CUDA_ERROR_STREAM_CAPTURE_IMPLICIT));
        TEST_ASSERT(cu.cuStreamEndCapture(blocking, &graph) ==
                    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        TEST_CASE_PASS();
    }
}

static void test_driver(sb_stream *unused, test_stats *stats) {
    CUstream blocking = NULL, apart = NULL;
    char *locked = NULL;
    (void)unused;
    enter_gpu(stats, test_device);
    TEST_CASE_BEGIN("the driver gives streams and page-locked memory");
    TEST_ASSERT_CUDA(sb_cu.cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    TEST_ASSERT_CUDA(sb_cu.cuStreamCreate(&apart, CU_STREAM_NON_BLOCKING));
    TEST_ASSERT_CUDA(sb_cu.cuMemHostAlloc((void **)&locked, 1, 0));
    TEST_CASE_PASS();
    if (locked && driver_count("waits") >= 0) {
        test_deferral(stats, blocking, apart, locked);
        test_illegal_calls(stats, blocking, apart, locked);
    } else {
        printf("skip the simulated driver's rules: this is another driver\n");
    }
    TEST_ASSERT(!sb_cu.cuStreamDestroy(blocking) && !sb_cu.cuStreamDestroy(apart) &&
                !sb_cu.cuMemFreeHost(locked));
    leave_gpu(stats);
}

REGISTER_TEST(gpu_simulated_driver, test_driver)
