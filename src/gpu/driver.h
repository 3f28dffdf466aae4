/* What CUDA and OpenCL add to the device interface: building kernels and launching them. */
#ifndef SB_GPU_DRIVER_H
#define SB_GPU_DRIVER_H

#include "core/driver.h"
#include "core/dtype.h"
#include "gpu/arguments.h"
#include "gpu/tensor_map.h"

/* What a planner may know of a GPU. */
typedef struct sb_gpu_facts {
    const char *name;
    int capability;           /* 80 for CUDA's 8.0. It is 0 on OpenCL, where no *.cu file runs */
    sb_arithmetic arithmetic; /* of its tensor cores; `ieee` if it has none that are known */
    bool has_wgmma;           /* then the *_sm90.cu files run */
    int multiprocessors;
    int shared_bytes; /* the most for one block */
} sb_gpu_facts;

/* A *.cl or *.cu file, as the build embeds it: `sb_gpu_program sb_program_NAME`. A *.cu file has no
 * sources, and its one image is that of f32. */
typedef struct sb_gpu_program {
    const char *name;
    const unsigned char *sources[SB_WORK_COUNT];   /* preprocessed OpenCL C, ending in a zero */
    const unsigned char *images[SB_WORK_COUNT];    /* CUDA fat binaries, or NULL */
    struct sb_gpu_kernel *loaded[SB_DEVICE_COUNT]; /* on first use, for the life of the process */
} sb_gpu_program;

typedef struct sb_gpu_launch {
    void *kernel;
    unsigned blocks;               /* along x */
    void *buffers[SB_GPU_BUFFERS]; /* NULL if unused */
    sb_gpu_values values;          /* whose offsets count from those */
    const void *arguments;
    size_t argument_bytes;

    /* Only a *.cu file's kernels vary in these, so OpenCL ignores them. */
    unsigned grid_y, grid_z, cluster, threads, shared_bytes;
    const sb_gpu_map *maps;
    int map_count;
} sb_gpu_launch;

typedef struct sb_gpu_driver {
    sb_driver driver;
    /* One GPU's facts always have the same address. */
    const sb_gpu_facts *(*facts)(int ordinal);
    sb_status (*build)(int ordinal, const sb_gpu_program *program, sb_work work, void **module);
    sb_status (*find)(int ordinal, void *module, const char *name, void **kernel);
    /* Copies what it is given, and adds the kernel to the queue. */
    sb_status (*launch)(sb_queue *queue, const sb_gpu_launch *launch);
} sb_gpu_driver;

extern const sb_gpu_driver sb_cuda, sb_opencl;

const sb_gpu_driver *sb_gpu_driver_of(sb_device device);

#endif
