/* launch KERNEL [NAME=NUMBER]: runs a kernel of mistakes_sm90.cu on the simulated driver, with at
 * most one of the numbers below changed, and prints the first error's code, or 0. */
#include "gpu/arguments.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *change = "";

static int64_t number(const char *name, int64_t usual) {
    const size_t length = strlen(name);
    return !strncmp(change, name, length) && change[length] == '='
               ? strtoll(change + length + 1, NULL, 0)
               : usual;
}

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const CUresult tried = (call);                                                             \
        if (tried != CUDA_SUCCESS)                                                                 \
            return tried;                                                                          \
    } while (0)

static CUresult encode(CUtensorMap *map, char *buffer) {
    return cuTensorMapEncodeTiled(
        map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, buffer + number("offset", 0),
        (cuuint64_t[]){64, number("rows", 64)}, (cuuint64_t[]){number("stride", 128)},
        (cuuint32_t[]){number("box_columns", 64), number("box_rows", 64)}, (cuuint32_t[]){1, 1},
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static CUresult launch(const char *name) {
    static _Alignas(8) const char image[] = "mistakes";
    CUmodule module;
    CUfunction kernel;
    CUtensorMap maps[SB_GPU_MAPS];
    char *buffer, *flags;
    TRY(cuModuleLoadData(&module, image));
    TRY(cuModuleGetFunction(&kernel, module, name));
    TRY(cuMemAlloc((CUdeviceptr *)&buffer, 8192));
    TRY(cuMemAlloc((CUdeviceptr *)&flags, 256));
    TRY(cuMemsetD8Async((CUdeviceptr)flags, 0, 256, NULL));
    TRY(encode(maps, buffer));

    sb_gpu_values values = {.stop_flags = (int64_t)flags};
    int64_t errs = number("errs", 0);
    void *parameters[SB_GPU_BUFFERS + 3] = {[SB_GPU_BUFFERS] = &values, &errs, maps};
    for (int i = 0; i < SB_GPU_BUFFERS; i++)
        parameters[i] = &buffer;
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {2, 1, 1}};
    const CUlaunchConfig config = {.gridDimX = number("grid_x", 2),
                                   .gridDimY = number("grid_y", 1),
                                   .gridDimZ = 1,
                                   .blockDimX = number("threads", 256),
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .sharedMemBytes = number("shared_bytes", 16384),
                                   .attrs = &cluster,
                                   .numAttrs = 1};
    TRY(cuLaunchKernelEx(&config, kernel, parameters, NULL));
    return cuStreamSynchronize(NULL);
}

int main(int count, char **words) {
    CUcontext context;
    change = count > 2 ? words[2] : "";
    if (count < 2 || cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
        cuCtxPushCurrent(context))
        return 1;
    printf("%d\n", (int)launch(words[1]));
    return cuCtxPopCurrent(&context) != CUDA_SUCCESS;
}
