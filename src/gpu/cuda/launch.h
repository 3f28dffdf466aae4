/* Loading and launching kernels on CUDA. All but sb_cuda_describe need the GPU's context to be
 * current. */
#ifndef SB_GPU_CUDA_LAUNCH_H
#define SB_GPU_CUDA_LAUNCH_H

#include "gpu/cuda/library.h"
#include "gpu/driver.h"

/* Fills in all but the name, which must be set. It fails if the GPU is too old for the kernels. */
sb_status sb_cuda_describe(CUdevice device, sb_gpu_facts *facts);

sb_status sb_cuda_build(const sb_gpu_program *program, sb_work work, void **module);
sb_status sb_cuda_find(const sb_gpu_facts *gpu, void *module, const char *name, void **kernel);
sb_status sb_cuda_launch(sb_queue *queue, const sb_gpu_launch *launch);

#endif
