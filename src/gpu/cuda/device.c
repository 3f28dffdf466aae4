/* The first CUDA device, in its primary context, which is the one that the CUDA runtime and PyTorch
 * use too. The context is current only during a call, and a thread's queue is its own stream. */
#include "gpu/cuda/launch.h"
#include "gpu/loading.h"

static CUcontext context;
static char name[256];
static sb_gpu_facts facts = {.name = name};
static _Thread_local CUevent timer[2];
static _Thread_local CUstream side_stream; /* during `aside` */

static CUstream stream(void) { return side_stream ? side_stream : CU_STREAM_PER_THREAD; }

static CUresult leave(CUresult result) {
    CUcontext popped;
    sb_cu.cuCtxPopCurrent(&popped);
    return result;
}

static _Thread_local CUresult entered;
#define IN_CONTEXT(call) ((entered = sb_cu.cuCtxPushCurrent(context)) ? entered : leave(call))

static sb_status start(void) {
    CUdevice device;
    SB_TRY(sb_cuda_load());
    if (sb_cuda_check("start", sb_cu.cuInit(0)) != SB_OK ||
        sb_cuda_check("find a GPU", sb_cu.cuDeviceGet(&device, 0)) != SB_OK)
        return SB_ERROR_UNSUPPORTED;
    SB_TRY(sb_cuda_check("name its GPU", sb_cu.cuDeviceGetName(name, sizeof name, device)));
    SB_TRY(sb_cuda_describe(device, &facts));
    return sb_cuda_check("make a context", sb_cu.cuDevicePrimaryCtxRetain(&context, device));
}

static sb_status open_device(void) {
    static sb_gpu_opening opening = SB_GPU_OPENING_INIT;
    return sb_gpu_open_once(&opening, start);
}

static const char *model(void) { return name; }

static sb_status allocate(size_t bytes, void **memory) {
    CUdeviceptr address = 0;
    const sb_status status =
        sb_cuda_check("allocate", IN_CONTEXT(sb_cu.cuMemAlloc(&address, bytes ? bytes : 1)));
    if (status == SB_ERROR_MEMORY)
        return SB_FAIL(status, "%s is out of memory for %zu bytes", name, bytes);
    *memory = (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): never followed
    return status;
}

static void release(void *memory) { (void)IN_CONTEXT(sb_cu.cuMemFree((uintptr_t)memory)); }

/* An address that is not CUDA's gets a range of zeros. */
static bool holds(const void *address, size_t bytes) {
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    CUdeviceptr first = 0;
    size_t size = 0;
    return !IN_CONTEXT(sb_cu.cuPointerGetAttributes(2, asked, (void *[]){&first, &size},
                                                    (uintptr_t)address)) &&
           bytes <= size && (uintptr_t)address - first <= size - bytes;
}

static sb_status finish(void) {
    return sb_cuda_check("finish its work", IN_CONTEXT(sb_cu.cuStreamSynchronize(stream())));
}

static CUresult queue_copy(sb_direction direction, void *to, const void *from, size_t bytes) {
    if (direction == SB_TO_DEVICE)
        return sb_cu.cuMemcpyHtoDAsync((uintptr_t)to, from, bytes, stream());
    if (direction == SB_TO_HOST)
        return sb_cu.cuMemcpyDtoHAsync(to, (uintptr_t)from, bytes, stream());
    return sb_cu.cuMemcpyDtoDAsync((uintptr_t)to, (uintptr_t)from, bytes, stream());
}

static sb_status copy(sb_direction direction, void *to, const void *from, size_t bytes) {
    SB_TRY(sb_cuda_check("copy", IN_CONTEXT(queue_copy(direction, to, from, bytes))));
    return finish();
}

static CUresult drop_timer(CUresult result) {
    for (int i = 0; i < 2; i++) {
        if (timer[i])
            sb_cu.cuEventDestroy(timer[i]);
        timer[i] = NULL;
    }
    return result;
}

static CUresult mark_start(void) {
    CUresult result = 0;
    for (int i = 0; i < 2 && !result; i++)
        result = sb_cu.cuEventCreate(&timer[i], CU_EVENT_DEFAULT);
    result = result ? result : sb_cu.cuEventRecord(timer[0], stream());
    return result ? drop_timer(result) : 0;
}

static CUresult mark_end(float *milliseconds) {
    CUresult result = sb_cu.cuEventRecord(timer[1], stream());
    result = result ? result : sb_cu.cuStreamSynchronize(stream());
    return drop_timer(result ? result : sb_cu.cuEventElapsedTime(milliseconds, timer[0], timer[1]));
}

static sb_status start_timer(void) {
    return sb_cuda_check("time a task", IN_CONTEXT(mark_start()));
}

static sb_status stop_timer(double *seconds) {
    float milliseconds = 0;
    SB_TRY(sb_cuda_check("finish its work", IN_CONTEXT(mark_end(&milliseconds))));
    *seconds = milliseconds / 1e3;
    return SB_OK;
}

static const sb_gpu_facts *describe(void) { return &facts; }

static sb_status enter(void) {
    return sb_cuda_check("enter its context", sb_cu.cuCtxPushCurrent(context));
}

static sb_status leave_with(sb_status status) {
    leave(CUDA_SUCCESS);
    return status;
}

static sb_status build(const sb_gpu_program *program, sb_work work, void **module) {
    SB_TRY(enter());
    return leave_with(sb_cuda_build(program, work, module));
}

static sb_status find(void *module, const char *kernel_name, void **kernel) {
    SB_TRY(enter());
    return leave_with(sb_cuda_find(&facts, module, kernel_name, kernel));
}

static sb_status launch(const sb_gpu_launch *what) {
    SB_TRY(enter());
    return leave_with(sb_cuda_launch(what, stream()));
}

/* While any stream is capturing, CUDA refuses to allocate or wait unless the thread is in relaxed
 * mode. The side stream does not block, so it has no tie to the legacy stream. */
static sb_status aside(sb_status (*work)(void *), void *argument) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUstream outer = side_stream, made;
    SB_TRY(enter());
    sb_cu.cuThreadExchangeStreamCaptureMode(&mode);
    sb_status status =
        sb_cuda_check("make a stream", sb_cu.cuStreamCreate(&made, CU_STREAM_NON_BLOCKING));
    if (status == SB_OK) {
        side_stream = made;
        status = work(argument);
        side_stream = outer;
        sb_cu.cuStreamDestroy(made);
    }
    sb_cu.cuThreadExchangeStreamCaptureMode(&mode);
    return leave_with(status);
}

const sb_gpu_driver sb_cuda = {
    {open_device, model, allocate, release, copy, holds, finish, start_timer, stop_timer},
    describe,
    build,
    find,
    launch,
    aside};
