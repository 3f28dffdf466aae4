/* The device interface: memory and copies. Kernels come from each operator's descriptor. */
#ifndef SB_CORE_DEVICE_H
#define SB_CORE_DEVICE_H

#include "base/base.h"

enum { SB_DEVICE_COUNT = SB_OPENCL + 1 };

typedef struct sb_driver {
    sb_status (*allocate)(size_t bytes, void **memory);
    void (*release)(void *memory);
    /* Called in stream order; the copy is complete when it returns. */
    sb_status (*copy)(sb_direction direction, void *to, const void *from, size_t bytes);
} sb_driver;

/* Fails, with the reason, for a device that is unknown or cannot be used. */
sb_status sb_find_driver(sb_device device, const sb_driver **driver);

#endif
