/* What the elementary functions are made of. They compile as C for any instruction set, as CUDA C
 * and as OpenCL C, in f32 or f64. Every operator below rounds once, and no lane's result depends
 * on another lane. A NaN gives some NaN; the caller makes it canonical. */
#ifndef SB_SIMD_ELEMENTARY_BASICS_H
#define SB_SIMD_ELEMENTARY_BASICS_H

#if defined(__CUDACC__) || defined(__OPENCL_VERSION__)
#include "simd/gpu.h"
#else
#include "simd/simd.h"
#define SB_TABLE static const
#define SB_TABLE_SPACE const
#define SB_RARE static __attribute__((noinline, unused))
#endif

#include "simd/elementary/coefficients.h"

/* K(x) is a decimal or hexadecimal floating constant in every lane. */
#ifdef SB_IN_F32
#define BY_TYPE(f32, f64) f32
#define SUFFIXED(x) x##F
#else
#define BY_TYPE(f32, f64) f64
#define SUFFIXED(x) x
#endif
#define LITERAL(x) SUFFIXED(x)
#define K(x) vec_splat(LITERAL(x))

enum { FRACTION_BITS = BY_TYPE(23, 52), EXPONENT_BIAS = BY_TYPE(127, 1023) };

/* Adding it rounds a small number to an integer, which is then in the lowest bits of the sum. */
#define ROUNDER K(BY_TYPE(0x1.8p23, 0x1.8p52))

/* Horner's rule on the terms from `first` on, each times `scale`, a power of two. */
SB_INLINE vec horner(SB_TABLE_SPACE real *terms, int first, int count, real scale, vec x) {
    vec sum = vec_splat(scale * terms[count - 1]);
    SB_UNROLL
    for (int i = count - 2; i >= first; i--)
        sum = vec_fma(sum, x, vec_splat(scale * terms[i]));
    return sum;
}

#define TERM_COUNT(terms) ((int)(sizeof(terms) / sizeof(real)))
#define POLYNOMIAL(terms, x) horner(terms, 0, TERM_COUNT(terms), 1, x)

/* x, negated where `sign` has its sign bit set. */
SB_INLINE vec times_sign(vec x, vec sign) {
    return from_bits(bits_of(x) ^ (bits_of(sign) & bits_of(K(-0.0))));
}

/* A number with twice the digits: high + low. */
typedef struct pair {
    vec high, low;
} pair;

SB_INLINE pair make_pair(vec high, vec low) {
    const pair made = {high, low};
    return made;
}

/* Exact if `large` is zero or has at least the exponent of `small`. */
SB_INLINE pair ordered_sum(vec large, vec small) {
    const vec sum = large + small;
    return make_pair(sum, small - (sum - large));
}

SB_INLINE pair exact_sum(vec a, vec b) {
    const vec sum = a + b, from_b = sum - a;
    return make_pair(sum, (a - (sum - from_b)) + (b - from_b));
}

SB_INLINE pair exact_product(vec a, vec b) {
    const vec product = a * b;
    return make_pair(product, vec_fma(a, b, -product));
}

SB_INLINE pair pair_product(pair a, pair b) {
    const pair main_part = exact_product(a.high, b.high);
    return make_pair(main_part.high, vec_fma(a.high, b.low, vec_fma(a.low, b.high, main_part.low)));
}

SB_INLINE pair pair_quotient(pair a, pair b) {
    const vec first = a.high / b.high;
    const vec left = vec_fma(-first, b.low, vec_fma(-first, b.high, a.high) + a.low);
    return make_pair(first, left / b.high);
}

SB_INLINE pair pair_select(lane_mask mask, pair a, pair b) {
    return make_pair(vec_select(mask, a.high, b.high), vec_select(mask, a.low, b.low));
}

#endif
