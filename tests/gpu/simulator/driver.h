/* What the files of the simulated driver share. It is a libcuda.so.1 for tests, which runs the
 * kernels' source on the CPU. docs/testing.md says what it checks. */
#ifndef SB_SIMULATOR_DRIVER_H
#define SB_SIMULATOR_DRIVER_H

#include "instructions.h"
#include "tensor_core.h"

#include <atomic>
#include <cuda.h>
#include <functional>
#include <string>
#include <vector>

/* A GPU, which is also its primary context. */
struct CUctx_st {
    const char *name;
    int capability, multiprocessors, shared_bytes;
    sim::TensorCore core;
    int ordinal = 0;
    std::atomic<CUresult> fault{CUDA_SUCCESS}; /* a kernel's, from which no context recovers */
};

struct CUfunc_st {
    CUmodule module;
    std::string name;
    const sim::Kernel *kernel;
    std::atomic<int> most_shared_bytes{48 << 10};
};

#define SIM_TRY(call)                                                                              \
    do {                                                                                           \
        if (const CUresult tried = (call))                                                         \
            return tried;                                                                          \
    } while (0)

/* The driver only gives a code, so the simulator also prints the rule that was broken. */
#define SIM_REQUIRE(condition, error)                                                              \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return sim::refuse(error, __func__, #condition);                                       \
    } while (0)

namespace sim {

using Gpu = CUctx_st;

CUresult refuse(CUresult error, const char *function, const char *rule);

/* Whether SIMULATED_FAULT names this one. */
bool has_fault(const char *name);

/* That of the thread's current context, or null. */
Gpu *current_gpu();

/* Fails if the thread has no current context, or a kernel has broken it. */
CUresult check_context();

struct Allocation {
    char *start = nullptr;
    size_t bytes = 0;
    Gpu *owner = nullptr; /* null for the host's page-locked memory, which every GPU reaches */

    bool holds(const void *address, size_t count) const {
        return count <= bytes && (uintptr_t)address - (uintptr_t)start <= bytes - count;
    }
};

/* The memory starts as bytes of 0xff, which are NaN in every float dtype. */
CUresult allocate(Gpu *owner, size_t bytes, void **memory);
CUresult release(void *memory);

/* The one that holds this address, or an empty one. */
Allocation find_allocation(const void *address);

/* Adds work to a stream. A graph may run it many times. */
CUresult enqueue(CUstream stream, std::function<void()> work);

/* Checks a launch, and gives the work that runs it, with a copy of its parameters. */
CUresult prepare_launch(const CUlaunchConfig &config, CUfunction function, void **parameters,
                        std::function<void()> *work);

/* The kernels that have run so far. Each counts as taking a microsecond. */
extern std::atomic<long> kernels_run;

} // namespace sim

#endif
