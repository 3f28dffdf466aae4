#include "gpu/cuda/launch.h"

#include "gpu/cuda/queue.h"

enum { OLDEST_CAPABILITY = 80, WGMMA_CAPABILITY = 90 };

/* Only the GPUs whose tensor cores have been studied are listed. Any other runs plain code. */
static sb_arithmetic arithmetic_of(int capability) {
    switch (capability) {
    case 80:
    case 86:
    case 89: return SB_ARITHMETIC_AMPERE;
    case 90:
    case 100:
    case 120: return SB_ARITHMETIC_HOPPER;
    default: return SB_ARITHMETIC_IEEE;
    }
}

static sb_status ask(CUdevice device, CUdevice_attribute attribute, int *value) {
    return sb_cuda_check("describe its GPU", sb_cu.cuDeviceGetAttribute(value, attribute, device));
}

sb_status sb_cuda_describe(CUdevice device, sb_gpu_facts *facts) {
    int major, minor;
    SB_TRY(ask(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major));
    SB_TRY(ask(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor));
    facts->capability = 10 * major + minor;
    if (facts->capability < OLDEST_CAPABILITY)
        return SB_FAIL(SB_ERROR_UNSUPPORTED,
                       "%s has compute capability %d.%d, and the kernels need %d.0", facts->name,
                       major, minor, OLDEST_CAPABILITY / 10);
    facts->arithmetic = arithmetic_of(facts->capability);
    facts->has_wgmma = facts->capability == WGMMA_CAPABILITY;
    SB_TRY(ask(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &facts->multiprocessors));
    return ask(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &facts->shared_bytes);
}

sb_status sb_cuda_build(const sb_gpu_program *program, sb_work work, void **module) {
    return sb_cuda_check("load the kernels",
                         sb_cu.cuModuleLoadData((CUmodule *)module, program->images[work]));
}

/* A kernel gets more than 48 KiB of shared memory only if it has asked beforehand. Asking for all
 * of it costs nothing, since a launch takes only what it names. */
static CUresult allow_shared_memory(const sb_gpu_facts *gpu, CUfunction kernel) {
    int static_bytes;
    const CUresult result =
        sb_cu.cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel);
    if (result != CUDA_SUCCESS)
        return result;
    return sb_cu.cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    gpu->shared_bytes - static_bytes);
}

sb_status sb_cuda_find(const sb_gpu_facts *gpu, void *module, const char *name, void **kernel) {
    SB_TRY(sb_cuda_check("find a kernel",
                         sb_cu.cuModuleGetFunction((CUfunction *)kernel, module, name)));
    return sb_cuda_check("give a kernel shared memory", allow_shared_memory(gpu, *kernel));
}

static CUtensorMapSwizzle swizzle_of(int bytes) {
    return bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
           : bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
           : bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                         : CU_TENSOR_MAP_SWIZZLE_NONE;
}

/* A copy only moves bits, so unsigned integers stand for every dtype. */
static CUresult encode(const sb_gpu_map *map, void *address, CUtensorMap *encoded) {
    cuuint64_t shape[SB_GPU_MAP_AXES], strides[SB_GPU_MAP_AXES];
    cuuint32_t box[SB_GPU_MAP_AXES], box_steps[SB_GPU_MAP_AXES];
    for (int axis = 0; axis < map->rank; axis++) {
        shape[axis] = (cuuint64_t)map->shape[axis];
        strides[axis] = (cuuint64_t)sb_gpu_map_stride_bytes(map, axis);
        box[axis] = (cuuint32_t)map->box[axis];
        box_steps[axis] = 1;
    }
    return sb_cu.cuTensorMapEncodeTiled(
        encoded,
        map->element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32,
        (cuuint32_t)map->rank, address, shape, strides + 1, box, box_steps,
        CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(map->swizzle), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

/* The parameters are those of KERNEL in dialect.h, each given by its address. Only a TMA_KERNEL has
 * the last, and the driver reads no more of them than the kernel has. */
sb_status sb_cuda_launch(sb_queue *queue, const sb_gpu_launch *launch) {
    CUtensorMap maps[SB_GPU_MAPS];
    for (int i = 0; i < launch->map_count; i++) {
        const sb_gpu_map *map = &launch->maps[i];
        char *address = (char *)launch->buffers[map->buffer] + launch->values.offsets[map->buffer];
        SB_TRY(sb_cuda_check("encode a tensor map", encode(map, address, &maps[i])));
    }
    void *parameters[SB_GPU_BUFFERS + 3] = {
        [SB_GPU_BUFFERS] = (void *)&launch->values, (void *)launch->arguments, maps};
    for (int i = 0; i < SB_GPU_BUFFERS; i++)
        parameters[i] = (void *)&launch->buffers[i];

    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {launch->cluster, 1, 1}};
    const CUlaunchConfig config = {.gridDimX = launch->blocks,
                                   .gridDimY = launch->grid_y,
                                   .gridDimZ = launch->grid_z,
                                   .blockDimX = launch->threads,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .sharedMemBytes = launch->shared_bytes,
                                   .hStream = queue->handle,
                                   .attrs = &cluster,
                                   .numAttrs = launch->cluster > 1};
    if (queue->is_recording)
        return sb_cuda_record_kernel(queue, &config, launch->kernel, parameters);
    return sb_cuda_check("launch a kernel",
                         sb_cu.cuLaunchKernelEx(&config, launch->kernel, parameters, NULL));
}
