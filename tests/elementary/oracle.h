/* The true values of the elementary functions, and the bounds that docs/numerics.md promises. */
#ifndef SB_TESTS_ELEMENTARY_ORACLE_H
#define SB_TESTS_ELEMENTARY_ORACLE_H

#include "samebits.h"

#include <mpfr.h>

typedef struct oracle {
    const char *name;
    int (*exact)(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding);
    double (*quick)(double x); /* from libm: some 29 bits better than an f32 result */
    double bound;              /* in ULP */
    int forgives_tiny; /* an error of at most 2^-30 in f32, or 2^-59 in f64, counts as none */
} oracle;

/* NULL past the last one. */
const oracle *oracle_at(int index);

/* How far `value` is from `truth`, in units of the last place of the truth in that dtype. A wrong
 * NaN or sign of zero is infinitely far. */
double oracle_ulps(const oracle *function, sb_dtype dtype, double value, double truth,
                   double truth_low);

/* The same against MPFR, for function(x), or pow(x, y) if `function` has no exact form. */
double oracle_error(const oracle *function, sb_dtype dtype, double x, double y, double value);

#endif
