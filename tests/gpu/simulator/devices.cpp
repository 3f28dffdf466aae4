/* The GPUs, their contexts, and errors. SIMULATED_GPU lists the GPUs, with commas between. */
#include "driver.h"

#include <cstdio>
#include <cstring>
#include <mutex>
#include <sstream>

namespace {

constexpr sim::TensorCore HOPPER = {16, 25, -133}, AMPERE = {8, 24, -132}, UNKNOWN = {8, 25, -133};

const struct {
    const char *key, *name;
    int capability, multiprocessors, shared_kibibytes;
    sim::TensorCore core;
} models[] = {{"h100", "Simulated H100", 90, 132, 227, HOPPER},
              {"a100", "Simulated A100", 80, 108, 163, AMPERE},
              {"ada", "Simulated L40S", 89, 142, 99, AMPERE},
              {"b200", "Simulated B200", 100, 148, 227, HOPPER},
              {"future", "Simulated future GPU", 150, 200, 99, UNKNOWN},
              {"t4", "Simulated T4", 75, 40, 64, UNKNOWN}};

/* They are never destroyed, since other threads may still use them while the process exits. */
std::vector<sim::Gpu *> &gpus = *new std::vector<sim::Gpu *>;

enum { DEEPEST_CONTEXTS = 16 };
thread_local sim::Gpu *pushed[DEEPEST_CONTEXTS];
thread_local int pushed_count;

void add_gpu(const std::string &key) {
    const char *multiprocessors = getenv("SIMULATED_MULTIPROCESSORS");
    for (const auto &model : models) {
        if (key != model.key)
            continue;
        auto *gpu =
            new sim::Gpu{model.name,
                         model.capability,
                         multiprocessors ? std::stoi(multiprocessors) : model.multiprocessors,
                         model.shared_kibibytes << 10,
                         model.core,
                         (int)gpus.size()};
        if (sim::has_fault("wrong tensor cores"))
            gpu->core.fraction_bits--;
        gpus.push_back(gpu);
    }
}

CUresult check_device(CUdevice device) {
    SIM_REQUIRE(!gpus.empty(), CUDA_ERROR_NOT_INITIALIZED);
    return device >= 0 && device < (int)gpus.size() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

__attribute__((destructor)) void check_that_contexts_were_popped() {
    if (pushed_count) {
        fputs("simulator: a context was left current\n", stderr);
        abort();
    }
}

} // namespace

namespace sim {

CUresult refuse(CUresult error, const char *function, const char *rule) {
    fprintf(stderr, "simulator: %s needs %s\n", function, rule);
    return error;
}

bool has_fault(const char *name) {
    const char *fault = getenv("SIMULATED_FAULT");
    return fault && !strcmp(fault, name);
}

Gpu *current_gpu() { return pushed_count ? pushed[pushed_count - 1] : nullptr; }

CUresult check_context() {
    SIM_REQUIRE(current_gpu(), CUDA_ERROR_INVALID_CONTEXT);
    return current_gpu()->fault;
}

} // namespace sim

CUresult cuInit(unsigned flags) {
    static std::once_flag once;
    SIM_REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    std::call_once(once, [] {
        const char *chosen = getenv("SIMULATED_GPU");
        std::istringstream keys(chosen ? chosen : models[0].key);
        for (std::string key; getline(keys, key, ',');)
            add_gpu(key);
    });
    return gpus.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    switch (error) {
    case CUDA_ERROR_NO_DEVICE: *text = "no device is detected"; break;
    case CUDA_ERROR_OUT_OF_MEMORY: *text = "out of memory"; break;
    case CUDA_ERROR_ILLEGAL_ADDRESS: *text = "an illegal address"; break;
    case CUDA_ERROR_MISALIGNED_ADDRESS: *text = "a misaligned address"; break;
    case CUDA_ERROR_LAUNCH_FAILED: *text = "a kernel failed"; break;
    case CUDA_ERROR_NO_BINARY_FOR_GPU: *text = "no kernel image suits the device"; break;
    default: *text = "the simulator refused the call";
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = (int)gpus.size();
    return check_device(0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    SIM_TRY(check_device(device));
    snprintf(name, length, "%s", gpus[device]->name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    SIM_TRY(check_device(device));
    const sim::Gpu &gpu = *gpus[device];
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = gpu.capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = gpu.capability % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = gpu.multiprocessors; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = gpu.shared_bytes; break;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
        *value = !sim::has_fault("no memory pools");
        break;
    default: return sim::refuse(CUDA_ERROR_INVALID_VALUE, __func__, "a simulated attribute");
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    SIM_TRY(check_device(device));
    *context = gpus[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = sim::current_gpu();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    SIM_REQUIRE(context && pushed_count < DEEPEST_CONTEXTS, CUDA_ERROR_INVALID_CONTEXT);
    pushed[pushed_count++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    SIM_REQUIRE(pushed_count > 0, CUDA_ERROR_INVALID_CONTEXT);
    pushed_count--;
    if (context)
        *context = pushed[pushed_count];
    return CUDA_SUCCESS;
}
