/* Fourier transforms along one axis. A complex tensor is a real one with a last axis of length 2.
 *
 * Each comes down to a complex forward transform, the "core", between pointwise steps. An inverse
 * conjugates on its way in and out. A real row of even length is read as half as many complex
 * numbers. A length with a large prime factor becomes a convolution (Bluestein's algorithm). */
#ifndef SB_OPS_FFT_FFT_H
#define SB_OPS_FFT_FFT_H

#include "core/op.h"

/* These numbers are part of the definition in docs/numerics.md. */
enum {
    SB_FFT_LARGEST_RADIX = 61,
    SB_FFT_LONGEST_SHORT = 4096, /* a longer core takes the four-step algorithm */
    SB_FFT_TWIDDLE_GROUP = 16,   /* neighbours whose twiddles share a factor in a long core */
    SB_FFT_FINE_ROOTS = 1024
};

/* Up to here, the indices of the roots of unity are exact in f64. */
#define SB_FFT_LONGEST ((int64_t)1 << 40)

typedef enum sb_fft_kind { SB_FFT_COMPLEX, SB_FFT_FROM_REAL, SB_FFT_TO_REAL } sb_fft_kind;

/* A checked call. */
typedef struct sb_fft_call {
    sb_fft_kind kind;
    int axis;
    bool is_inverse;
    bool is_halved;  /* the real row has an even length */
    int64_t length;  /* of the real row, if there is one */
    int64_t points;  /* of the complex transform: the length, or half of it */
    int64_t core;    /* the points, or the length of Bluestein's convolution */
    int64_t columns; /* of a long core, as a row-major matrix; 0 for a short one */
} sb_fft_call;

sb_status sb_fft_read_call(const sb_problem *problem, sb_fft_call *call);

/* The radix of the first pass over n >= 1 points, which have no large prime factor. */
int sb_fft_radix(int64_t n);

sb_status sb_fft_reference(const sb_problem *problem);

#endif
