/* The kernels that have been loaded from the embedded programs. */
#ifndef SB_GPU_PROGRAMS_H
#define SB_GPU_PROGRAMS_H

#include "gpu/driver.h"

/* One form of one kernel, on one GPU. */
typedef struct sb_gpu_kernel {
    struct sb_gpu_kernel *next; /* in its program's list */
    const sb_gpu_facts *gpu;
    sb_work work;
    int form;
    void *module, *handle;
    _Atomic enum { SB_GPU_UNTESTED, SB_GPU_PASSED, SB_GPU_FAILED } verdict; /* of its self-test */
    char name[];
} sb_gpu_kernel;

/* Builds the program on its first use. The kernel lasts as long as the process. */
sb_status sb_gpu_find_kernel(sb_device device, sb_gpu_program *program, sb_work work,
                             const char *name, int form, sb_gpu_kernel **kernel);

#endif
