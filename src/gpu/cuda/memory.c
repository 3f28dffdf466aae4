/* A GPU's memory, and copies to and from it. */
#include "gpu/cuda/queue.h"

#include <string.h>

static sb_status check_allocation(int ordinal, size_t bytes, CUresult result) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return SB_FAIL(SB_ERROR_MEMORY, "%s is out of memory for %zu bytes",
                       sb_cuda_gpu_at(ordinal)->name, bytes);
    return sb_cuda_check("allocate", result);
}

sb_status sb_cuda_allocate(int ordinal, size_t bytes, void **memory) {
    CUdeviceptr address;
    SB_TRY(check_allocation(ordinal, bytes, sb_cu.cuMemAlloc(&address, bytes ? bytes : 1)));
    *memory = sb_cuda_pointer(address);
    return SB_OK;
}

/* Nobody reads the status of a release, so it leaves the message of any earlier failure alone. */
sb_status sb_cuda_release(void *memory) {
    sb_cu.cuMemFree((uintptr_t)memory);
    return SB_OK;
}

/* An address that is not CUDA's gets a range of zeros. */
sb_status sb_cuda_find_owner(const void *address, size_t bytes, int *owner) {
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    CUdeviceptr first = 0;
    size_t size = 0;
    SB_CUDA_TRY("look up an address",
                sb_cu.cuPointerGetAttributes(SB_COUNT(asked), asked,
                                             (void *[]){&first, &size, owner}, (uintptr_t)address));
    if (bytes > size || (uintptr_t)address - first > size - bytes)
        *owner = -1;
    return SB_OK;
}

static bool has_pools(const sb_queue *queue) {
    return sb_cuda_gpu_at(sb_device_ordinal(queue->device))->has_memory_pools;
}

/* In a capture, the memory is the graph's. Some virtual GPUs have no pools, and have to wait. */
sb_status sb_cuda_allocate_in_order(sb_queue *queue, size_t bytes, void **memory) {
    const int ordinal = sb_device_ordinal(queue->device);
    CUdeviceptr address;
    if (!has_pools(queue) && queue->is_captured)
        return SB_FAIL(SB_ERROR_UNSUPPORTED,
                       "%s has no memory pools, so a CUDA graph cannot hold a borrowed workspace; "
                       "use a plan, with a workspace of its own",
                       sb_cuda_gpu_at(ordinal)->name);
    if (!has_pools(queue))
        return sb_cuda_allocate(ordinal, bytes, memory);
    SB_TRY(check_allocation(ordinal, bytes, sb_cu.cuMemAllocAsync(&address, bytes, queue->handle)));
    *memory = sb_cuda_pointer(address);
    return SB_OK;
}

sb_status sb_cuda_release_in_order(sb_queue *queue, void *memory) {
    if (has_pools(queue)) {
        sb_cu.cuMemFreeAsync((uintptr_t)memory, queue->handle);
        return SB_OK;
    }
    sb_cu.cuStreamSynchronize(queue->handle);
    return sb_cuda_release(memory);
}

sb_status sb_cuda_copy(sb_queue *queue, sb_direction direction, void *to, const void *from,
                       size_t bytes) {
    CUstream stream = queue->handle;
    return sb_cuda_check(
        "copy", direction == SB_TO_DEVICE
                    ? sb_cu.cuMemcpyHtoDAsync((uintptr_t)to, from, bytes, stream)
                : direction == SB_TO_HOST
                    ? sb_cu.cuMemcpyDtoHAsync(to, (uintptr_t)from, bytes, stream)
                    : sb_cu.cuMemcpyDtoDAsync((uintptr_t)to, (uintptr_t)from, bytes, stream));
}

/* Makes the current stage one with room. It waits only if the whole ring is on its way. */
static sb_status find_room(sb_cuda_staging *staging, CUstream stream) {
    struct sb_cuda_stage *stage = &staging->stages[staging->current];
    if (staging->used == SB_CUDA_STAGE_BYTES) {
        if (!stage->emptied)
            SB_CUDA_TRY("copy", sb_cu.cuEventCreate(&stage->emptied, CU_EVENT_DISABLE_TIMING));
        SB_CUDA_TRY("copy", sb_cu.cuEventRecord(stage->emptied, stream));
        stage->is_in_use = true;
        staging->current = (staging->current + 1) % SB_CUDA_STAGES;
        staging->used = 0;
        stage = &staging->stages[staging->current];
    }
    if (stage->is_in_use)
        SB_CUDA_TRY("copy", sb_cu.cuEventSynchronize(stage->emptied));
    stage->is_in_use = false;
    if (!stage->memory)
        SB_CUDA_TRY("lock memory", sb_cu.cuMemHostAlloc(&stage->memory, SB_CUDA_STAGE_BYTES, 0));
    return SB_OK;
}

static bool is_pageable(const void *address) {
    CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    sb_cu.cuPointerGetAttributes(1, &asked, (void *[]){&type}, (uintptr_t)address);
    return !type;
}

/* The driver may wait for the stream before it copies from pageable memory, so that is staged here.
 * Page-locked memory is read in the stream's order, since earlier work may be filling it. */
sb_status sb_cuda_upload(sb_queue *queue, void *to, const void *from, size_t bytes) {
    sb_cuda_staging *staging = &sb_cuda_queue_of(queue)->staging;
    if (!is_pageable(from))
        return sb_cuda_copy(queue, SB_TO_DEVICE, to, from, bytes);
    for (size_t done = 0, piece; done < bytes; done += piece) {
        SB_TRY(find_room(staging, queue->handle));
        char *room = (char *)staging->stages[staging->current].memory + staging->used;
        piece =
            (size_t)sb_min((int64_t)(bytes - done), SB_CUDA_STAGE_BYTES - (int64_t)staging->used);
        memcpy(room, (const char *)from + done, piece);
        staging->used += (size_t)sb_round_up((int64_t)piece, SB_CACHE_LINE);
        SB_TRY(sb_cuda_copy(queue, SB_TO_DEVICE, (char *)to + done, room, piece));
    }
    return SB_OK;
}

void sb_cuda_rewind_staging(sb_cuda_staging *staging) {
    for (int i = 0; i < SB_CUDA_STAGES; i++)
        staging->stages[i].is_in_use = false;
    staging->current = 0;
    staging->used = 0;
}

void sb_cuda_close_staging(sb_cuda_staging *staging) {
    for (int i = 0; i < SB_CUDA_STAGES; i++) {
        if (staging->stages[i].memory)
            sb_cu.cuMemFreeHost(staging->stages[i].memory);
        if (staging->stages[i].emptied)
            sb_cu.cuEventDestroy(staging->stages[i].emptied);
    }
}
