/* NVIDIA's driver library, which is loaded when CUDA is first asked for. */
#ifndef SB_GPU_CUDA_LIBRARY_H
#define SB_GPU_CUDA_LIBRARY_H

#include "base/base.h"

#include <cuda.h>

/* From CUDA 12.8 on, the header renames this to a function that earlier drivers lack. */
#ifdef cuEventElapsedTime
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);
#endif

/* From CUDA 13 on, the header has only a later form of this, which drivers before 12.3 lack. */
#if CUDA_VERSION >= 13000
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies,
                                   size_t *dependency_count);
#endif

/* The functions that are used. Each must be in the driver of CUDA 12.0. */
#define SB_CUDA_FUNCTIONS(X)                                                                       \
    X(cuInit)                                                                                      \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemAllocAsync)                                                                             \
    X(cuMemFreeAsync)                                                                              \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemFreeHost)                                                                               \
    X(cuMemsetD8Async)                                                                             \
    X(cuPointerGetAttributes)                                                                      \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamGetCaptureInfo_v2)                                                                   \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleGetFunction)                                                                         \
    X(cuFuncGetAttribute)                                                                          \
    X(cuFuncSetAttribute)                                                                          \
    X(cuTensorMapEncodeTiled)                                                                      \
    X(cuLaunchKernelEx)                                                                            \
    X(cuGraphCreate)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphAddKernelNode)                                                                        \
    X(cuGraphKernelNodeSetAttribute)                                                               \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphExecUpdate)                                                                           \
    X(cuGraphExecDestroy)                                                                          \
    X(cuGraphLaunch)                                                                               \
    X(cuGraphRetainUserObject)                                                                     \
    X(cuUserObjectCreate)                                                                          \
    X(cuUserObjectRelease)                                                                         \
    X(cuEventCreate)                                                                               \
    X(cuEventRecord)                                                                               \
    X(cuEventSynchronize)                                                                          \
    X(cuEventElapsedTime)                                                                          \
    X(cuEventDestroy)

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define SB_CUDA_POINTER(name) __typeof__(name) *name;

typedef struct sb_cuda_library {
    SB_CUDA_FUNCTIONS(SB_CUDA_POINTER)
} sb_cuda_library;

/* Constant once sb_cuda_load has succeeded. */
extern sb_cuda_library sb_cu;

sb_status sb_cuda_load(void);

/* Turns a failure into the message "CUDA cannot `doing`", with the driver's reason. */
sb_status sb_cuda_check(const char *doing, CUresult result);

#endif
