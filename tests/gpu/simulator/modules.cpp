/* Modules and launches. The image that the library passes is one of the build's NAME_TYPE.fatbin
 * files. What runs in its place is NAME_TYPE.so, which the host's compiler made of the same source.
 * SIMULATED_PROGRAMS may name a folder to look in first. */
#include "queues.h"
#include "threads.h"

#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <memory>

struct CUmod_st {
    sim::Gpu *gpu;
    void *library;
};

std::atomic<long> sim::kernels_run;

namespace {

namespace fs = std::filesystem;

enum { MOST_PARAMETER_BYTES = 4096, LARGEST_PORTABLE_CLUSTER = 8 };

/* The image's size is not given, so no byte is read after the first that differs. */
bool holds_image(const fs::path &path, const char *image) {
    std::ifstream file(path, std::ios::binary);
    const std::istreambuf_iterator<char> first(file), end;
    return first != end && std::mismatch(first, end, image).first == end;
}

/* The first file that is wanted, in the folder SIMULATED_PROGRAMS or else in the usual one. */
template <class Test> fs::path find_file(const char *usual_folder, Test is_wanted) {
    for (const char *folder : {(const char *)getenv("SIMULATED_PROGRAMS"), usual_folder})
        for (const auto &entry : folder ? fs::directory_iterator(folder) : fs::directory_iterator())
            if (is_wanted(entry.path()))
                return entry.path();
    return {};
}

CUresult copy_parameters(const sim::Kernel &kernel, void **given, sim::Parameters &copy) {
    size_t used = 0;
    for (int i = 0; i < kernel.parameter_count; i++) {
        used = (used + kernel.alignments[i] - 1) / kernel.alignments[i] * kernel.alignments[i];
        SIM_REQUIRE(given[i] && used + kernel.sizes[i] <= MOST_PARAMETER_BYTES,
                    CUDA_ERROR_INVALID_VALUE);
        copy.each[i] = memcpy(copy.bytes + used, given[i], kernel.sizes[i]);
        used += kernel.sizes[i];
    }
    return CUDA_SUCCESS;
}

CUresult check_launch(const sim::Launch &launch) {
    const sim::Index grid = launch.grid;
    SIM_REQUIRE(grid.x >= 1 && grid.x <= INT32_MAX, CUDA_ERROR_INVALID_VALUE);
    SIM_REQUIRE(grid.y >= 1 && grid.y <= 65535 && grid.z >= 1 && grid.z <= 65535,
                CUDA_ERROR_INVALID_VALUE);
    SIM_REQUIRE(launch.threads >= 1 && launch.threads <= launch.function->kernel->most_threads,
                CUDA_ERROR_INVALID_VALUE);
    SIM_REQUIRE(launch.shared_bytes <= (unsigned)launch.function->most_shared_bytes,
                CUDA_ERROR_INVALID_VALUE);
    SIM_REQUIRE(launch.cluster >= 1 && launch.cluster <= LARGEST_PORTABLE_CLUSTER &&
                    grid.x % launch.cluster == 0,
                CUDA_ERROR_INVALID_CLUSTER_SIZE);
    SIM_REQUIRE(launch.cluster == 1 || launch.gpu->capability >= 90,
                CUDA_ERROR_INVALID_CLUSTER_SIZE);
    return CUDA_SUCCESS;
}

void run(const sim::Launch &launch) {
    if (getenv("SIMULATED_LOG"))
        fprintf(stderr, "%s: grid %u x %u x %u, block %d, cluster %d, shared memory %u\n",
                launch.function->name.c_str(), launch.grid.x, launch.grid.y, launch.grid.z,
                launch.threads, launch.cluster, launch.shared_bytes);
    if (sim::has_fault("crash"))
        launch.gpu->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (launch.gpu->fault == CUDA_SUCCESS)
        sim::run_grid(launch);
    sim::kernels_run++;
}

} // namespace

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    SIM_TRY(sim::check_context());
    SIM_REQUIRE(image && (uintptr_t)image % 8 == 0, CUDA_ERROR_INVALID_VALUE);
    const std::string name =
        find_file(IMAGES_FOLDER, [&](const fs::path &path) {
            return path.extension() == ".fatbin" && holds_image(path, (const char *)image);
        }).stem();
    SIM_REQUIRE(!name.empty(), CUDA_ERROR_INVALID_IMAGE);
    if (name.find("_sm90_") != std::string::npos && sim::current_gpu()->capability != 90)
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    const fs::path program = find_file(
        PROGRAMS_FOLDER, [&](const fs::path &path) { return path.filename() == name + ".so"; });
    void *library = program.empty() ? nullptr : dlopen(program.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fprintf(stderr, "simulator: build the target simulated_%s: %s\n", name.c_str(),
                program.empty() ? "it is missing" : dlerror());
        return CUDA_ERROR_FILE_NOT_FOUND;
    }
    *module = new CUmod_st{sim::current_gpu(), library};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    SIM_TRY(sim::check_context());
    const void *kernel = dlsym(module->library, (std::string("simulated_") + name).c_str());
    if (!kernel)
        return sim::refuse(CUDA_ERROR_NOT_FOUND, __func__, name);
    *function = new CUfunc_st{module, name, (const sim::Kernel *)kernel};
    return CUDA_SUCCESS;
}

/* Only nvcc knows one kernel's static shared memory, and it checks that itself. */
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction) {
    SIM_REQUIRE(attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, CUDA_ERROR_INVALID_VALUE);
    *value = 0;
    return sim::check_context();
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    SIM_REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 &&
                    value <= function->module->gpu->shared_bytes,
                CUDA_ERROR_INVALID_VALUE);
    function->most_shared_bytes = value;
    return sim::check_context();
}

CUresult sim::prepare_launch(const CUlaunchConfig &config, CUfunction function, void **parameters,
                             std::function<void()> *work) {
    SIM_TRY(check_context());
    SIM_REQUIRE(function && function->module->gpu == current_gpu(), CUDA_ERROR_INVALID_HANDLE);
    SIM_REQUIRE(config.blockDimY == 1 && config.blockDimZ == 1, CUDA_ERROR_NOT_SUPPORTED);
    const auto launch = std::make_shared<Launch>();
    *launch = {current_gpu(),
               function,
               {config.gridDimX, config.gridDimY, config.gridDimZ},
               (int)config.blockDimX,
               1,
               config.sharedMemBytes,
               {}};
    for (unsigned i = 0; i < config.numAttrs; i++) {
        const CUlaunchAttribute &attribute = config.attrs[i];
        SIM_REQUIRE(attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION &&
                        attribute.value.clusterDim.y == 1 && attribute.value.clusterDim.z == 1,
                    CUDA_ERROR_NOT_SUPPORTED);
        launch->cluster = (int)attribute.value.clusterDim.x;
    }
    SIM_TRY(check_launch(*launch));
    SIM_TRY(copy_parameters(*function->kernel, parameters, launch->parameters));
    *work = [launch] { run(*launch); };
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
    std::function<void()> work;
    SIM_REQUIRE(parameters && !extra, CUDA_ERROR_INVALID_VALUE);
    SIM_TRY(sim::prepare_launch(*config, function, parameters, &work));
    if (!sim::graph_of(config->hStream))
        sim::count("launches");
    return sim::enqueue(config->hStream, work);
}
