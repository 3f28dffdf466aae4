/* A libcuda.so.1 that runs no kernel, for the host's side of the CUDA driver. It is compiled
 * against NVIDIA's cuda.h, ends the process at any call that breaks that header's rules, and prints
 * each launch. FAKE_CUDA chooses a fault: "no device", "old", "full" or "crash". */
#include "gpu/arguments.h"

#include <assert.h>
#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

struct CUevent_st {
    int unused;
};

enum { MOST = 256, FAT_BINARY = (int)0xba55ed50 };

static struct CUctx_st { bool started; } context;
static _Thread_local int pushed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block {
    char *start;
    size_t bytes;
} blocks[MOST];
static _Atomic int launches, events;

static bool has_fault(const char *name) {
    const char *fault = getenv("FAKE_CUDA");
    return fault && !strcmp(fault, name);
}

static void in_stream(CUstream stream) { assert(pushed && stream == CU_STREAM_PER_THREAD); }

static struct block find(CUdeviceptr address) {
    struct block found = {0};
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MOST; i++)
        if (address - (CUdeviceptr)blocks[i].start < blocks[i].bytes)
            found = blocks[i];
    pthread_mutex_unlock(&lock);
    return found;
}

static char *on_device(CUdeviceptr address, size_t bytes) {
    const struct block found = find(address);
    assert(found.start && address + bytes <= (CUdeviceptr)found.start + found.bytes);
    return found.start + (address - (CUdeviceptr)found.start);
}

__attribute__((destructor)) static void check_balance(void) { assert(!pushed && !events); }

CUresult cuInit(unsigned flags) {
    assert(!flags);
    context.started = true;
    return has_fault("no device") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == CUDA_ERROR_NO_DEVICE ? "no device is detected" : "an illegal address";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    assert(context.started);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    snprintf(name, (size_t)length, "Mock GPU %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    assert(attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR && !device);
    *value = has_fault("old") ? 7 : 9;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *retained, CUdevice device) {
    assert(!device);
    *retained = &context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext given) {
    assert(given == &context);
    pushed++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *popped) {
    assert(pushed > 0);
    pushed--;
    *popped = &context;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    assert(pushed && bytes);
    if (has_fault("full"))
        return CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_lock(&lock);
    struct block *spare = blocks;
    while (spare->start)
        spare++;
    *spare = (struct block){aligned_alloc(256, (bytes + 255) / 256 * 256), bytes};
    *address = (CUdeviceptr)spare->start;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    assert(pushed && (CUdeviceptr)find(address).start == address);
    pthread_mutex_lock(&lock);
    struct block *freed = blocks;
    while ((CUdeviceptr)freed->start != address)
        freed++;
    free(freed->start);
    *freed = (struct block){0};
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data,
                                CUdeviceptr address) {
    const struct block found = find(address);
    for (unsigned i = 0; i < count; i++) {
        if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            *(size_t *)data[i] = found.bytes;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            *(CUdeviceptr *)data[i] = (CUdeviceptr)found.start;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    in_stream(stream);
    memcpy(on_device(to, bytes), from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    in_stream(stream);
    memcpy(to, on_device(from, bytes), bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return cuMemcpyHtoDAsync(to, on_device(from, bytes), bytes, stream);
}

CUresult cuStreamSynchronize(CUstream stream) {
    in_stream(stream);
    return launches && has_fault("crash") ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    assert(pushed && (uintptr_t)image % 8 == 0 && *(const int *)image == FAT_BINARY);
    *module = (CUmodule)image;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    assert(pushed && module);
    *function = (CUfunction)name;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    const sb_gpu_values *values = parameters[SB_GPU_BUFFERS];
    in_stream(stream);
    assert(grid_y * grid_z * block_y * block_z == 1 && !shared_bytes && !extra);
    fprintf(stderr, "%s: grid %u, block %u, scalar %g, argument %d, buffers of",
            (const char *)function, grid_x, block_x, values->scalars[0],
            (int)*(const int64_t *)parameters[SB_GPU_BUFFERS + 1]);
    for (int i = 0; i < SB_GPU_BUFFERS; i++)
        fprintf(stderr, " %zu", find(*(const CUdeviceptr *)parameters[i]).bytes);
    fputc('\n', stderr);
    launches++;
    return CUDA_SUCCESS;
}

/* An event holds the number of launches before it, and each of those takes a microsecond. */
CUresult cuEventCreate(CUevent *event, unsigned flags) {
    assert(pushed && !(flags & CU_EVENT_DISABLE_TIMING));
    events++;
    *event = malloc(sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    in_stream(stream);
    *(int *)event = launches;
    return CUDA_SUCCESS;
}

/* The header renames this to a form that drivers before CUDA 12.8 lack. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    *milliseconds = (float)(*(int *)end - *(int *)start) / 1000;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    events--;
    free(event);
    return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
