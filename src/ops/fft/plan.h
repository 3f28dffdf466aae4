/* The CPU's plan for a Fourier transform.
 *
 * A vector's lanes always hold separate transforms: different rows if the core is short, and
 * different columns or rows of one core's matrix if it is long. Plans are cached by the thousand,
 * so none holds a table as long as a long core. Each run makes those, from the composed roots. */
#ifndef SB_OPS_FFT_PLAN_H
#define SB_OPS_FFT_PLAN_H

#include "kernels/lines/lines.h"
#include "ops/fft/fft.h"

enum { SB_FFT_X, SB_FFT_OUT, SB_FFT_MAX_PASSES = 32 };

/* Tables of complex numbers are interleaved, and in the working type unless they say otherwise. */
typedef struct sb_fft_pass {
    int radix;
    int64_t size;         /* of the transforms that this pass splits */
    const void *roots;    /* of the radix, if it is odd */
    const void *twiddles; /* [size / radix][radix - 1]; the last pass has none */
} sb_fft_pass;

/* A mixed-radix transform, by decimation in frequency. */
typedef struct sb_fft_passes {
    int count;
    sb_fft_pass pass[SB_FFT_MAX_PASSES];
    const int64_t *first_outputs; /* where the outputs of each last butterfly start */
} sb_fft_passes;

/* Root k of some order is coarse[k / SB_FFT_FINE_ROOTS] * fine[k % SB_FFT_FINE_ROOTS], in f64. */
typedef struct sb_fft_roots {
    const double *coarse, *fine;
} sb_fft_roots;

static inline void sb_fft_composed_root(const sb_fft_roots *roots, int64_t k, double root[2]) {
    const double *a = roots->coarse + (uint64_t)k / SB_FFT_FINE_ROOTS * 2,
                 *b = roots->fine + (uint64_t)k % SB_FFT_FINE_ROOTS * 2;
    root[0] = a[0] * b[0] - a[1] * b[1];
    root[1] = a[0] * b[1] + a[1] * b[0];
}

/* The twiddles of a long core. `within` is [t][real or imaginary][place in the group]. */
typedef struct sb_fft_long_twiddles {
    sb_fft_roots roots;
    const void *within;
} sb_fft_long_twiddles;

/* An operand's row as `count` complex numbers. Strides are in elements. */
typedef struct sb_fft_row {
    int64_t count, step;
    int64_t imaginary; /* from a number's real part */
    bool is_real;      /* it has no imaginary parts */
} sb_fft_row;

typedef struct sb_fft_plan {
    sb_fft_call call;
    sb_axes across;
    sb_fft_row rows[2];
    sb_fft_passes passes; /* of a short core, or of a long one's rows */
    sb_fft_passes column_passes;
    sb_fft_long_twiddles between_passes, long_untangling;
    const void *short_untangling;
    sb_fft_roots chirp_roots;

    /* The items are panels of short rows, or long rows. With a team, long rows come one at a time,
     * and the team shares each step. */
    sb_shares shares;
    int team;
    /* Offsets in the workspace, of Bluestein's tables and of the team's panels. */
    int64_t chirp, filter, team_panels;
    /* Sizes in a share's scratch memory, which has two panels, and then a long core's numbers and
     * their transpose. */
    int64_t panel_bytes, row_bytes;
    const struct sb_fft_kernel *kernel;
} sb_fft_plan;

typedef struct sb_fft_kernel {
    int lanes;
    void (*run)(const sb_fft_plan *plan, const sb_launch *launch);
} sb_fft_kernel;

/* Places the plan's tables in `memory` and fills them. With NULL, it only counts their bytes. */
int64_t sb_fft_make_tables(sb_fft_plan *plan, sb_isa isa, sb_work work, char *memory);

sb_status sb_fft_make_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_fft_run(const void *state, const sb_launch *launch);

#endif
