/* When a kernel's self-test runs, and what is kept of its verdict. The kernels here are only
 * records, and the self-tests launch nothing. */
#include "gpu/self_test.h"
#include "gpu/cuda/caller.h"
#include "gpu/programs.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { CALLERS = 8 };

typedef enum behaviour { PASSES, MISMATCHES, LACKS_MEMORY, SKIPS_THE_KERNEL } behaviour;

static const sb_gpu_facts gpu = {.name = "Some GPU", .arithmetic = SB_ARITHMETIC_HOPPER};
static sb_gpu_kernel kernel;
static atomic_int runs;

static sb_status self_test(sb_gpu_trial *trial, int variant) {
    runs++;
    usleep(10000); /* so that other callers come meanwhile */
    char *expected = sb_gpu_trial_output(trial, 0, SB_U8, 3);
    if (!expected || variant == LACKS_MEMORY)
        return SB_FAIL(SB_ERROR_MEMORY, "out of memory");
    if (variant == MISMATCHES)
        expected[2] = 0;
    if (variant != SKIPS_THE_KERNEL)
        sb_gpu_note_launch(&kernel, self_test);
    return sb_gpu_trial_run(trial);
}

static sb_status use_kernel(behaviour how) {
    sb_options settings = SB_OPTIONS_INIT;
    settings.device = test_device;
    return sb_gpu_test_once(&settings, &kernel, self_test, (int)how);
}

static void *use_in_thread(void *status) {
    *(sb_status *)status = use_kernel(PASSES);
    return NULL;
}

static void forget_verdict(void) {
    kernel.gpu = &gpu;
    kernel.verdict = SB_GPU_UNTESTED;
    runs = 0;
}

static void test_self_test(sb_stream *unused, test_stats *stats) {
    (void)unused;
    TEST_CASE_BEGIN("callers that come together wait for one run of it");
    pthread_t callers[CALLERS];
    sb_status statuses[CALLERS];
    forget_verdict();
    for (int i = 0; i < CALLERS; i++)
        TEST_ASSERT(!pthread_create(&callers[i], NULL, use_in_thread, &statuses[i]));
    for (int i = 0; i < CALLERS; i++)
        TEST_ASSERT(!pthread_join(callers[i], NULL) && statuses[i] == SB_OK);
    TEST_ASSERT(runs == 1);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("one wrong byte refuses the kernel for good");
    forget_verdict();
    TEST_ASSERT_FAILS(use_kernel(MISMATCHES), SB_ERROR_UNSUPPORTED, "Some GPU failed the");
    TEST_ASSERT_FAILS(use_kernel(PASSES), SB_ERROR_UNSUPPORTED, "Some GPU failed the");
    TEST_ASSERT(runs == 1);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a run that proves nothing is an error, and is tried again");
    forget_verdict();
    TEST_ASSERT_FAILS(use_kernel(LACKS_MEMORY), SB_ERROR_MEMORY, "on Some GPU: out of memory");
    TEST_ASSERT_FAILS(use_kernel(SKIPS_THE_KERNEL), SB_ERROR_INVALID, "never launched it");
    TEST_ASSERT_OK(use_kernel(PASSES));
    TEST_ASSERT(runs == 3);
    TEST_CASE_PASS();
}

REGISTER_TEST(gpu_self_test, test_self_test)
