/* What the files of the OpenCL driver share. */
#ifndef SB_GPU_OPENCL_OPENCL_H
#define SB_GPU_OPENCL_OPENCL_H

#include "gpu/loading.h"
#include "gpu/opencl/api.h"

/* Constant once the device is open. */
typedef struct sb_opencl_device {
    struct {
        SB_OPENCL_FUNCTIONS(SB_GPU_POINTER)
    };
    cl_device_id device;
    cl_context context;
    uint64_t memory_bytes;
    char name[1024];
} sb_opencl_device;

extern sb_opencl_device sb_cl;

sb_status sb_opencl_open(void);
sb_status sb_opencl_check(const char *doing, int code);

/* The calling thread's. */
sb_status sb_opencl_queue(cl_command_queue *queue);

sb_status sb_opencl_allocate(size_t bytes, void **memory);
void sb_opencl_release(void *memory);
bool sb_opencl_holds(const void *address, size_t bytes);
sb_status sb_opencl_copy(sb_direction direction, void *to, const void *from, size_t bytes);

/* The buffer that an address stands for, or NULL; and the address's offset in it. */
cl_mem sb_opencl_buffer(const void *address, size_t *offset);

#endif
