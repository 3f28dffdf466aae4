#include "runtime/drivers.h"

#include "base/host.h"
#include "gpu/driver.h"

#include <string.h>

static sb_status cpu_open(void) { return SB_OK; }
static const char *cpu_model(void) { return "this machine's processor"; }

static sb_status cpu_allocate(size_t bytes, void **memory) {
    *memory = sb_allocate(bytes);
    return *memory ? SB_OK : SB_ERROR_MEMORY;
}

static sb_status cpu_copy(sb_direction direction, void *to, const void *from, size_t bytes) {
    (void)direction;
    memmove(to, from, bytes);
    return SB_OK;
}

static const sb_driver cpu_driver = {.open = cpu_open,
                                     .model = cpu_model,
                                     .allocate = cpu_allocate,
                                     .release = sb_free,
                                     .copy = cpu_copy};

static const sb_driver *const drivers[SB_DEVICE_COUNT] = {
    [SB_CPU] = &cpu_driver,
#ifdef SB_WITH_CUDA
    [SB_CUDA] = &sb_cuda.driver,
#endif
#ifdef SB_WITH_GPU
    [SB_OPENCL] = &sb_opencl.driver,
#endif
};

sb_status sb_find_driver(sb_device device, const sb_driver **driver) {
    const char *name = sb_device_name(device);
    if (!name)
        return SB_INVALID("device %d is unknown", (int)device);
    if (sb_device_ordinal(device))
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "device %s cannot be used: only the first is", name);
    if (!(*driver = drivers[device]))
        return SB_FAIL(SB_ERROR_NOT_BUILT, "device %s is not built: %s", name,
                       device == SB_CUDA ? "install NVIDIA's nvcc, and run ./build.sh --cuda"
                                         : "run ./build.sh without --no-gpu");
    const sb_status status = (*driver)->open();
    if (status != SB_OK)
        return SB_FAIL(status, "device %s cannot be used: %s", name, sb_last_error());
    return SB_OK;
}

sb_status sb_check_device_memory(sb_device device, const void *address, size_t bytes) {
    if (!bytes || !drivers[device]->holds || drivers[device]->holds(address, bytes))
        return SB_OK;
    return SB_INVALID("%zu bytes at %p are not within one allocation on %s", bytes, address,
                      sb_device_name(device));
}

int sb_device_available(sb_device device) {
    const sb_driver *driver;
    return sb_find_driver(device, &driver) == SB_OK;
}

int sb_device_count(sb_device kind) { return sb_device_available(kind); }

const char *sb_device_model(sb_device device) {
    const sb_driver *driver;
    return sb_find_driver(device, &driver) == SB_OK ? driver->model() : NULL;
}

sb_status sb_device_alloc(sb_device device, size_t bytes, void **memory) {
    const sb_driver *driver;
    if (!memory)
        return SB_INVALID("sb_device_alloc was given NULL for its result");
    *memory = NULL;
    SB_TRY(sb_find_driver(device, &driver));
    return driver->allocate(bytes, memory);
}

void sb_device_free(sb_device device, void *memory) {
    if (memory && sb_device_available(device))
        drivers[device]->release(memory);
}
