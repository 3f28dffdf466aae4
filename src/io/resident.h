/* A call's operands on a device, as copies of the host's. On the CPU they are the host's own. */
#ifndef SB_IO_RESIDENT_H
#define SB_IO_RESIDENT_H

#include "samebits.h"

/* Starts zeroed, but for the device. Release it after a failure too. */
typedef struct io_resident {
    sb_device device;
    int block_count;
    void *blocks[2 * (SB_MAX_INPUTS + SB_MAX_OUTPUTS)];
} io_resident;

/* Gives NULL for 0 bytes. */
sb_status io_resident_allocate(io_resident *resident, size_t bytes, void **memory);

/* Copies each of the tensors to the device. Those that start at one address still do. */
sb_status io_resident_upload(io_resident *resident, const sb_tensor *hosts, int count,
                             sb_tensor *copies);

sb_status io_resident_download(const sb_tensor *copy, const sb_tensor *host);
void io_resident_release(io_resident *resident);

#endif
