/* What the process around a call may do: fork, call from many threads, change the floating-point
 * state, and map more than 32 bits can count. */
#include "framework/op_test.h"

#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 128, COUNT = SIDE * SIDE };

static float matrix[COUNT], expected[COUNT];

static bool square_matches(int threads) {
    float product[COUNT];
    const sb_tensor a = TEST_TENSOR(matrix, SB_F32, SIDE, SIDE),
                    out = TEST_TENSOR(product, SB_F32, SIDE, SIDE);
    const sb_options options = {sizeof options, SB_INHERIT, threads,
                                SB_INHERIT,     SB_INHERIT, SB_INHERIT};
    return sb_call("matmul", (const sb_tensor *[]){&a, &a, &out}, 3, NULL, 0, &options, NULL) ==
               SB_OK &&
           !memcmp((const char *)product, (const char *)expected, sizeof product);
}

static void prepare_square(test_stats *stats, float scale) {
    const sb_tensor a = TEST_TENSOR(matrix, SB_F32, SIDE, SIDE),
                    out = TEST_TENSOR(expected, SB_F32, SIDE, SIDE);
    check_fill(&a, 5, false);
    for (int i = 0; i < COUNT / 2; i++)
        matrix[i] *= scale;
    TEST_ASSERT_OK(sb_call_reference("matmul", (const sb_tensor *[]){&a, &a, &out}, 3, NULL, 0));
}

static void *square_often(void *unused) {
    for (int round = 0; round < 30; round++)
        if (!square_matches(2 + round % 4))
            return matrix;
    return unused;
}

static void test_concurrent_callers(sb_stream *stream, test_stats *stats) {
    (void)stream;
    TEST_CASE_BEGIN("six callers share the pool");
    prepare_square(stats, 1);
    pthread_t callers[6];
    for (int i = 0; i < SB_COUNT(callers); i++)
        TEST_ASSERT(pthread_create(&callers[i], NULL, square_often, NULL) == 0);
    for (int i = 0; i < SB_COUNT(callers); i++) {
        void *mismatch;
        TEST_ASSERT(pthread_join(callers[i], &mismatch) == 0 && !mismatch);
    }
    TEST_CASE_PASS();
}
REGISTER_TEST(callers, test_concurrent_callers)

static void test_fork(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("a threaded matmul finishes on both sides of a fork");
    prepare_square(stats, 1);
    TEST_ASSERT(square_matches(4));
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!(square_matches(4) && sb_stream_wait(stream) == SB_ERROR_INVALID));
    }
    int status = -1;
    TEST_ASSERT(square_matches(4));
    TEST_ASSERT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    TEST_CASE_PASS();
}
REGISTER_TEST(fork, test_fork)

static void flush_to_zero(void) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

static void test_float_state(sb_stream *stream, test_stats *stats) {
    (void)stream;
    TEST_CASE_BEGIN("flush-to-zero and the rounding mode change no bit, and are kept");
    prepare_square(stats, 1e-40F);
    TEST_ASSERT(fpclassify(expected[0]) == FP_SUBNORMAL);
    fenv_t usual;
    fegetenv(&usual);
    flush_to_zero();
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    /* Twelve threads, so that some are born in this state. */
    const bool matches = square_matches(1) && square_matches(12);
    const int flags = fetestexcept(FE_ALL_EXCEPT);
    volatile float tiny = 1e-40F, one = 1, small = 1e-10F;
    volatile float flushed = tiny * one, rounded_up = one + small;
    fesetenv(&usual);
    TEST_ASSERT(matches && flags == 0);
    TEST_ASSERT(flushed == 0 && rounded_up > 1);
    TEST_CASE_PASS();
}
REGISTER_TEST(float_state, test_float_state)

static void test_far_rows(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("rows more than 2^31 elements apart");
    const int64_t pitch = ((int64_t)1 << 31) + 64;
    const size_t bytes = (size_t)(2 * pitch + 64) * sizeof(float);
    float *sparse = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!TEST_ASSERT(sparse != MAP_FAILED))
        return;
    for (int row = 0; row < 3; row++)
        for (int k = 0; k < 20; k++)
            sparse[row * pitch + k] = (float)(row + 1);
    float small[9];
    sb_tensor rows = TEST_TENSOR(sparse, SB_F32, 3, 20);
    rows.strides[0] = pitch;
    const sb_tensor sums = TEST_TENSOR(small, SB_F32, 3), gram = TEST_TENSOR(small, SB_F32, 3, 3);
    TEST_ASSERT_OK(sb_add(&rows, &rows, &rows, stream));
    TEST_ASSERT_OK(sb_reduce("sum", &rows, (int64_t[]){1}, 1, &sums, stream));
    TEST_ASSERT_OK(sb_stream_wait(stream));
    TEST_ASSERT_ARRAY_EQ(small, ((float[]){40, 80, 120}), 3);
    TEST_ASSERT_OK(sb_linear(&rows, &rows, NULL, &gram, NULL));
    TEST_ASSERT_ARRAY_EQ(small + 6, ((float[]){240, 480, 720}), 3);
    munmap(sparse, bytes);
    TEST_CASE_PASS();
}
REGISTER_TEST(far_rows, test_far_rows)
