/* Batch norm in training, and its gradient. A channel of x[N, C, ...] is one line of elements. */
#ifndef SB_OPS_BATCH_NORM_BATCH_NORM_H
#define SB_OPS_BATCH_NORM_BATCH_NORM_H

#include "kernels/lines/lines.h"

typedef enum sb_batch_norm_kind {
    SB_BATCH_NORM_FORWARD,
    SB_BATCH_NORM_BACKWARD,
    SB_BATCH_NORM_FROZEN /* backward, with statistics that do not depend on x */
} sb_batch_norm_kind;

/* The operands of both operators. The first three have the shape of x, and are those of the lines.
 * The others have a value for each channel. */
typedef enum sb_batch_norm_role {
    SB_BN_OUT,
    SB_BN_X,
    SB_BN_GRAD,
    SB_BN_WEIGHT,
    SB_BN_BIAS,
    SB_BN_MEAN,
    SB_BN_FACTOR,
    SB_BN_VARIANCE,
    SB_BN_WEIGHT_GRAD,
    SB_BN_BIAS_GRAD,
    SB_BN_ROLES
} sb_batch_norm_role;

typedef struct sb_batch_norm_call {
    sb_batch_norm_kind kind;
    sb_work work;
    int positions[SB_BN_ROLES]; /* among the problem's operands; -1 for one that is absent */
} sb_batch_norm_call;

sb_batch_norm_call sb_read_batch_norm(const sb_problem *problem);

/* Every axis but the channels'. */
static inline uint32_t sb_batch_norm_axes(const sb_tensor *x) {
    return ((1U << x->rank) - 1) & ~(1U << 1);
}

/* With the channels last, tasks take blocks of this many, and sum this many positions at a time.
 * A power of two would put all the levels of a column's tree in one set of the cache. */
enum { SB_BN_COLUMNS = 2064, SB_BN_ROWS = 8 };

/* How many numbers of each channel its elements' results need. */
enum { SB_BN_COEFFICIENTS = 4 };

typedef struct sb_batch_norm_plan {
    sb_batch_norm_call call;
    sb_lines lines;
    struct {
        sb_dtype dtype;
        int64_t stride;
    } per_channel[SB_BN_ROLES];

    /* One channel at a time: without runs, or in another dtype, it is first copied into scratch. */
    bool has_runs; /* in every operand, it is a few evenly spaced runs of adjacent elements */
    int64_t buffer_length;
    sb_shares by_channel;

    /* With the channels last, lanes run across them. Each pass is a step of its own, whose items
     * are a block of channels over a piece of the positions. A piece is a subtree. */
    bool channels_last;
    int64_t piece, pieces, pitch; /* the pitch is that of the workspace's arrays of channels */
    int64_t sums_at, coefficients_at;
    sb_shares by_block;

    const struct sb_batch_norm_kernel *kernel;
} sb_batch_norm_plan;

typedef struct sb_batch_norm_job {
    const sb_batch_norm_plan *plan;
    void *data[SB_BN_ROLES]; /* NULL for an operand that is absent */
    double eps;
} sb_batch_norm_job;

typedef struct sb_batch_norm_kernel {
    sb_share_body *run_channels;
    void (*run_channels_last)(const sb_batch_norm_job *job, const sb_launch *launch);
} sb_batch_norm_kernel;

sb_status sb_batch_norm_reference(const sb_problem *problem);

#endif
