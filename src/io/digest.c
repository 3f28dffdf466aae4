#include "io/digest.h"

#include "io/array.h"
#include "io/failure.h"

sb_status io_digest_of(const sb_tensor *tensor, io_digest *digest) {
    IO_TRY(io_check_row_major(tensor));
    return sb_tensor_digest(tensor, digest->hex);
}
