#ifndef SB_GPU_KERNELS_FOLD_ARGUMENTS_H
#define SB_GPU_KERNELS_FOLD_ARGUMENTS_H

#include "gpu/arguments.h"

/* The buffers; the first two are also the operands of the axes. */
enum { FOLD_X, FOLD_OUT, FOLD_ORDERS };

/* A group of threads takes one part of one output: `tiles` tiles, a power of two if there are
 * several parts. Part j goes j elements after its output's place. */
typedef struct fold_arguments {
    int64_t kind, x_dtype, out_dtype;
    int64_t divisor; /* of a mean; otherwise -1 */
    int64_t group, tiles, parts;
    int64_t joins_parts; /* of `find`: x holds the parts' positions, beside their orders */
    sb_gpu_axes kept, reduced;
} fold_arguments;

#endif
