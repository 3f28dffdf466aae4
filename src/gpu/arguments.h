/* What the host and the kernels agree on. Like every header that a kernel includes, it is C11,
 * CUDA C and OpenCL C at once. Arguments are all 64 bits wide, so the three lay them out alike. */
#ifndef SB_GPU_ARGUMENTS_H
#define SB_GPU_ARGUMENTS_H

#include "core/dtype_list.h"

#if defined(__CUDACC__) || defined(__OPENCL_VERSION__)
#include "simd/gpu.h"
#else
#include <stdint.h>
#endif

#include "core/bad_index.h"

enum {
    SB_GPU_THREADS = 256, /* in every block of a *.cl file's kernel */
    SB_GPU_BUFFERS = 8,
    SB_GPU_MAPS = 8,
    SB_GPU_AXES = 17,
    SB_GPU_ARGUMENT_BYTES = 3072
};

/* sb_dtype. */
#define GPU_DTYPE(constant, ...) GPU_##constant,
enum { SB_DTYPE_LIST(GPU_DTYPE) };

/* sb_fold_kind. */
enum { GPU_SUM, GPU_PROD, GPU_MAX, GPU_MIN };

/* What changes from one launch to the next. */
typedef struct sb_gpu_values {
    double scalars[4];
    int64_t first_block;             /* a large grid takes several launches */
    int64_t offsets[SB_GPU_BUFFERS]; /* in bytes, since OpenCL cannot point inside a buffer */
    uint64_t stop_flags;             /* the address of the queue's, on CUDA */
    int64_t node;                    /* as in sb_queue */
} sb_gpu_values;

/* As sb_axes. `count` is the number of indices, which may stop short of the last axis's end. */
typedef struct sb_gpu_axes {
    int64_t rank, count;
    struct {
        int64_t length, strides[4];
    } axis[SB_GPU_AXES];
} sb_gpu_axes;

#ifdef __CUDACC__
/* The driver's CUtensorMap, which only TMA reads. */
struct alignas(128) sb_gpu_tensor_map {
    uint64_t opaque[16];
};
#endif

/* A row's tile: each thread of its group holds four quads. */
enum { SB_GPU_QUADS = 4, SB_GPU_HELD = 4 * SB_GPU_QUADS };

#endif
