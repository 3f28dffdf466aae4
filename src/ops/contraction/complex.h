/* The two ends of a complex contraction, as bodies of maps. */
#ifndef SB_OPS_CONTRACTION_COMPLEX_H
#define SB_OPS_CONTRACTION_COMPLEX_H

#include "kernels/map/map.h"

typedef struct sb_split_job {
    bool imaginary, conjugates;
} sb_split_job;

typedef struct sb_merge_job {
    double alpha[2], beta[2]; /* the real and the imaginary part */
    bool conjugates_c;
} sb_merge_job;

enum { SB_MERGE_RE = 1, SB_MERGE_IM, SB_MERGE_C };

typedef struct sb_complex_ends_kernel {
    sb_map_body *split; /* out = one part of x */
    sb_map_body *merge; /* out = alpha * (re + i im) + beta * c */
} sb_complex_ends_kernel;

#endif
