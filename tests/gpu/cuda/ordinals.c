/* Several GPUs in one process. */
#include "gpu/cuda/caller.h"

#include <stdio.h>

static int64_t cache_misses(void) {
    sb_cache_info info = {.size = sizeof info};
    sb_cache_describe(&info);
    return info.misses;
}

static void test_two_gpus(sb_stream *stream, test_stats *stats) {
    const sb_device gpus[] = {SB_CUDA, sb_device_at(SB_CUDA, 1)};
    job *on[2];
    CUcontext callers = NULL, current = NULL;
    enter_gpu(stats, gpus[1]);
    TEST_ASSERT_CUDA(cu.cuCtxGetCurrent(&callers));

    TEST_CASE_BEGIN("each GPU has its own plans, and one stream takes work for both");
    sb_cache_clear();
    for (int i = 0; i < 4; i++) {
        const int64_t misses = cache_misses();
        TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, gpus[i % 2]));
        if (i < 2)
            on[i] = new_job(stats, i);
        TEST_ASSERT_OK(queue_job(on[i % 2], 5, stream));
        TEST_ASSERT(cache_misses() - misses == (i < 2 ? 2 : 0));
    }
    TEST_ASSERT_OK(sb_stream_wait(stream));
    for (int i = 1; i >= 0; i--) {
        TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, gpus[i]));
        expect_job(stats, on[i], expected_job(i, 5));
    }
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("another GPU's tensors, memory and streams are refused");
    sb_tensor theirs = floats_at(on[1]->x, 4);
    const sb_tensor ours = floats_at(on[0]->x, 4);
    sb_stream *wrapped;
    CUstream handle = NULL;
    TEST_ASSERT_FAILS(sb_unary("neg", &theirs, &ours, NULL), SB_ERROR_INVALID,
                      "input 0: its memory is on cuda:1, but the device in force is cuda");
    theirs.device = gpus[1];
    TEST_ASSERT_FAILS(sb_unary("neg", &theirs, &ours, NULL), SB_ERROR_INVALID,
                      "input 0: it is on cuda:1, but the device in force is cuda");
    TEST_ASSERT_FAILS(sb_device_copy(gpus[1], SB_WITHIN_DEVICE, on[0], on[1], 4, NULL),
                      SB_ERROR_INVALID, "target: its memory is on cuda:0");
    TEST_ASSERT_CUDA(sb_cu.cuStreamCreate(&handle, CU_STREAM_NON_BLOCKING));
    TEST_ASSERT_FAILS(sb_stream_wrap(&wrapped, gpus[0], handle), SB_ERROR_INVALID,
                      "not in the primary context of cuda");
    TEST_ASSERT_CUDA(sb_cu.cuStreamDestroy(handle));
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("the caller's context is still the current one");
    for (int i = 0; i < 2; i++)
        sb_device_free(gpus[i], on[i]);
    TEST_ASSERT(cu.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == callers);
    leave_gpu(stats);
    TEST_ASSERT(cu.cuCtxGetCurrent(&current) == CUDA_SUCCESS && !current);
    TEST_CASE_PASS();
}

static void test_ordinals(sb_stream *stream, test_stats *stats) {
    const int count = sb_device_count(SB_CUDA);
    TEST_CASE_BEGIN("the ordinal after the last is refused");
    TEST_ASSERT(count > 0 && sb_device_available(sb_device_at(SB_CUDA, count - 1)));
    TEST_ASSERT_FAILS(sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, sb_device_at(SB_CUDA, count)),
                      SB_ERROR_UNSUPPORTED, "cannot be used: CUDA finds");
    TEST_CASE_PASS();
    if (count > 1)
        test_two_gpus(stream, stats);
    else
        printf("skip two GPUs: there is only one\n");
}

REGISTER_TEST(gpu_ordinals, test_ordinals)
