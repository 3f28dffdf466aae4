#include "io/digest.h"

#include "io/array.h"
#include "io/failure.h"

#include <inttypes.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

sb_status io_digest_of(const sb_tensor *tensor, io_digest *digest) {
    IO_TRY(io_check_row_major(tensor));
    const XXH128_hash_t hash = XXH3_128bits(tensor->data, sb_tensor_bytes(tensor));
    snprintf(digest->hex, sizeof digest->hex, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return SB_OK;
}
