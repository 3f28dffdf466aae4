/* Conversions and copies for code that is compiled only once. */
#ifndef SB_KERNELS_STRIDED_STRIDED_H
#define SB_KERNELS_STRIDED_STRIDED_H

#include "core/dtype.h"
#include "kernels/strided/axes.h"

/* sb_widen and sb_narrow of convert.h, for one working type. */
typedef struct sb_converter {
    void (*widen)(void *to, const void *from, sb_dtype dtype, int64_t count);
    void (*narrow)(void *to, sb_dtype dtype, const void *from, int64_t count);
} sb_converter;

const sb_converter *sb_find_converter(sb_isa isa, sb_work work);

/* The operands of a move's axes. */
enum { SB_MOVE_TO, SB_MOVE_FROM };

/* Copies a box of elements bit for bit, reordering `axes` as it likes. With `bypass_cache`, long
 * rows go straight to memory. */
typedef struct sb_mover {
    void (*move)(void *to, const void *from, sb_axes *axes, int element_bytes, bool bypass_cache);
} sb_mover;

const sb_mover *sb_find_mover(sb_isa isa, int element_bytes);

#endif
