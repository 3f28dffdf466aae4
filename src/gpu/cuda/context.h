/* CUDA's GPUs, each in its primary context, which is the one that the CUDA runtime and PyTorch use
 * too. A context is current only during a call, so the caller's is left as it was. */
#ifndef SB_GPU_CUDA_CONTEXT_H
#define SB_GPU_CUDA_CONTEXT_H

#include "gpu/cuda/library.h"
#include "gpu/driver.h"

#define SB_CUDA_TRY(doing, call) SB_TRY(sb_cuda_check(doing, call))

/* Constant once the GPU is open. */
typedef struct sb_cuda_gpu {
    CUcontext context;
    sb_gpu_facts facts;
    int has_memory_pools;
    char name[256];
} sb_cuda_gpu;

const sb_cuda_gpu *sb_cuda_gpu_at(int ordinal);

sb_status sb_cuda_open(int ordinal);
int sb_cuda_count(void);

/* Every call that needs the GPU lies between these two, which do not nest. The second returns the
 * status that it is given. */
sb_status sb_cuda_enter(int ordinal);
sb_status sb_cuda_leave(sb_status status);

/* The status of `call`, made between those two. */
#define SB_CUDA_WITHIN(ordinal, call)                                                              \
    (sb_cuda_enter(ordinal) == SB_OK ? sb_cuda_leave(call) : SB_ERROR_SYSTEM)
#define SB_CUDA_FOR(queue, call) SB_CUDA_WITHIN(sb_device_ordinal((queue)->device), call)

static inline void *sb_cuda_pointer(CUdeviceptr address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): never followed
}

#endif
