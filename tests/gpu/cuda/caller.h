/* What the tests in this folder share. They play a program that uses CUDA itself, beside samebits,
 * and run behind the simulated driver or NVIDIA's. */
#ifndef SB_TESTS_GPU_CUDA_CALLER_H
#define SB_TESTS_GPU_CUDA_CALLER_H

#include "framework/op_test.h"
#include "gpu/cuda/library.h"

#define CALLERS_FUNCTIONS(X)                                                                       \
    X(cuCtxGetCurrent)                                                                             \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamEndCapture)

/* The driver's functions that the library has no use for. The rest are in sb_cu. */
typedef struct callers_library {
    CALLERS_FUNCTIONS(SB_CUDA_POINTER)
} callers_library;

extern callers_library cu;

#define TEST_ASSERT_CUDA(call) TEST_ASSERT_OK(sb_cuda_check("do that", call))

/* Makes the GPU's context current and the GPU the device in force, until the second. */
void enter_gpu(test_stats *stats, sb_device device);
void leave_gpu(test_stats *stats);

/* How often the simulated driver has seen one of the things in tests/gpu/simulator/counts.h. With
 * NVIDIA's driver it is -1, and TEST_ASSERT_COUNT holds. */
long driver_count(const char *name);

#define TEST_ASSERT_COUNT(name, before, added)                                                     \
    TEST_ASSERT((before) < 0 || driver_count(name) == (before) + (added))

enum { LONGEST_SIDE = 12, PICKS = 3 };

/* Some work that borrows a workspace, checks indices and copies within the device. Each part needs
 * the one before: `cube` is x to the third power, and `picked` and `copied` are some of its
 * elements. */
typedef struct job {
    float x[LONGEST_SIDE * LONGEST_SIDE], cube[LONGEST_SIDE * LONGEST_SIDE];
    float picked[PICKS], copied[PICKS];
    int32_t picks[PICKS + 1];
} job;

/* The job's inputs, and zeros. */
job make_job(int seed);

/* A row-major f32 view on the device in force, or i32. */
sb_tensor floats_at(void *data, int64_t count);
sb_tensor integers_at(void *data, int64_t count);

sb_status queue_job(job *on, int side, sb_stream *stream);

/* What the CPU makes of make_job(seed). */
job expected_job(int seed, int side);

/* These three use the device in force, and have finished when they return. */
job *new_job(test_stats *stats, int seed);
void expect_job(test_stats *stats, const job *on, job expected);
void free_job(job *on);

#endif
