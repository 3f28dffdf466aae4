/* The butterflies, and their order. */
#ifndef SB_IN_I64
#include "ops/fft/numbers.h"

enum { CACHED_BYTES = 16384 };

/* A butterfly's outputs lie `step` apart, and all but the first are multiplied by any twiddles. */
typedef struct outputs {
    numbers *first;
    int64_t step;
    bool has_twiddles;
    const real *twiddles;
} outputs;

SB_INLINE void emit(outputs to, int t, numbers y) {
    to.first[t * to.step] = to.has_twiddles && t ? times(y, splat(to.twiddles + 2 * (t - 1))) : y;
}

SB_INLINE numbers add_scaled(numbers z, real scale, numbers sum) {
    const vec factor = vec_splat(scale);
    return (numbers){vec_fma(z.re, factor, sum.re), vec_fma(z.im, factor, sum.im)};
}

/* Outputs t and radix - t share their sums over the inputs s and radix - s. */
SB_INLINE void odd_butterfly(int radix, const real *roots, const numbers *x, int64_t step,
                             outputs to) {
    numbers sums[SB_FFT_LARGEST_RADIX / 2], differences[SB_FFT_LARGEST_RADIX / 2];
    const int pairs = radix / 2;
    const numbers first = x[0];
    numbers total = first;
    for (int s = 0; s < pairs; s++) {
        const numbers a = x[(s + 1) * step], b = x[(radix - 1 - s) * step];
        differences[s] = minus(a, b);
        total = plus(total, sums[s] = plus(a, b));
    }
    emit(to, 0, total);
    for (int t = 1; t <= pairs; t++) {
        numbers u = first, v = {vec_zero(), vec_zero()};
        for (int s = 0, k = t; s < pairs; s++, k += k + t < radix ? t : t - radix) {
            u = add_scaled(sums[s], roots[2 * k], u);
            v = add_scaled(differences[s], roots[2 * k + 1], v);
        }
        emit(to, t, plus_i(u, v));
        emit(to, radix - t, minus_i(u, v));
    }
}

SB_INLINE void butterfly(int radix, const real *roots, const numbers *x, int64_t step, outputs to) {
    if (radix == 2) {
        const numbers a = x[0], b = x[step];
        emit(to, 0, plus(a, b));
        emit(to, 1, minus(a, b));
    } else if (radix == 4) {
        const numbers even_sum = plus(x[0], x[2 * step]), even_gap = minus(x[0], x[2 * step]),
                      odd_sum = plus(x[step], x[3 * step]), odd_gap = minus(x[step], x[3 * step]);
        emit(to, 0, plus(even_sum, odd_sum));
        emit(to, 2, minus(even_sum, odd_sum));
        emit(to, 1, minus_i(even_gap, odd_gap));
        emit(to, 3, plus_i(even_gap, odd_gap));
    } else {
        odd_butterfly(radix, roots, x, step, to);
    }
}

typedef struct transform {
    const sb_fft_passes *passes;
    numbers *x, *out;
} transform;

/* Every pass works in place but the last, which puts its outputs in order. */
SB_INLINE void pass_of_radix(int radix, const transform *job, const sb_fft_pass *pass,
                             int64_t first, int64_t count) {
    const real *roots = pass->roots, *twiddles = pass->twiddles;
    numbers *x = job->x + first, *const end = x + count, *const out = job->out;
    if (twiddles) {
        const int64_t step = pass->size / radix;
        for (; x < end; x += radix * step)
            for (int64_t j = 0; j < step; j++)
                butterfly(radix, roots, x + j, step,
                          (outputs){x + j, step, true, twiddles + 2 * (radix - 1) * j});
    } else {
        const int64_t step = job->passes->pass[0].size / radix;
        for (const int64_t *place = job->passes->first_outputs + first / radix; x < end; x += radix)
            butterfly(radix, roots, x, 1, (outputs){out + *place++, step, false, NULL});
    }
}

static void run_pass(const transform *job, const sb_fft_pass *pass, int64_t first, int64_t count) {
    if (pass->radix == 4)
        pass_of_radix(4, job, pass, first, count);
    else if (pass->radix == 2)
        pass_of_radix(2, job, pass, first, count);
    else if (pass->radix == 3)
        pass_of_radix(3, job, pass, first, count);
    else if (pass->radix == 5)
        pass_of_radix(5, job, pass, first, count);
    else if (pass->radix == 7)
        pass_of_radix(7, job, pass, first, count);
    else
        pass_of_radix(pass->radix, job, pass, first, count);
}

/* Depth first, until what is left fits the first-level cache. */
static void run_from(const transform *job, const sb_fft_pass *pass, int64_t first) {
    const sb_fft_pass *end = job->passes->pass + job->passes->count;
    const int64_t size = pass->size;
    if (pass + 1 < end && size * (int64_t)sizeof(numbers) > CACHED_BYTES) {
        run_pass(job, pass, first, size);
        for (int t = 0; t < pass->radix; t++)
            run_from(job, pass + 1, first + t * pass[1].size);
        return;
    }
    for (; pass < end; pass++)
        run_pass(job, pass, first, size);
}

void SB_KERNEL(sb_fft_transform)(const sb_fft_passes *passes, numbers *x, numbers *out) {
    run_from(&(transform){passes, x, out}, passes->pass, 0);
}
#else
typedef int no_transforms_in_integers;
#endif
