#include "gpu/self_test.h"

#include "base/float_state.h"
#include "base/host.h"
#include "core/queue.h"
#include "gpu/programs.h"
#include "gpu/steps.h"
#include "simd/half.h"

#include <pthread.h>
#include <string.h>

enum { MOST_COVERED = 16, UNWRITTEN = 0xff };

typedef struct trial_operand {
    unsigned char *host; /* NULL if the case has no such operand */
    size_t bytes;
    bool is_output;
} trial_operand;

/* One run of one self-test. */
typedef struct test_run {
    sb_gpu_trial trial; /* first, so that a trial's address is its run's */
    const sb_options *settings;
    sb_gpu_kernel *kernel;
    sb_gpu_self_test *test;
    int variant;
    uint64_t seed;
    trial_operand operands[SB_MAX_OPERANDS];
    sb_gpu_kernel *covered[MOST_COVERED];
    int covered_count;
} test_run;

static _Thread_local test_run *in_progress;

static uint32_t next_random(test_run *run) {
    run->seed = run->seed * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(run->seed >> 32);
}

static float next_value(test_run *run, sb_dtype dtype, sb_gpu_filling filling) {
    const uint32_t sign_and_fraction = next_random(run) & 0x807fffff;
    const int kind = (int)(next_random(run) % 16), spread = (int)(next_random(run) % 12);
    int exponent = -spread / 4;
    if (filling == SB_GPU_TINY)
        exponent = (dtype == SB_F16 ? -12 : -61) - spread;
    else if (filling == SB_GPU_HARD && kind == 0)
        return 0;
    else if (filling == SB_GPU_HARD)
        exponent = kind > 1 ? 3 - spread : dtype == SB_F16 ? -16 : -127;
    const uint32_t bits = sign_and_fraction | (uint32_t)(exponent + 127) << 23;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void *add_operand(test_run *run, int index, sb_dtype dtype, int64_t count, bool is_output) {
    trial_operand *operand = &run->operands[index];
    const size_t bytes = sb_dtype_size(dtype) * (size_t)count;
    sb_free(operand->host);
    *operand = (trial_operand){sb_allocate(bytes), bytes, is_output};
    return operand->host ? memset(operand->host, is_output ? UNWRITTEN : 0, bytes) : NULL;
}

void *sb_gpu_trial_input(sb_gpu_trial *trial, int operand, sb_dtype dtype, int64_t count,
                         sb_gpu_filling filling) {
    test_run *run = (test_run *)trial;
    void *data = add_operand(run, operand, dtype, count, false);
    for (int64_t i = 0; data && filling != SB_GPU_ZEROS && i < count; i++) {
        const float value = next_value(run, dtype, filling);
        if (dtype == SB_F32)
            ((float *)data)[i] = value;
        else
            ((uint16_t *)data)[i] = dtype == SB_F16 ? sb_to_f16(value) : sb_to_bf16(value);
    }
    return data;
}

void *sb_gpu_trial_output(sb_gpu_trial *trial, int operand, sb_dtype dtype, int64_t count) {
    return add_operand((test_run *)trial, operand, dtype, count, true);
}

static void empty_trial(test_run *run) {
    sb_free(run->trial.planner.state);
    run->trial = (sb_gpu_trial){.planner.settings = *run->settings, .scalars = {1, 1, 1, 1}};
    for (int i = 0; i < SB_MAX_OPERANDS; i++) {
        sb_free(run->operands[i].host);
        run->operands[i].host = NULL;
    }
}

static sb_status refuse(const sb_gpu_kernel *kernel) {
    return SB_FAIL(SB_ERROR_UNSUPPORTED,
                   "%s failed the self-test of the kernel %s: its result is not that of the "
                   "arithmetic %s. Use the arithmetic ieee or another device, and report this",
                   kernel->gpu->name, kernel->name, sb_arithmetic_name(kernel->gpu->arithmetic));
}

/* The image is the host's copy of the one allocation that holds every operand. */
static sb_status run_and_compare(test_run *run, sb_queue *queue, char *memory, char *image,
                                 const int64_t *offsets, int64_t operand_bytes) {
    void *data[SB_MAX_OPERANDS] = {0};
    memset(image, UNWRITTEN, (size_t)operand_bytes);
    for (int i = 0; i < SB_MAX_OPERANDS; i++) {
        const trial_operand *operand = &run->operands[i];
        data[i] = operand->host ? memory + offsets[i] : NULL;
        if (operand->host && !operand->is_output)
            memcpy(image + offsets[i], operand->host, operand->bytes);
    }
    const sb_launch launch = {data, run->trial.scalars, memory + operand_bytes, .threads = 1,
                              .queue = queue};
    SB_TRY(sb_queue_copy_now(queue, SB_TO_DEVICE, memory, image, (size_t)operand_bytes));
    queue->is_busy = true;
    SB_TRY(sb_gpu_run(run->trial.planner.state, &launch));
    SB_TRY(sb_queue_copy_now(queue, SB_TO_HOST, image, memory, (size_t)operand_bytes));
    for (int i = 0; i < SB_MAX_OPERANDS; i++) {
        const trial_operand *operand = &run->operands[i];
        if (operand->host && operand->is_output &&
            memcmp(image + offsets[i], operand->host, operand->bytes) != 0) {
            run->kernel->verdict = SB_GPU_FAILED;
            return refuse(run->kernel);
        }
    }
    return SB_OK;
}

/* It has a queue of its own, so it can run while the caller's is being captured. */
sb_status sb_gpu_trial_run(sb_gpu_trial *trial) {
    test_run *run = (test_run *)trial;
    const sb_device device = (sb_device)run->settings->device;
    int64_t offsets[SB_MAX_OPERANDS], operand_bytes = 0;
    for (int i = 0; i < SB_MAX_OPERANDS; i++)
        offsets[i] =
            sb_reserve(&operand_bytes, run->operands[i].host ? (int64_t)run->operands[i].bytes : 0);
    void *memory = NULL;
    char *image = sb_allocate((size_t)operand_bytes);
    sb_queue *queue = NULL;
    sb_status status =
        image ? sb_queue_take(&sb_gpu_driver_of(device)->driver, device, &queue) : SB_ERROR_MEMORY;
    if (status == SB_OK)
        status =
            sb_queue_borrow(queue, (size_t)(operand_bytes + trial->planner.workspace), &memory);
    if (status == SB_OK) {
        status = run_and_compare(run, queue, memory, image, offsets, operand_bytes);
        sb_queue_return(queue, memory);
    }
    status = sb_queue_finish(queue, status);
    sb_free(image);
    empty_trial(run);
    return status;
}

void sb_gpu_note_launch(sb_gpu_kernel *kernel, sb_gpu_self_test *test) {
    test_run *run = in_progress;
    if (!run || run->test != test)
        return;
    for (int i = 0; i < run->covered_count; i++)
        if (run->covered[i] == kernel)
            return;
    if (run->covered_count < MOST_COVERED)
        run->covered[run->covered_count++] = kernel;
}

static sb_status run_test(test_run *run) {
    const sb_float_state float_state = sb_float_state_enter();
    in_progress = run;
    empty_trial(run);
    const sb_status status = run->test(&run->trial, run->variant);
    empty_trial(run);
    in_progress = NULL;
    sb_float_state_leave(float_state);
    if (status != SB_OK && run->kernel->verdict != SB_GPU_FAILED)
        return SB_FAIL(status, "in the self-test of the kernel %s on %s: %s", run->kernel->name,
                       run->kernel->gpu->name, sb_last_error());
    SB_TRY(status);
    for (int i = 0; i < run->covered_count; i++)
        if (run->covered[i]->verdict == SB_GPU_UNTESTED)
            run->covered[i]->verdict = SB_GPU_PASSED;
    if (run->kernel->verdict != SB_GPU_PASSED)
        return SB_INVALID("the self-test of the kernel %s never launched it", run->kernel->name);
    return SB_OK;
}

/* A failure that says nothing of the kernel, such as a lack of memory, leaves it untested. */
sb_status sb_gpu_test_once(const sb_options *settings, sb_gpu_kernel *kernel,
                           sb_gpu_self_test *test, int variant) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (in_progress || kernel->verdict == SB_GPU_PASSED)
        return SB_OK;
    test_run run = {.settings = settings, .kernel = kernel, .test = test, .variant = variant};
    sb_status status = SB_OK;
    pthread_mutex_lock(&lock);
    if (kernel->verdict == SB_GPU_FAILED)
        status = refuse(kernel);
    else if (kernel->verdict == SB_GPU_UNTESTED)
        status = run_test(&run);
    pthread_mutex_unlock(&lock);
    return status;
}
