/* The first CUDA device, in its primary context, which is the one that the CUDA runtime and PyTorch
 * use too. The context is current only during a call, and a thread's queue is its own stream. */
#include "gpu/cuda/api.h"
#include "gpu/driver.h"
#include "gpu/loading.h"

enum { OLDEST_CAPABILITY = 8 };

static struct { SB_CUDA_FUNCTIONS(SB_GPU_POINTER) } cu;
static cu_context context;
static char name[256];
static _Thread_local cu_event timer[2];

static sb_status check(const char *doing, unsigned result) {
    const char *text = NULL;
    if (!result)
        return SB_OK;
    cu.cuGetErrorString(result, &text);
    return SB_FAIL(result == SB_CUDA_ERROR_OUT_OF_MEMORY ? SB_ERROR_MEMORY : SB_ERROR_SYSTEM,
                   "CUDA cannot %s: %s (error %u)", doing, text ? text : "unknown", result);
}

static unsigned leave(unsigned result) {
    cu_context popped;
    cu.cuCtxPopCurrent_v2(&popped);
    return result;
}

static _Thread_local unsigned entered;
#define IN_CONTEXT(call) ((entered = cu.cuCtxPushCurrent_v2(context)) ? entered : leave(call))

static sb_status start(void) {
    static const char *const names[] = {SB_CUDA_FUNCTIONS(SB_GPU_NAME) NULL};
    int device, capability;
    SB_TRY(sb_gpu_load("libcuda.so.1", "install NVIDIA's driver", names, &cu));
    if (check("start", cu.cuInit(0)) != SB_OK ||
        check("find a GPU", cu.cuDeviceGet(&device, 0)) != SB_OK)
        return SB_ERROR_UNSUPPORTED;
    SB_TRY(check("name its GPU", cu.cuDeviceGetName(name, sizeof name, device)));
    SB_TRY(check("describe its GPU",
                 cu.cuDeviceGetAttribute(&capability,
                                         SB_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)));
    if (capability < OLDEST_CAPABILITY)
        return SB_FAIL(SB_ERROR_UNSUPPORTED,
                       "%s has compute capability %d, and the kernels need %d", name, capability,
                       OLDEST_CAPABILITY);
    return check("make a context", cu.cuDevicePrimaryCtxRetain(&context, device));
}

static sb_status open_device(void) {
    static sb_gpu_opening opening = SB_GPU_OPENING_INIT;
    return sb_gpu_open_once(&opening, start);
}

static const char *model(void) { return name; }

static sb_status allocate(size_t bytes, void **memory) {
    cu_address address = 0;
    const sb_status status =
        check("allocate", IN_CONTEXT(cu.cuMemAlloc_v2(&address, bytes ? bytes : 1)));
    if (status == SB_ERROR_MEMORY)
        return SB_FAIL(status, "%s is out of memory for %zu bytes", name, bytes);
    *memory = (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): never followed
    return status;
}

static void release(void *memory) { (void)IN_CONTEXT(cu.cuMemFree_v2((uintptr_t)memory)); }

/* An address that is not CUDA's gets a range of zeros. */
static bool holds(const void *address, size_t bytes) {
    unsigned asked[] = {SB_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        SB_CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    cu_address first = 0;
    size_t size = 0;
    return !IN_CONTEXT(cu.cuPointerGetAttributes(2, asked, (void *[]){&first, &size},
                                                 (uintptr_t)address)) &&
           bytes <= size && (uintptr_t)address - first <= size - bytes;
}

static sb_status finish(void) {
    return check("finish its work", IN_CONTEXT(cu.cuStreamSynchronize(SB_CU_STREAM_PER_THREAD)));
}

static unsigned queue_copy(sb_direction direction, void *to, const void *from, size_t bytes) {
    if (direction == SB_TO_DEVICE)
        return cu.cuMemcpyHtoDAsync_v2((uintptr_t)to, from, bytes, SB_CU_STREAM_PER_THREAD);
    if (direction == SB_TO_HOST)
        return cu.cuMemcpyDtoHAsync_v2(to, (uintptr_t)from, bytes, SB_CU_STREAM_PER_THREAD);
    return cu.cuMemcpyDtoDAsync_v2((uintptr_t)to, (uintptr_t)from, bytes, SB_CU_STREAM_PER_THREAD);
}

static sb_status copy(sb_direction direction, void *to, const void *from, size_t bytes) {
    SB_TRY(check("copy", IN_CONTEXT(queue_copy(direction, to, from, bytes))));
    return finish();
}

static unsigned drop_timer(unsigned result) {
    for (int i = 0; i < 2; i++) {
        if (timer[i])
            cu.cuEventDestroy_v2(timer[i]);
        timer[i] = NULL;
    }
    return result;
}

static unsigned mark_start(void) {
    unsigned result = 0;
    for (int i = 0; i < 2 && !result; i++)
        result = cu.cuEventCreate(&timer[i], SB_CU_EVENT_DEFAULT);
    result = result ? result : cu.cuEventRecord(timer[0], SB_CU_STREAM_PER_THREAD);
    return result ? drop_timer(result) : 0;
}

static unsigned mark_end(float *milliseconds) {
    unsigned result = cu.cuEventRecord(timer[1], SB_CU_STREAM_PER_THREAD);
    result = result ? result : cu.cuStreamSynchronize(SB_CU_STREAM_PER_THREAD);
    return drop_timer(result ? result : cu.cuEventElapsedTime(milliseconds, timer[0], timer[1]));
}

static sb_status start_timer(void) { return check("time a task", IN_CONTEXT(mark_start())); }

static sb_status stop_timer(double *seconds) {
    float milliseconds = 0;
    SB_TRY(check("finish its work", IN_CONTEXT(mark_end(&milliseconds))));
    *seconds = milliseconds / 1e3;
    return SB_OK;
}

static sb_status build(const sb_gpu_program *program, sb_work work, void **module) {
    return check("load the kernels",
                 IN_CONTEXT(cu.cuModuleLoadData((cu_module *)module, program->images[work])));
}

static sb_status find(void *module, const char *kernel_name, void **kernel) {
    return check("find a kernel",
                 IN_CONTEXT(cu.cuModuleGetFunction((cu_function *)kernel, module, kernel_name)));
}

/* The parameters are those of KERNEL in dialect.h, each given by its address. */
static sb_status launch(const sb_gpu_launch *what) {
    void *parameters[SB_GPU_BUFFERS + 2] = {[SB_GPU_BUFFERS] = (void *)&what->values,
                                            (void *)what->arguments};
    for (int i = 0; i < SB_GPU_BUFFERS; i++)
        parameters[i] = (void *)&what->buffers[i];
    return check("launch a kernel",
                 IN_CONTEXT(cu.cuLaunchKernel(what->kernel, what->blocks, 1, 1, SB_GPU_THREADS, 1,
                                              1, 0, SB_CU_STREAM_PER_THREAD, parameters, NULL)));
}

const sb_gpu_driver sb_cuda = {
    {open_device, model, allocate, release, copy, holds, finish, start_timer, stop_timer},
    build,
    find,
    launch};
