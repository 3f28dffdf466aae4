#include "runtime/drivers.h"

#include "base/host.h"
#include "gpu/driver.h"

static sb_status cpu_open(int ordinal) {
    (void)ordinal;
    return SB_OK;
}

static const char *cpu_model(int ordinal) {
    (void)ordinal;
    return "this machine's processor";
}

static sb_status cpu_allocate(int ordinal, size_t bytes, void **memory) {
    (void)ordinal;
    *memory = sb_allocate(bytes);
    return *memory ? SB_OK : SB_ERROR_MEMORY;
}

static void cpu_release(int ordinal, void *memory) {
    (void)ordinal;
    sb_free(memory);
}

static const sb_driver cpu_driver = {
    .open = cpu_open, .model = cpu_model, .allocate = cpu_allocate, .release = cpu_release};

static const sb_driver *const drivers[SB_DEVICE_COUNT] = {
    [SB_CPU] = &cpu_driver,
#ifdef SB_WITH_CUDA
    [SB_CUDA] = &sb_cuda.driver,
#endif
#ifdef SB_WITH_GPU
    [SB_OPENCL] = &sb_opencl.driver,
#endif
};

static sb_status find_built_driver(sb_device device, const sb_driver **driver) {
    const char *name = sb_device_name(device);
    const sb_device kind = sb_device_kind(device);
    if (!name)
        return SB_INVALID("device %d is unknown", (int)device);
    if (!(*driver = drivers[kind]))
        return SB_FAIL(SB_ERROR_NOT_BUILT, "device %s is not built: %s", name,
                       kind == SB_CUDA ? "install NVIDIA's nvcc, and run ./build.sh --cuda"
                                       : "run ./build.sh without --no-gpu");
    return SB_OK;
}

sb_status sb_find_driver(sb_device device, const sb_driver **driver) {
    SB_TRY(find_built_driver(device, driver));
    const sb_status status = (*driver)->open(sb_device_ordinal(device));
    if (status != SB_OK)
        return SB_FAIL(status, "device %s cannot be used: %s", sb_device_name(device),
                       sb_last_error());
    return SB_OK;
}

sb_status sb_check_device_memory(sb_device device, const void *address, size_t bytes) {
    const sb_device kind = sb_device_kind(device);
    const int ordinal = sb_device_ordinal(device);
    if (!bytes || !drivers[kind]->owner)
        return SB_OK;
    const int owner = drivers[kind]->owner(ordinal, address, bytes);
    if (owner == ordinal)
        return SB_OK;
    if (owner >= 0)
        return SB_INVALID("its memory is on %s:%d, but the device in force is %s",
                          sb_device_name(kind), owner, sb_device_name(device));
    return SB_INVALID("%zu bytes at %p are not within one allocation on %s", bytes, address,
                      sb_device_name(device));
}

int sb_device_available(sb_device device) {
    const sb_driver *driver;
    return sb_find_driver(device, &driver) == SB_OK;
}

int sb_device_count(sb_device kind) {
    const sb_driver *driver;
    if (find_built_driver(kind, &driver) != SB_OK)
        return 0;
    return driver->count ? driver->count() : sb_device_available(kind);
}

const char *sb_device_model(sb_device device) {
    const sb_driver *driver;
    return sb_find_driver(device, &driver) == SB_OK ? driver->model(sb_device_ordinal(device))
                                                    : NULL;
}

sb_status sb_device_alloc(sb_device device, size_t bytes, void **memory) {
    const sb_driver *driver;
    if (!memory)
        return SB_INVALID("sb_device_alloc was given NULL for its result");
    *memory = NULL;
    SB_TRY(sb_find_driver(device, &driver));
    return driver->allocate(sb_device_ordinal(device), bytes, memory);
}

void sb_device_free(sb_device device, void *memory) {
    const sb_driver *driver;
    if (memory && sb_find_driver(device, &driver) == SB_OK)
        driver->release(sb_device_ordinal(device), memory);
}
