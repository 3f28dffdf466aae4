/* A tensor's digest: XXH3-128 of its row-major, little-endian bytes, in canonical hex. */
#ifndef SB_IO_DIGEST_H
#define SB_IO_DIGEST_H

#include "samebits.h"

typedef struct io_digest {
    char hex[33];
} io_digest;

/* The tensor is row-major and on the CPU. Its shape and dtype are not part of the digest. */
sb_status io_digest_of(const sb_tensor *tensor, io_digest *digest);

#endif
