/* The arithmetics, and which one governs a product. */
#ifndef SB_CORE_ARITHMETIC_H
#define SB_CORE_ARITHMETIC_H

#include "base/base.h"
#include "core/arithmetic_list.h"

enum { SB_ARITHMETIC_COUNT = SB_ARITHMETIC_AMPERE + 1, SB_MOST_STEP_TERMS = 16 };

typedef struct sb_tensor_core {
    int step_terms, fraction_bits, lowest_top;
} sb_tensor_core;

/* Of any arithmetic but `ieee`. A constant one's numbers fold away. */
static inline const sb_tensor_core *sb_tensor_core_of(sb_arithmetic arithmetic) {
#define SB_CORE_ROW(constant, name, ...) [SB_ARITHMETIC_##constant] = {__VA_ARGS__},
    static const sb_tensor_core table[] = {SB_TENSOR_CORE_LIST(SB_CORE_ROW)};
    return &table[arithmetic];
}

static inline int sb_least_factor_exponent(sb_dtype dtype) {
    return dtype == SB_F16 ? SB_LEAST_F16_EXPONENT : SB_LEAST_F32_EXPONENT;
}

/* The arithmetic in force if it governs factors of these dtypes, and otherwise `ieee`. */
static inline sb_arithmetic sb_arithmetic_for(const sb_options *settings, sb_dtype a, sb_dtype b) {
    return a == b && (a == SB_BF16 || a == SB_F16) ? (sb_arithmetic)settings->arithmetic
                                                   : SB_ARITHMETIC_IEEE;
}

/* The same for operands that must all agree, as attention's do. */
static inline sb_arithmetic sb_arithmetic_for_all(const sb_options *settings,
                                                  const sb_tensor *const *operands, int count) {
    for (int i = 1; i < count; i++)
        if (operands[i]->dtype != operands[0]->dtype)
            return SB_ARITHMETIC_IEEE;
    return sb_arithmetic_for(settings, operands[0]->dtype, operands[0]->dtype);
}

/* Attention's scale for scores in base 2. */
static inline float sb_scale_in_base_2(double scale) {
    return (float)(scale * 0x1.71547652b82fep0);
}

#endif
