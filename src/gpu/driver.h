/* What CUDA and OpenCL add to the device interface: building kernels and launching them. */
#ifndef SB_GPU_DRIVER_H
#define SB_GPU_DRIVER_H

#include "core/driver.h"
#include "core/dtype.h"
#include "gpu/arguments.h"

enum { SB_GPU_KERNELS_IN_PROGRAM = 12 };

/* A *.cl file, as the build embeds it: `sb_gpu_program sb_program_NAME`. */
typedef struct sb_gpu_program {
    const char *name;
    const unsigned char *sources[SB_WORK_COUNT]; /* preprocessed OpenCL C, ending in a zero */
    const unsigned char *images[SB_WORK_COUNT];  /* CUDA fat binaries, or NULL */
    struct sb_gpu_module {
        void *handle;
        const char *names[SB_GPU_KERNELS_IN_PROGRAM];
        void *kernels[SB_GPU_KERNELS_IN_PROGRAM];
    } loaded[SB_DEVICE_COUNT][SB_WORK_COUNT]; /* on first use, for the life of the process */
} sb_gpu_program;

typedef struct sb_gpu_launch {
    void *kernel;
    unsigned blocks;
    void *buffers[SB_GPU_BUFFERS]; /* NULL if unused */
    sb_gpu_values values;          /* whose offsets count from those */
    const void *arguments;
    size_t argument_bytes;
} sb_gpu_launch;

typedef struct sb_gpu_driver {
    sb_driver driver;
    sb_status (*build)(const sb_gpu_program *program, sb_work work, void **module);
    sb_status (*find)(void *module, const char *name, void **kernel);
    /* Copies what it is given, and adds the kernel to the thread's queue. */
    sb_status (*launch)(const sb_gpu_launch *launch);
} sb_gpu_driver;

extern const sb_gpu_driver sb_cuda, sb_opencl;

#endif
