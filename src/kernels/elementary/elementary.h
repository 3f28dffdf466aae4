/* The elementary functions of src/simd/elementary, over arrays in f32 or f64. */
#ifndef SB_KERNELS_ELEMENTARY_ELEMENTARY_H
#define SB_KERNELS_ELEMENTARY_ELEMENTARY_H

#include "core/reference.h"
#include "kernels/elementary/functions.h"

/* The output may lie exactly on an input, and its NaNs are canonical. */
typedef struct sb_elementary_kernel {
    void (*apply[SB_FUNCTION_COUNT])(void *out, const void *x, int64_t count);
    void (*pow)(void *out, const void *x, const void *y, int64_t count);
} sb_elementary_kernel;

const sb_elementary_kernel *sb_find_elementary(sb_isa isa, sb_work work);

/* For references: the scalar build, on one number. The tests hold it to MPFR. */
sb_number sb_number_function(sb_function function, sb_number x);
sb_number sb_number_pow(sb_number x, sb_number y);

#ifdef SB_TARGET
extern const sb_elementary_kernel SB_PASTE(sb_elementary_kernels_, SB_TARGET);
#endif

#endif
