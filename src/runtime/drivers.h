/* The table of devices. */
#ifndef SB_RUNTIME_DRIVERS_H
#define SB_RUNTIME_DRIVERS_H

#include "core/driver.h"

/* Opens the device. It fails, with the reason, for one that is unknown or cannot be used. */
sb_status sb_find_driver(sb_device device, const sb_driver **driver);

/* Fails unless the bytes are the device's. The CPU's cannot be told. */
sb_status sb_check_device_memory(sb_device device, const void *address, size_t bytes);

#endif
