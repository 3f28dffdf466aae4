/* OpenCL's buffers have no addresses, so each is given a range of the host's that nothing backs.
 * Views into a tensor then work as on any device, and a stray read from the host faults. */
#include "gpu/opencl/opencl.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef struct allocation {
    char *start;
    size_t bytes;
    cl_mem buffer;
} allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;
static uint64_t bytes_in_use;

/* Ranges that meet are equal. */
static int compare(const void *first, const void *second) {
    const allocation *a = first, *b = second;
    return ((uintptr_t)a->start >= (uintptr_t)b->start + b->bytes) -
           ((uintptr_t)b->start >= (uintptr_t)a->start + a->bytes);
}

static allocation find(const void *address) {
    pthread_mutex_lock(&lock);
    allocation *const *node = tfind(&(allocation){(char *)address, 1, NULL}, &tree, compare);
    const allocation found = node ? **node : (allocation){0};
    pthread_mutex_unlock(&lock);
    return found;
}

cl_mem sb_opencl_buffer(const void *address, size_t *offset) {
    const allocation found = find(address);
    *offset = found.buffer ? (size_t)((const char *)address - found.start) : 0;
    return found.buffer;
}

int sb_opencl_owner(int ordinal, const void *address, size_t bytes) {
    const allocation found = find(address);
    const bool fits =
        found.buffer && bytes <= found.bytes - (size_t)((const char *)address - found.start);
    return fits ? ordinal : -1;
}

static void undo(allocation *made) {
    if (made->buffer)
        sb_cl.clReleaseMemObject(made->buffer);
    if (made->start != MAP_FAILED)
        munmap(made->start, made->bytes);
    free(made);
}

/* Runtimes put off finding the memory until a buffer is used, and some never say no. So the total
 * is kept within the device's size here, and a byte is written at once. */
static int fill_in(allocation *made) {
    int code = SB_CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (made->bytes > sb_cl.memory_bytes - bytes_in_use)
        return code;
    made->buffer =
        sb_cl.clCreateBuffer(sb_cl.context, SB_CL_MEM_READ_WRITE, made->bytes, NULL, &code);
    if (code || (code = sb_cl.clEnqueueWriteBuffer(sb_cl.side_queue, made->buffer, true, 0, 1, "",
                                                   0, NULL, NULL)))
        return code;
    made->start = mmap(NULL, made->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (made->start == MAP_FAILED || !tsearch(made, &tree, compare))
        return SB_CL_OUT_OF_HOST_MEMORY;
    bytes_in_use += made->bytes;
    return 0;
}

/* A queue's memory may outlive any allocator of the embedder's, so the C library's is used. */
sb_status sb_opencl_allocate(int ordinal, size_t bytes, void **memory) {
    allocation *made = malloc(sizeof *made);
    (void)ordinal;
    if (!made)
        return sb_opencl_check("allocate", SB_CL_OUT_OF_HOST_MEMORY);
    *made = (allocation){MAP_FAILED, bytes ? bytes : 1, NULL};
    pthread_mutex_lock(&lock);
    const int code = fill_in(made);
    pthread_mutex_unlock(&lock);
    if (!code) {
        *memory = made->start;
        return SB_OK;
    }
    undo(made);
    if (code == SB_CL_INVALID_BUFFER_SIZE)
        return SB_FAIL(SB_ERROR_MEMORY, "%.200s cannot hold %zu bytes in one allocation",
                       sb_cl.name, bytes);
    if (code == SB_CL_MEM_OBJECT_ALLOCATION_FAILURE || code == SB_CL_OUT_OF_RESOURCES)
        return SB_FAIL(SB_ERROR_MEMORY, "%.200s is out of memory for %zu bytes", sb_cl.name, bytes);
    return sb_opencl_check("allocate", code);
}

void sb_opencl_release(int ordinal, void *memory) {
    (void)ordinal;
    pthread_mutex_lock(&lock);
    allocation *const *node = tfind(&(allocation){memory, 1, NULL}, &tree, compare);
    allocation *found = node ? *node : NULL;
    if (found) {
        tdelete(found, &tree, compare);
        bytes_in_use -= found->bytes;
    }
    pthread_mutex_unlock(&lock);
    if (found)
        undo(found);
}
