/* Events. Their clock counts kernels, each of which takes a microsecond. */
#include "queues.h"

struct CUevent_st {
    sim::Gpu *gpu;
    bool has_timing;

    /* Of the latest record. */
    bool is_captured = false;
    std::shared_ptr<sim::Task> task = nullptr;
    std::shared_ptr<long> kernels_before = nullptr;
};

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    SIM_TRY(sim::check_context());
    *event = new CUevent_st{sim::current_gpu(), !(flags & CU_EVENT_DISABLE_TIMING)};
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    const auto lock = sim::lock_queues();
    const auto time = std::make_shared<long>();
    SIM_REQUIRE(event && event->gpu == sim::current_gpu(), CUDA_ERROR_INVALID_HANDLE);
    SIM_TRY(sim::enqueue_task(
        stream, [time] { *time = sim::kernels_run; }, nullptr, &event->task));
    event->is_captured = !event->task;
    event->kernels_before = time;
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    const auto lock = sim::lock_queues();
    SIM_REQUIRE(!event->is_captured, CUDA_ERROR_CAPTURED_EVENT);
    SIM_TRY(sim::check_unsafe_call());
    sim::wait_for(event->task);
    return event->gpu->fault;
}

/* The header renames this to a form that drivers before CUDA 12.8 lack. */
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    const auto lock = sim::lock_queues();
    SIM_REQUIRE(start->task && start->has_timing && end->task && end->has_timing,
                CUDA_ERROR_INVALID_HANDLE);
    if (start->task->work || end->task->work)
        return CUDA_ERROR_NOT_READY;
    *milliseconds = (float)(*end->kernels_before - *start->kernels_before) / 1000;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    const auto lock = sim::lock_queues();
    delete event;
    return CUDA_SUCCESS;
}
