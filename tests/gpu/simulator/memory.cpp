/* Allocations and copies. A device address is the host's address of the same bytes. */
#include "driver.h"

#include <cstring>
#include <map>
#include <mutex>

namespace {

enum { ALIGNMENT = 256 };
constexpr size_t LARGEST_ALLOCATION = size_t{8} << 30;

std::mutex lock;
auto &allocations = *new std::map<const void *, sim::Allocation, std::greater<>>;

void *pointer_to(CUdeviceptr address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr): it began as a pointer
}

bool is_on_device(CUdeviceptr address, size_t bytes) {
    return sim::find_allocation(pointer_to(address)).holds(pointer_to(address), bytes);
}

CUresult enqueue_copy(void *to, const void *from, size_t bytes, CUstream stream) {
    return sim::enqueue(stream, [=] { memmove(to, from, bytes); });
}

} // namespace

namespace sim {

CUresult allocate(Gpu *owner, size_t bytes, void **memory) {
    SIM_TRY(check_context());
    SIM_REQUIRE(bytes > 0, CUDA_ERROR_INVALID_VALUE);
    if (bytes > LARGEST_ALLOCATION || (owner && has_fault("full")) ||
        posix_memalign(memory, ALIGNMENT, bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    memset(*memory, 0xff, bytes);
    const std::lock_guard guard(lock);
    allocations[*memory] = {(char *)*memory, bytes, owner};
    return CUDA_SUCCESS;
}

CUresult release(void *memory) {
    const std::lock_guard guard(lock);
    SIM_REQUIRE(allocations.erase(memory), CUDA_ERROR_INVALID_VALUE);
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
    return sim::allocate(sim::current_gpu(), bytes, (void **)address);
}

CUresult cuMemFree(CUdeviceptr address) {
    SIM_REQUIRE(sim::current_gpu(), CUDA_ERROR_INVALID_CONTEXT);
    return sim::release(pointer_to(address));
}

/* An address that is not CUDA's is no error, and gets the attributes' defaults. */
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
    const sim::Allocation found = sim::find_allocation(pointer_to(address));
    for (unsigned i = 0; i < count; i++) {
        switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(void **)values[i] = found.start; break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)values[i] = found.bytes; break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
            *(int *)values[i] = found.owner ? found.owner->ordinal : CU_DEVICE_INVALID;
            break;
        default: return sim::refuse(CUDA_ERROR_INVALID_VALUE, __func__, "a simulated attribute");
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    SIM_REQUIRE(is_on_device(to, bytes), CUDA_ERROR_INVALID_VALUE);
    return enqueue_copy(pointer_to(to), from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    SIM_REQUIRE(is_on_device(from, bytes), CUDA_ERROR_INVALID_VALUE);
    return enqueue_copy(to, pointer_to(from), bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    SIM_REQUIRE(is_on_device(to, bytes) && is_on_device(from, bytes), CUDA_ERROR_INVALID_VALUE);
    return enqueue_copy(pointer_to(to), pointer_to(from), bytes, stream);
}
