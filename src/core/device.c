#include "core/device.h"

#include "base/host.h"

#include <string.h>

static sb_status cpu_allocate(size_t bytes, void **memory) {
    *memory = sb_allocate(bytes);
    return *memory ? SB_OK : SB_ERROR_MEMORY;
}

static sb_status cpu_copy(sb_direction direction, void *to, const void *from, size_t bytes) {
    (void)direction;
    memmove(to, from, bytes);
    return SB_OK;
}

static const sb_driver cpu_driver = {cpu_allocate, sb_free, cpu_copy};

static const struct {
    const char *name;
    const sb_driver *driver;
} devices[SB_DEVICE_COUNT] = {{"cpu", &cpu_driver}, {"cuda", NULL}, {"opencl", NULL}};

const char *sb_device_name(sb_device device) {
    return (unsigned)device < SB_DEVICE_COUNT ? devices[device].name : NULL;
}

int sb_device_available(sb_device device) {
    return sb_device_name(device) && devices[device].driver;
}

sb_status sb_find_driver(sb_device device, const sb_driver **driver) {
    if (!sb_device_name(device))
        return SB_INVALID("device %d is unknown", (int)device);
    *driver = devices[device].driver;
    if (!*driver)
        return SB_FAIL(SB_ERROR_NOT_BUILT, "device %s is not built: this release runs on cpu only",
                       devices[device].name);
    return SB_OK;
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
        devices[device].driver->release(memory);
}
