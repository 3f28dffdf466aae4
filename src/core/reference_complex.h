/* Complex arithmetic for the reference.c files. No kernel uses it. */
#ifndef SB_CORE_REFERENCE_COMPLEX_H
#define SB_CORE_REFERENCE_COMPLEX_H

#include "core/reference.h"

typedef struct sb_complex {
    sb_number re, im;
} sb_complex;

/* A real element has the imaginary part +0, and takes the real part alone. */
sb_complex sb_complex_read(const sb_tensor *tensor, const int64_t *index, sb_work work);
void sb_complex_write(const sb_tensor *tensor, const int64_t *index, sb_complex value);

sb_complex sb_complex_conjugate(sb_complex x);
sb_complex sb_complex_add(sb_complex a, sb_complex b);
sb_complex sb_complex_multiply(sb_complex a, sb_complex b);

/* (re + i im) * x. If im is 0 in the working type, re multiplies each part. */
sb_complex sb_complex_scale(double re, double im, sb_complex x);

#endif
