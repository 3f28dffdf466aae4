/* A whole file in memory, read-only. Only the pages that are touched get read. */
#ifndef SB_IO_MAPPING_H
#define SB_IO_MAPPING_H

#include "samebits.h"

typedef struct io_mapping {
    const unsigned char *bytes; /* NULL for an empty file */
    size_t size;
} io_mapping;

sb_status io_map(const char *path, io_mapping *mapping);

/* Does nothing to a zeroed mapping. */
void io_unmap(io_mapping *mapping);

#endif
