/* out[row, :] = table[index[row], :], from the layout of core/packed.h. A block takes a row. */
#include "gpu/places.h"
#include "ops/indexing/gpu_arguments.h"

#ifdef SB_IN_I64

KERNEL(unpack_rows, unpack_arguments) {
    FIXED unpack_arguments *p = ARGUMENTS;
    const offsets at = offsets_at(&p->rows, BLOCK);
    const int size = size_of((int)p->dtype);
    const int64_t n = load_integer(BUFFER(1), (int)p->index_dtype, at.of[1]), lane = n % p->width;
    for (int64_t k = THREAD; k < p->depth; k += SB_GPU_THREADS) {
        const int64_t within =
            p->dtype == GPU_BF16 ? (k / 2 * p->width + lane) * 2 + 1 - k % 2 : k * p->width + lane;
        store_bits(BUFFER(0), size, at.of[0] + k * p->out_stride,
                   load_bits(BUFFER(2), size, n / p->width * p->panel_elements + within));
    }
}

#endif
