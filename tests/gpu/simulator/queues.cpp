/* Streams, and their capture in graphs. */
#include "queues.h"

#include <map>
#include <set>
#include <thread>
#include <utility>

namespace {

struct Capture {
    cuuint64_t id;
    CUstreamCaptureMode mode;
    std::thread::id thread;
    std::unique_ptr<CUgraph_st> graph;
    bool is_invalidated = false;
};

} // namespace

struct CUstream_st {
    sim::Gpu *gpu;
    bool is_blocking; /* it keeps its order with the legacy stream */
    bool is_legacy = false;
    std::shared_ptr<sim::Task> last = nullptr;
    std::unique_ptr<Capture> capture = nullptr;
};

namespace {

using sim::Task;

/* They are never destroyed, since other threads may still use them while the process exits. */
auto &streams = *new std::set<CUstream>;
auto &legacy_streams = *new std::map<sim::Gpu *, CUstream>;
auto &per_thread_streams = *new std::map<std::pair<sim::Gpu *, std::thread::id>, CUstream>;

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUstream make_stream(bool is_blocking, bool is_legacy) {
    return *streams.insert(new CUstream_st{sim::current_gpu(), is_blocking, is_legacy}).first;
}

/* The special handles stand for streams of the current context. */
CUresult resolve(CUstream *stream) {
    const bool is_legacy = !*stream || *stream == CU_STREAM_LEGACY;
    if (is_legacy || *stream == CU_STREAM_PER_THREAD) {
        sim::Gpu *gpu = sim::current_gpu();
        SIM_REQUIRE(gpu, CUDA_ERROR_INVALID_CONTEXT);
        CUstream &made =
            is_legacy ? legacy_streams[gpu] : per_thread_streams[{gpu, std::this_thread::get_id()}];
        *stream = made = made ? made : make_stream(true, is_legacy);
    }
    SIM_REQUIRE(streams.count(*stream), CUDA_ERROR_INVALID_HANDLE);
    return CUDA_SUCCESS;
}

/* The other streams whose earlier work comes before this one's. */
std::vector<CUstream> tied_to(CUstream stream) {
    std::vector<CUstream> tied;
    for (CUstream other : streams)
        if (other != stream && other->gpu == stream->gpu && stream->is_blocking &&
            other->is_blocking && (stream->is_legacy || other->is_legacy))
            tied.push_back(other);
    return tied;
}

CUresult invalidate(CUstream stream, CUresult error, const char *rule) {
    stream->capture->is_invalidated = true;
    return sim::refuse(error, "a capture", rule);
}

/* Makes a task that follows the stream's work so far. The stream is not being captured. */
CUresult follow(CUstream stream, std::function<void()> work, std::shared_ptr<Task> *task) {
    *task = std::make_shared<Task>(Task{std::move(work), {stream->last}});
    for (CUstream other : tied_to(stream)) {
        if (other->capture)
            return invalidate(other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                              "the legacy stream to be left alone");
        (*task)->after.push_back(other->last);
    }
    return CUDA_SUCCESS;
}

/* A stream's tasks form a long chain, so this keeps a stack of its own. */
void run(const std::shared_ptr<Task> &wanted) {
    std::vector<std::shared_ptr<Task>> stack = {wanted};
    while (!stack.empty()) {
        const std::shared_ptr<Task> task = stack.back();
        if (task && !task->after.empty()) {
            stack.push_back(std::move(task->after.back()));
            task->after.pop_back();
            continue;
        }
        if (task && task->work)
            std::exchange(task->work, nullptr)();
        stack.pop_back();
    }
}

} // namespace

namespace sim {

std::unique_lock<std::recursive_mutex> lock_queues() {
    static auto &mutex = *new std::recursive_mutex;
    return std::unique_lock(mutex);
}

CUresult enqueue_task(CUstream stream, std::function<void()> work, std::shared_ptr<Task> after,
                      std::shared_ptr<Task> *task) {
    const auto lock = lock_queues();
    SIM_TRY(check_context());
    SIM_TRY(resolve(&stream));
    SIM_REQUIRE(stream->gpu == current_gpu(), CUDA_ERROR_INVALID_HANDLE);
    *task = nullptr;
    if (stream->capture) {
        SIM_REQUIRE(!stream->capture->is_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        auto &nodes = stream->capture->graph->nodes;
        nodes.push_back(std::make_shared<CUgraphNode_st>(CUgraphNode_st{std::move(work), {}}));
        if (nodes.size() > 1)
            nodes.back()->after = {nodes.size() - 2};
        return CUDA_SUCCESS;
    }
    SIM_TRY(follow(stream, std::move(work), task));
    (*task)->after.push_back(std::move(after));
    stream->last = *task;
    return CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
    std::shared_ptr<Task> task;
    return enqueue_task(stream, std::move(work), nullptr, &task);
}

void wait_for(const std::shared_ptr<Task> &task) {
    const auto lock = lock_queues();
    const long kernels_before = kernels_run;
    run(task);
    count("waits");
    if (kernels_run != kernels_before)
        count("waits for kernels");
}

CUgraph graph_of(CUstream stream) {
    const auto lock = lock_queues();
    return resolve(&stream) == CUDA_SUCCESS && stream->capture ? stream->capture->graph.get()
                                                               : nullptr;
}

CUresult wait_for_stream(CUstream stream) {
    const auto lock = lock_queues();
    std::shared_ptr<Task> end;
    SIM_TRY(resolve(&stream));
    if (stream->capture)
        return invalidate(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "no wait for its stream");
    SIM_TRY(check_unsafe_call());
    SIM_TRY(follow(stream, nullptr, &end));
    wait_for(end);
    return stream->gpu->fault;
}

CUresult check_unsafe_call() {
    const auto lock = lock_queues();
    CUresult result = CUDA_SUCCESS;
    for (CUstream stream : streams) {
        const Capture *capture = stream->capture.get();
        if (!capture || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
            continue;
        if (capture->thread == std::this_thread::get_id()
                ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                      thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
            result = invalidate(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                "the relaxed mode for an allocation or a wait");
    }
    return result;
}

} // namespace sim

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    const auto lock = sim::lock_queues();
    SIM_TRY(sim::check_context());
    SIM_REQUIRE(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE);
    *stream = make_stream(flags != CU_STREAM_NON_BLOCKING, false);
    return CUDA_SUCCESS;
}

/* Its work still runs, and nothing could wait for it later. */
CUresult cuStreamDestroy(CUstream stream) {
    const auto lock = sim::lock_queues();
    SIM_REQUIRE(streams.count(stream) && !stream->capture, CUDA_ERROR_INVALID_HANDLE);
    run(stream->last);
    streams.erase(stream);
    delete stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    const auto lock = sim::lock_queues();
    SIM_TRY(resolve(&stream));
    *context = stream->gpu;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) { return sim::wait_for_stream(stream); }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    std::swap(*mode, thread_mode);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    static cuuint64_t captures_begun;
    const auto lock = sim::lock_queues();
    SIM_TRY(resolve(&stream));
    SIM_REQUIRE(!stream->is_legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    SIM_REQUIRE(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
    stream->capture = std::make_unique<Capture>(Capture{
        ++captures_begun, mode, std::this_thread::get_id(), std::make_unique<CUgraph_st>()});
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    const auto lock = sim::lock_queues();
    SIM_TRY(resolve(&stream));
    SIM_REQUIRE(stream->capture, CUDA_ERROR_ILLEGAL_STATE);
    SIM_REQUIRE(stream->capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                    stream->capture->thread == std::this_thread::get_id(),
                CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    const std::unique_ptr<Capture> capture = std::move(stream->capture);
    *graph = capture->is_invalidated ? nullptr : capture->graph.release();
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status,
                                              cuuint64_t *id, CUgraph *graph,
                                              const CUgraphNode **dependencies,
                                              size_t *dependency_count) {
    const auto lock = sim::lock_queues();
    SIM_TRY(resolve(&stream));
    SIM_REQUIRE(!dependencies && !dependency_count, CUDA_ERROR_NOT_SUPPORTED);
    for (CUstream other : tied_to(stream))
        SIM_REQUIRE(!other->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    const Capture *capture = stream->capture.get();
    *status = !capture                  ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->is_invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                        : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id && *status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        *id = capture->id;
    if (graph && *status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        *graph = capture->graph.get();
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    return cuStreamGetCaptureInfo_v2(stream, status, nullptr, nullptr, nullptr, nullptr);
}
