/* A complex number in each lane, and what the two FFT kernels share. Internal to kernel files.
 *
 * The last step adds +0 to each result, so the sign of a zero before it does not matter. */
#ifndef SB_OPS_FFT_NUMBERS_H
#define SB_OPS_FFT_NUMBERS_H

#include "ops/fft/plan.h"
#include "simd/simd.h"

typedef struct numbers {
    vec re, im;
} numbers;

SB_INLINE numbers splat(const real *z) { return (numbers){vec_splat(z[0]), vec_splat(z[1])}; }
SB_INLINE numbers plus(numbers a, numbers b) { return (numbers){a.re + b.re, a.im + b.im}; }
SB_INLINE numbers minus(numbers a, numbers b) { return (numbers){a.re - b.re, a.im - b.im}; }
SB_INLINE numbers conjugate(numbers z) { return (numbers){z.re, -z.im}; }

/* a + ib and a - ib. */
SB_INLINE numbers plus_i(numbers a, numbers b) { return (numbers){a.re - b.im, a.im + b.re}; }
SB_INLINE numbers minus_i(numbers a, numbers b) { return (numbers){a.re + b.im, a.im - b.re}; }

SB_INLINE numbers times(numbers z, numbers w) {
    return (numbers){vec_fma(z.re, w.re, -(z.im * w.im)), vec_fma(z.re, w.im, z.im * w.re)};
}

/* Between bins k and points - k of a real row, and those of the complex row that pairs it up. */
SB_INLINE void untangle(numbers *low, numbers *high, numbers twiddle) {
    const numbers mirrored = conjugate(*high), even = plus(*low, mirrored),
                  odd = times(minus(*low, mirrored), twiddle);
    *high = conjugate(plus_i(even, odd));
    *low = minus_i(even, odd);
}

/* Bluestein's pointwise steps: before, between and after its two transforms. */
typedef enum chirp_step { BEFORE, BETWEEN, AFTER } chirp_step;

SB_INLINE numbers chirped(chirp_step step, numbers z, numbers factor) {
    const numbers product = times(step == AFTER ? conjugate(z) : z, factor);
    return step == BETWEEN ? conjugate(product) : product;
}

/* Fills in Bluestein's chirp, and its filter as that is before its transform. */
static inline void make_chirp(const sb_fft_plan *plan, real *chirp, real *filter) {
    const int64_t n = plan->call.points, core = plan->call.core;
    memset(filter + 2 * n, 0, (size_t)(core - n) * 2 * sizeof(real));
    for (int64_t k = 0, square = 0; k < n; k++) {
        double root[2];
        sb_fft_composed_root(&plan->chirp_roots, square, root);
        real *mirrored = filter + (k ? 2 * (core - k) : 0);
        mirrored[0] = filter[2 * k] = chirp[2 * k] = (real)root[0];
        mirrored[1] = filter[2 * k + 1] = -(chirp[2 * k + 1] = (real)root[1]);
        square += 2 * k + 1;
        square -= square >= 2 * n ? 2 * n : 0;
    }
}

/* Untangling doubles a real row's bins, which this undoes. */
SB_INLINE real result_scale(const sb_fft_call *call, const sb_launch *launch) {
    const bool is_doubled = call->kind == SB_FFT_FROM_REAL && call->is_halved;
    return (real)(launch->scalars[0] * (is_doubled ? 0.5 : 1));
}

/* The transform of x, which it overwrites, into `out`. */
void SB_KERNEL(sb_fft_transform)(const sb_fft_passes *passes, numbers *x, numbers *out);

#endif
