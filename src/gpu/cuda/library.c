#include "gpu/cuda/library.h"

#include "gpu/loading.h"

sb_cuda_library sb_cu;

/* The header's macros expand first, so cuMemAlloc is looked up as cuMemAlloc_v2. */
#define QUOTED(name) #name
#define EXPORTED_NAME(name) QUOTED(name),

sb_status sb_cuda_load(void) {
    static const char *const names[] = {SB_CUDA_FUNCTIONS(EXPORTED_NAME) NULL};
    return sb_gpu_load("libcuda.so.1", "install NVIDIA's driver", names, &sb_cu);
}

sb_status sb_cuda_check(const char *doing, CUresult result) {
    const char *text = NULL;
    if (result == CUDA_SUCCESS)
        return SB_OK;
    sb_cu.cuGetErrorString(result, &text);
    return SB_FAIL(result == CUDA_ERROR_OUT_OF_MEMORY ? SB_ERROR_MEMORY : SB_ERROR_SYSTEM,
                   "CUDA cannot %s: %s (error %d)", doing, text ? text : "unknown", (int)result);
}
