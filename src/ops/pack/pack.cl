/* The layout of core/packed.h, from buffer 0 into buffer 1. A block writes a panel, front to back.
 */
#include "gpu/values.h"
#include "ops/pack/gpu_arguments.h"

#ifdef SB_IN_I64

KERNEL(pack, pack_arguments) {
    SHARED real scratch[SB_GPU_THREADS];
    FIXED pack_arguments *p = ARGUMENTS;
    const int size = size_of((int)p->dtype), width = (int)p->width, in_pairs = p->dtype == GPU_BF16;
    GLOBAL char *panel = BUFFER(1) + BLOCK * p->panel_elements * size;
    real least_exponent = 255;
    for (int64_t at = THREAD; at < p->panel_elements; at += SB_GPU_THREADS) {
        const int64_t n = BLOCK * width + (at >> in_pairs) % width;
        const int64_t k = in_pairs ? at / (2 * width) * 2 + 1 - at % 2 : at / width;
        const uint64_t bits =
            n < p->rows && k < p->depth
                ? load_bits(BUFFER(0), size, n * p->row_stride + k * p->depth_stride)
                : 0;
        if (bits & 0x7fff)
            least_exponent = least(least_exponent, (real)(bits & 0x7fff) >> 7);
        store_bits(panel, size, at, bits);
    }
    for (int distance = 1; distance < SB_GPU_THREADS; distance *= 2)
        least_exponent = least(least_exponent, exchange(scratch, least_exponent, distance));
    if (in_pairs && THREAD == 0) /* after barriers, so the spare line's zeros are there */
        store_bits(panel, 2, p->panel_elements - 32, (uint64_t)least_exponent);
}

#endif
