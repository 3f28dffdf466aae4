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

typedef struct sb_byte_run {
    uintptr_t start, end;
} sb_byte_run;

/* Memory to prefetch in step with the copying, so that reads stay in flight all the time. A burst
 * would not do: processors drop the prefetches that they have no room for. */
typedef struct sb_lookahead {
    sb_byte_run rest; /* of the current run */
    const sb_byte_run *runs;
    int run_count;
    int rate, credit; /* in sixteenths of a line: due for each line copied, and due so far */
} sb_lookahead;

/* Copies a box of elements bit for bit, reordering `axes` as it likes. With `bypass_cache`, long
 * rows go straight to memory, and `fence` must follow before another thread reads them. */
typedef struct sb_mover {
    void (*move)(void *to, const void *from, sb_axes *axes, int element_bytes, bool bypass_cache,
                 sb_lookahead *ahead);
    void (*fence)(void);
} sb_mover;

const sb_mover *sb_find_mover(sb_isa isa, int element_bytes);

#endif
