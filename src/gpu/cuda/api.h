/* The part of CUDA's driver API that is used, under the names that libcuda exports.
 * tests/gpu/cuda_api.c holds every line to NVIDIA's cuda.h. */
#ifndef SB_GPU_CUDA_API_H
#define SB_GPU_CUDA_API_H

#include <stddef.h>

typedef unsigned long long cu_address;
typedef struct CUctx_st *cu_context;
typedef struct CUmod_st *cu_module;
typedef struct CUfunc_st *cu_function;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;

#define SB_CUDA_FUNCTIONS(X)                                                                       \
    X(unsigned, cuInit, (unsigned))                                                                \
    X(unsigned, cuGetErrorString, (unsigned, const char **))                                       \
    X(unsigned, cuDeviceGet, (int *, int))                                                         \
    X(unsigned, cuDeviceGetName, (char *, int, int))                                               \
    X(unsigned, cuDeviceGetAttribute, (int *, unsigned, int))                                      \
    X(unsigned, cuDevicePrimaryCtxRetain, (cu_context *, int))                                     \
    X(unsigned, cuCtxPushCurrent_v2, (cu_context))                                                 \
    X(unsigned, cuCtxPopCurrent_v2, (cu_context *))                                                \
    X(unsigned, cuMemAlloc_v2, (cu_address *, size_t))                                             \
    X(unsigned, cuMemFree_v2, (cu_address))                                                        \
    X(unsigned, cuPointerGetAttributes, (unsigned, unsigned *, void **, cu_address))               \
    X(unsigned, cuMemcpyHtoDAsync_v2, (cu_address, const void *, size_t, cu_stream))               \
    X(unsigned, cuMemcpyDtoHAsync_v2, (void *, cu_address, size_t, cu_stream))                     \
    X(unsigned, cuMemcpyDtoDAsync_v2, (cu_address, cu_address, size_t, cu_stream))                 \
    X(unsigned, cuStreamSynchronize, (cu_stream))                                                  \
    X(unsigned, cuModuleLoadData, (cu_module *, const void *))                                     \
    X(unsigned, cuModuleGetFunction, (cu_function *, cu_module, const char *))                     \
    X(unsigned, cuLaunchKernel,                                                                    \
      (cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
       cu_stream, void **, void **))                                                               \
    X(unsigned, cuEventCreate, (cu_event *, unsigned))                                             \
    X(unsigned, cuEventRecord, (cu_event, cu_stream))                                              \
    X(unsigned, cuEventElapsedTime, (float *, cu_event, cu_event))                                 \
    X(unsigned, cuEventDestroy_v2, (cu_event))

/* Each is SB_ and then NVIDIA's name. */
#define SB_CUDA_CONSTANTS(X)                                                                       \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                 \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                            \
    X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                                                   \
    X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                                         \
    X(CU_EVENT_DEFAULT, 0)

#define SB_CUDA_CONSTANT(name, value) SB_##name = (value),
enum { SB_CUDA_CONSTANTS(SB_CUDA_CONSTANT) };

#define SB_CU_STREAM_PER_THREAD ((cu_stream)2)

#endif
