/* Streams and events. Work runs as soon as it is queued. */
#include "driver.h"

struct CUstream_st {};

struct CUevent_st {
    long kernels_before = 0;
};

CUresult sim::enqueue(CUstream, std::function<void()> work) {
    SIM_TRY(check_context());
    work();
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
    SIM_TRY(sim::check_context());
    *stream = new CUstream_st;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    delete stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream) { return sim::check_context(); }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    static thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
    std::swap(*mode, current);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    SIM_TRY(sim::check_context());
    *event = new CUevent_st;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    return sim::enqueue(stream, [=] { event->kernels_before = sim::kernels_run; });
}

#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    *milliseconds = (float)(end->kernels_before - start->kernels_before) / 1000;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    delete event;
    return CUDA_SUCCESS;
}
