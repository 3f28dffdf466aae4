/* Complex numbers as two planes, one of real and one of imaginary parts. Internal to kernel files,
 * in f32 and f64. */
#ifndef SB_KERNELS_COMPLEX_PLANES_H
#define SB_KERNELS_COMPLEX_PLANES_H

#include "kernels/strided/convert.h"

enum { PLANE = 256 };

typedef struct planes {
    _Alignas(SB_CACHE_LINE) real re[PLANE];
    real im[PLANE];
} planes;

/* Elements `first` to `first + count - 1` of an array of any dtype. Reading fills out the last
 * vector. A real element has the imaginary part +0, and takes the real part alone. */
void SB_KERNEL(sb_read_planes)(planes *to, const void *from, sb_dtype dtype, int64_t first,
                               int64_t count);
void SB_KERNEL(sb_write_planes)(void *to, sb_dtype dtype, int64_t first, planes *from,
                                int64_t count);

typedef struct complex_vec {
    vec re, im;
} complex_vec;

SB_INLINE complex_vec complex_load(const planes *from, int64_t i) {
    return (complex_vec){vec_load(from->re + i), vec_load(from->im + i)};
}

SB_INLINE void complex_store(planes *to, int64_t i, complex_vec x) {
    vec_store(to->re + i, x.re);
    vec_store(to->im + i, x.im);
}

SB_INLINE complex_vec complex_conjugate(complex_vec x) { return (complex_vec){x.re, -x.im}; }

SB_INLINE complex_vec complex_add(complex_vec a, complex_vec b) {
    return (complex_vec){a.re + b.re, a.im + b.im};
}

SB_INLINE complex_vec complex_multiply(complex_vec a, complex_vec b) {
    return (complex_vec){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

SB_INLINE complex_vec complex_scale(real re, real im, complex_vec x) {
    if (im != 0)
        return complex_multiply((complex_vec){vec_splat(re), vec_splat(im)}, x);
    return (complex_vec){vec_splat(re) * x.re, vec_splat(re) * x.im};
}

#endif
