/* The implicit QR iterations on a symmetric tridiagonal and on an upper bidiagonal matrix.
 *
 * They are scalar recurrences in f64, and this one source defines them, for the kernels and the
 * references alike. Each caller applies the plane rotations to its vectors in its own way. */
#ifndef SB_OPS_LINALG_ITERATIONS_H
#define SB_OPS_LINALG_ITERATIONS_H

#include "base/base.h"

/* Eigenvectors count as left vectors. */
typedef enum sb_side { SB_LEFT_VECTORS, SB_RIGHT_VECTORS } sb_side;

/* Columns x = `first` and y = `second` are to become c*x + s*y and c*y - s*x. */
typedef void sb_rotate(void *context, sb_side side, int64_t first, int64_t second, double c,
                       double s);

typedef struct sb_iteration {
    int64_t length;
    double *diagonal, *off_diagonal;
    bool is_bidiagonal;
    bool in_f32;       /* the results will be rounded to f32, so it may stop sooner */
    sb_rotate *rotate; /* NULL if no vectors are wanted */
    void *context;
    int64_t *order;
} sb_iteration;

/* Leaves the values on the diagonal, where a singular value may have either sign. `order` gets
 * their places: eigenvalues rising and singular values falling, with the lowest place first in a
 * tie. False if an entry is not finite, or 30 sweeps for each row did not suffice. */
bool sb_iterate(const sb_iteration *iteration);

#endif
