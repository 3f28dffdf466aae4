/* Allocations and copies. A device address is the host's address of the same bytes. */
#include "queues.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

namespace {

enum { ALIGNMENT = 256 };

/* Of all the GPUs together. It is the host's memory, and a test may allocate until it runs out. */
constexpr size_t CAPACITY = size_t{1} << 30;

std::mutex lock;
size_t bytes_in_use;
auto &allocations = *new std::map<const void *, sim::Allocation, std::greater<>>;

void *pointer_to(CUdeviceptr address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr): it began as a pointer
}

bool is_on_device(CUdeviceptr address, size_t bytes) {
    return sim::find_allocation(pointer_to(address)).holds(pointer_to(address), bytes);
}

bool is_pageable(const void *address) { return !sim::find_allocation(address).start; }

CUresult enqueue_copy(void *to, const void *from, size_t bytes, CUstream stream) {
    return sim::enqueue(stream, [=] { memmove(to, from, bytes); });
}

/* It may wait for the GPU, but nothing may rely on that, so the work stays queued. */
CUresult free_now(void *memory, bool is_hosts) {
    SIM_REQUIRE(sim::current_gpu(), CUDA_ERROR_INVALID_CONTEXT);
    SIM_REQUIRE(!sim::find_allocation(memory).owner == is_hosts, CUDA_ERROR_INVALID_VALUE);
    SIM_TRY(sim::check_unsafe_call());
    const auto queues = sim::lock_queues(); /* so that no kernel is using it */
    sim::wait_for(nullptr);
    return sim::release(memory);
}

/* Whether a capture has allocated this memory for its graph. */
bool is_owned_by(CUgraph graph, const void *memory) {
    return std::any_of(graph->owned.begin(), graph->owned.end(),
                       [=](auto &owned) { return owned.get() == memory; });
}

} // namespace

namespace sim {

CUresult allocate(Gpu *owner, size_t bytes, void **memory) {
    SIM_TRY(check_context());
    SIM_REQUIRE(bytes > 0, CUDA_ERROR_INVALID_VALUE);
    const std::lock_guard guard(lock);
    if (bytes > CAPACITY - bytes_in_use || (owner && has_fault("full")) ||
        posix_memalign(memory, ALIGNMENT, bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    memset(*memory, 0xff, bytes);
    bytes_in_use += bytes;
    allocations[*memory] = {(char *)*memory, bytes, owner};
    return CUDA_SUCCESS;
}

CUresult release(void *memory) {
    const std::lock_guard guard(lock);
    SIM_REQUIRE(allocations.count(memory), CUDA_ERROR_INVALID_VALUE);
    bytes_in_use -= allocations.extract(memory).mapped().bytes;
    free(memory);
    return CUDA_SUCCESS;
}

Allocation find_allocation(const void *address) {
    const std::lock_guard guard(lock);
    const auto found = allocations.lower_bound(address);
    return found != allocations.end() && found->second.holds(address, 1) ? found->second
                                                                         : Allocation{};
}

} // namespace sim

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    SIM_TRY(sim::check_unsafe_call());
    return sim::allocate(sim::current_gpu(), bytes, (void **)address);
}

CUresult cuMemFree(CUdeviceptr address) { return free_now(pointer_to(address), false); }

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned) {
    SIM_TRY(sim::check_unsafe_call());
    return sim::allocate(nullptr, bytes, memory);
}

CUresult cuMemFreeHost(void *memory) { return free_now(memory, true); }

/* Whatever is written before the stream gets here is lost, at each launch if it is a graph's. */
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
    void *memory = nullptr;
    SIM_REQUIRE(!sim::has_fault("no memory pools"), CUDA_ERROR_NOT_SUPPORTED);
    SIM_TRY(sim::allocate(sim::current_gpu(), bytes, &memory));
    if (CUgraph graph = sim::graph_of(stream))
        graph->owned.emplace_back(memory, sim::release);
    *address = (CUdeviceptr)memory;
    sim::count("ordered allocations");
    return sim::enqueue(stream, [=] { memset(memory, 0xff, bytes); });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    const sim::Allocation found = sim::find_allocation(pointer_to(address));
    SIM_REQUIRE(found.owner && found.start == pointer_to(address), CUDA_ERROR_INVALID_VALUE);
    CUgraph graph = sim::graph_of(stream);
    if (!graph)
        return sim::enqueue(stream, [=] { sim::release(found.start); });
    SIM_REQUIRE(is_owned_by(graph, found.start), CUDA_ERROR_INVALID_VALUE);
    return sim::enqueue(stream, [=] { memset(found.start, 0xff, found.bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    SIM_REQUIRE(is_on_device(to, bytes), CUDA_ERROR_INVALID_VALUE);
    return sim::enqueue(stream, [=] { memset(pointer_to(to), value, bytes); });
}

/* An address that is not CUDA's is no error, and gets the attributes' defaults. */
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
    const sim::Allocation found = sim::find_allocation(pointer_to(address));
    for (unsigned i = 0; i < count; i++) {
        switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(void **)values[i] = found.start; break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)values[i] = found.bytes; break;
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            *(unsigned *)values[i] = !found.start  ? 0
                                     : found.owner ? (unsigned)CU_MEMORYTYPE_DEVICE
                                                   : (unsigned)CU_MEMORYTYPE_HOST;
            break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
            *(int *)values[i] = found.owner ? found.owner->ordinal : CU_DEVICE_INVALID;
            break;
        default: return sim::refuse(CUDA_ERROR_INVALID_VALUE, __func__, "a simulated attribute");
        }
    }
    return CUDA_SUCCESS;
}

/* With pageable memory, these two may wait for the stream, and may still return before the bytes
 * have arrived. They do both here. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    SIM_REQUIRE(is_on_device(to, bytes), CUDA_ERROR_INVALID_VALUE);
    if (!is_pageable(from))
        return enqueue_copy(pointer_to(to), from, bytes, stream);
    SIM_TRY(sim::wait_for_stream(stream));
    return sim::enqueue(stream, [to, staged = std::string((const char *)from, bytes)] {
        memcpy(pointer_to(to), staged.data(), staged.size());
    });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    SIM_REQUIRE(is_on_device(from, bytes), CUDA_ERROR_INVALID_VALUE);
    if (is_pageable(to))
        SIM_TRY(sim::wait_for_stream(stream));
    return enqueue_copy(to, pointer_to(from), bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    SIM_REQUIRE(is_on_device(to, bytes) && is_on_device(from, bytes), CUDA_ERROR_INVALID_VALUE);
    return enqueue_copy(pointer_to(to), pointer_to(from), bytes, stream);
}
