/* What the files of the OpenCL driver share. */
#ifndef SB_GPU_OPENCL_OPENCL_H
#define SB_GPU_OPENCL_OPENCL_H

#include "core/driver.h"
#include "gpu/loading.h"
#include "gpu/opencl/api.h"

/* Constant once the device is open. */
typedef struct sb_opencl_device {
    struct {
        SB_OPENCL_FUNCTIONS(SB_GPU_POINTER)
    };
    cl_device_id device;
    cl_context context;
    cl_command_queue side_queue; /* for what must not wait for any kernel */
    uint64_t memory_bytes;
    char name[1024];
} sb_opencl_device;

extern sb_opencl_device sb_cl;

typedef struct sb_opencl_queue {
    sb_queue queue;
    size_t staged_bytes; /* of the uploads since the last wait */
    bool is_flag_unread; /* the latest kernel may have stopped the queue */
    bool is_stopped;     /* so no kernel is launched until the next wait */
    bool is_timing;
    cl_event first, last; /* of the timed kernels; `last` is NULL until there is a second */
} sb_opencl_queue;

sb_status sb_opencl_open(int ordinal);
sb_status sb_opencl_check(const char *doing, int code);

/* These are the members of sb_driver that have their names. */

sb_status sb_opencl_allocate(int ordinal, size_t bytes, void **memory);
void sb_opencl_release(int ordinal, void *memory);
int sb_opencl_owner(int ordinal, const void *address, size_t bytes);

sb_status sb_opencl_open_queue(sb_queue *queue);
void sb_opencl_close_queue(sb_queue *queue);
sb_status sb_opencl_finish(sb_queue *queue, sb_bad_index *found);
sb_status sb_opencl_copy(sb_queue *queue, sb_direction direction, void *to, const void *from,
                         size_t bytes);
sb_status sb_opencl_upload(sb_queue *queue, void *to, const void *from, size_t bytes);
sb_status sb_opencl_allocate_in_order(sb_queue *queue, size_t bytes, void **memory);
void sb_opencl_release_in_order(sb_queue *queue, void *memory);

/* The buffer that an address stands for, or NULL; and the address's offset in it. */
cl_mem sb_opencl_buffer(const void *address, size_t *offset);

#endif
