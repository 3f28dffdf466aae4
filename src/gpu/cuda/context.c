#include "gpu/cuda/context.h"

#include "gpu/cuda/launch.h"
#include "gpu/loading.h"

static int gpu_count;
static sb_cuda_gpu gpus[SB_MAX_ORDINALS];
static sb_gpu_opening openings[SB_MAX_ORDINALS];
static _Thread_local CUstreamCaptureMode callers_mode;

const sb_cuda_gpu *sb_cuda_gpu_at(int ordinal) { return &gpus[ordinal]; }

static sb_status start_driver(int ordinal) {
    (void)ordinal;
    SB_TRY(sb_cuda_load());
    if (sb_cuda_check("start", sb_cu.cuInit(0)) != SB_OK ||
        sb_cuda_check("count its GPUs", sb_cu.cuDeviceGetCount(&gpu_count)) != SB_OK)
        return SB_ERROR_UNSUPPORTED;
    gpu_count = (int)sb_min(gpu_count, SB_MAX_ORDINALS);
    for (int i = 0; i < gpu_count; i++)
        pthread_mutex_init(&openings[i].lock, NULL);
    return gpu_count ? SB_OK : SB_FAIL(SB_ERROR_UNSUPPORTED, "CUDA finds no GPU");
}

static sb_status open_driver(void) {
    static sb_gpu_opening opening = SB_GPU_OPENING_INIT;
    return sb_gpu_open_once(&opening, start_driver, 0);
}

int sb_cuda_count(void) { return open_driver() == SB_OK ? gpu_count : 0; }

static sb_status start_gpu(int ordinal) {
    sb_cuda_gpu *gpu = &gpus[ordinal];
    CUdevice device;
    gpu->facts.name = gpu->name;
    SB_CUDA_TRY("find a GPU", sb_cu.cuDeviceGet(&device, ordinal));
    SB_CUDA_TRY("name its GPU", sb_cu.cuDeviceGetName(gpu->name, sizeof gpu->name, device));
    SB_TRY(sb_cuda_describe(device, &gpu->facts));
    SB_CUDA_TRY("describe its GPU",
                sb_cu.cuDeviceGetAttribute(&gpu->has_memory_pools,
                                           CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device));
    return sb_cuda_check("make a context", sb_cu.cuDevicePrimaryCtxRetain(&gpu->context, device));
}

sb_status sb_cuda_open(int ordinal) {
    SB_TRY(open_driver());
    if (ordinal >= gpu_count)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "CUDA finds %d GPU%s, counted from 0", gpu_count,
                       gpu_count == 1 ? "" : "s");
    return sb_gpu_open_once(&openings[ordinal], start_gpu, ordinal);
}

/* While any thread is capturing a stream, CUDA by default refuses to let others allocate or wait,
 * and ends that capture if they try. Nothing that is done here needs to be replayed by such a
 * graph, so the thread asks for the relaxed mode. */
sb_status sb_cuda_enter(int ordinal) {
    if (sb_cuda_check("enter its context", sb_cu.cuCtxPushCurrent(gpus[ordinal].context)) != SB_OK)
        return SB_ERROR_SYSTEM;
    callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    sb_cu.cuThreadExchangeStreamCaptureMode(&callers_mode);
    return SB_OK;
}

sb_status sb_cuda_leave(sb_status status) {
    CUcontext popped;
    sb_cu.cuThreadExchangeStreamCaptureMode(&callers_mode);
    sb_cu.cuCtxPopCurrent(&popped);
    return status;
}
