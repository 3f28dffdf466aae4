/* The device interface: memory, copies and waiting. Kernels come from each operator's descriptor,
 * and streams, events and graphs from the runtime. docs/adding-a-device.md walks through it.
 *
 * Each thread has a queue of its own on a device, which runs in order. Device addresses obey
 * pointer arithmetic within an allocation, though the host may not be able to read them. */
#ifndef SB_CORE_DRIVER_H
#define SB_CORE_DRIVER_H

#include "core/device.h"

typedef struct sb_driver {
    /* Comes before any other use, and often. It fails, with the reason, if the device is unfit. */
    sb_status (*open)(void);
    const char *(*model)(void);

    /* Running out is SB_ERROR_MEMORY, and changes nothing. */
    sb_status (*allocate)(size_t bytes, void **memory);
    void (*release)(void *memory);
    /* It follows the thread's queue, and is complete when it returns. */
    sb_status (*copy)(sb_direction direction, void *to, const void *from, size_t bytes);

    /* The rest is NULL for the CPU, whose kernels are done when they return. */

    /* Whether these bytes lie within one allocation on the device. */
    bool (*holds)(const void *address, size_t bytes);
    /* Waits for the thread's queue. */
    sb_status (*finish)(void);
    /* Stopping waits too, and gives the device's own time for the kernels queued in between. */
    sb_status (*start_timer)(void);
    sb_status (*stop_timer)(double *seconds);
} sb_driver;

#endif
