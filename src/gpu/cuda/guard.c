/* The memory through which kernels stop a queue, and tell the host why. */
#include "gpu/cuda/queue.h"

#include <string.h>

sb_status sb_cuda_open_guard(sb_cuda_guard *guard) {
    CUdeviceptr flags;
    void *report;
    SB_CUDA_TRY("allocate", sb_cu.cuMemAlloc(&flags, sizeof(sb_stop_flags)));
    guard->flags = sb_cuda_pointer(flags);
    SB_CUDA_TRY("lock memory",
                sb_cu.cuMemHostAlloc(&report, sizeof(sb_bad_index), CU_MEMHOSTALLOC_DEVICEMAP));
    guard->report = memset(report, 0, sizeof(sb_bad_index));
    return SB_OK;
}

void sb_cuda_close_guard(const sb_cuda_guard *guard) {
    if (guard->flags)
        sb_cu.cuMemFree((uintptr_t)guard->flags);
    if (guard->report)
        sb_cu.cuMemFreeHost(guard->report);
}

sb_status sb_cuda_clear_flags(const sb_cuda_guard *guard, CUstream stream) {
    return sb_cuda_check(
        "clear a queue's flags",
        sb_cu.cuMemsetD8Async((uintptr_t)guard->flags, 0, sizeof(sb_stop_flags), stream));
}

void sb_cuda_use_guard(sb_queue *queue, const sb_cuda_guard *guard) {
    queue->flags = guard->flags;
    queue->report = guard->report;
}

bool sb_cuda_has_report(const sb_cuda_guard *guard) {
    return __atomic_load_n(&guard->report->is_set, __ATOMIC_ACQUIRE);
}

bool sb_cuda_take_report(const sb_cuda_guard *guard, sb_bad_index *found) {
    if (!sb_cuda_has_report(guard))
        return false;
    *found = *guard->report;
    __atomic_store_n(&guard->report->is_set, 0, __ATOMIC_RELEASE);
    return true;
}
