/* cache[slot / B, :, slot % B, :] = tokens[t]. A block takes a token, and leaves it out if a later
 * one has the same slot, so no two blocks write one place. */
#include "gpu/trees.h"
#include "ops/paged_append/gpu_arguments.h"

#ifdef SB_IN_I64

KERNEL(append, append_arguments) {
    SHARED real scratch[SB_GPU_THREADS];
    FIXED append_arguments *p = ARGUMENTS;
    const int64_t token = BLOCK,
                  slot = load_integer(BUFFER(2), (int)p->slots_dtype, token * p->slots_stride);
    real is_skipped = slot < 0;
    for (int64_t later = token + 1 + THREAD; later < p->tokens; later += SB_GPU_THREADS)
        is_skipped |= load_integer(BUFFER(2), (int)p->slots_dtype, later * p->slots_stride) == slot;
    is_skipped = join_threads(GPU_MAX, scratch, is_skipped, 1, SB_GPU_THREADS);
    const int64_t place =
        slot / p->block_size * p->block_stride + slot % p->block_size * p->slot_stride;
    for (int64_t i = THREAD; i < p->elements.count && !is_skipped; i += SB_GPU_THREADS) {
        const offsets at = offsets_at(&p->elements, i);
        store_bits(BUFFER(0), (int)p->size, place + at.of[0],
                   load_bits(BUFFER(1), (int)p->size, token * p->token_stride + at.of[1]));
    }
}

#endif
