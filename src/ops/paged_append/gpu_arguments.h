#ifndef SB_OPS_PAGED_APPEND_GPU_ARGUMENTS_H
#define SB_OPS_PAGED_APPEND_GPU_ARGUMENTS_H

#include "gpu/arguments.h"

/* The buffers are the cache, the new tokens and the slots; the first two are the operands of the
 * axes. */
typedef struct append_arguments {
    int64_t size, tokens, token_stride, slots_dtype, slots_stride;
    int64_t block_size, block_stride, slot_stride;
    sb_gpu_axes elements;
} append_arguments;

#endif
