/* The tensor-core arithmetics of docs/numerics.md, a value at a time. Factors are 16-bit values
 * that have been widened to float. No kernel uses this. */
#ifndef SB_CORE_REFERENCE_CHAIN_H
#define SB_CORE_REFERENCE_CHAIN_H

#include "core/arithmetic.h"

typedef struct sb_chain_rule {
    sb_arithmetic arithmetic;
    sb_dtype dtype; /* of the factors */
} sb_chain_rule;

/* chain(a, b, count, c). The rule's arithmetic is not `ieee`. */
float sb_reference_chain(sb_chain_rule rule, const float *a, const float *b, int64_t count,
                         float c);

/* x rounded to a float dtype. */
float sb_reference_round(sb_dtype dtype, float x);

/* [weight(x)], for operands of this dtype. */
float sb_reference_weight(sb_dtype dtype, float x);

float sb_reference_fade(float x);

#endif
