/* The contraction engine:
 *
 *   out[batch, row, column] = alpha * dot(a[batch, row, :], b[batch, column, :]) + beta * c
 *
 * Each of the four indices flattens any number of strided axes. Only the order of the depth
 * affects the bits, so the planner is free to swap a with b and to reorder the other axes. */
#ifndef SB_KERNELS_GEMM_GEMM_H
#define SB_KERNELS_GEMM_GEMM_H

#include "base/parallel.h"
#include "base/tuning.h"
#include "core/op.h"
#include "kernels/strided/axes.h"

/* The operands of the axes. */
enum { SB_GEMM_A, SB_GEMM_B, SB_GEMM_OUT, SB_GEMM_C };

/* A tall tile serves only where it takes all the rows in one pass. */
enum { SB_TILE_ROWS = 6, SB_TALL_ROWS = 8, SB_TILE_VECTORS = 4 };
enum { SB_THIN_ROWS = 8, SB_BAND_ROWS = 48, SB_DIRECT_DEPTH = 4096 };

/* A sweep of one row may sum this many leaves side by side. A gap of this many values keeps their
 * sums in different cache sets. */
enum { SB_SWEEP_LEAVES = 4, SB_SWEEP_GAP = 16 };

/* Part of an input, to be written in the type of sb_gemm_dot_work and in the layout of sb_gather.
 * For b, the lanes are the columns and the steps are the depth. For a, the lanes are the depth and
 * the steps are the rows. */
typedef struct sb_gemm_block {
    void *to;
    int64_t step_pitch, panel_pitch;
    const void *from; /* the input at this batch */
    int64_t first_lane, lanes, first_step, steps;
} sb_gemm_block;

/* For an input that strides cannot describe. Its strides are then 0 but along the batch, the depth
 * is not empty, and the rows and the columns keep their order. */
typedef struct sb_gemm_packer {
    void (*pack)(const void *context, const sb_gemm_block *block);
    const void *context; /* lives as long as the plan */
    int operand;         /* SB_GEMM_A or SB_GEMM_B */
} sb_gemm_packer;

typedef struct sb_gemm_problem {
    sb_work work;
    sb_dtype dtypes[SB_AXIS_OPERANDS];
    bool packed; /* b is packed weights; the columns and the depth then have one axis each */
    sb_axes batch, rows, columns;
    sb_axes depth;            /* in logical order, the last axis first */
    sb_gemm_packer packer;    /* optional */
    sb_arithmetic arithmetic; /* the one that governs these factors */
} sb_gemm_problem;

static inline bool sb_gemm_has_packer(const sb_gemm_problem *problem, int operand) {
    return problem->packer.pack && problem->packer.operand == operand;
}

/* Whether strides describe the input, and say that it is adjacent along the depth. */
static inline bool sb_gemm_dense_in_depth(const sb_gemm_problem *problem, int operand) {
    return !sb_gemm_has_packer(problem, operand) && sb_axes_dense(&problem->depth, operand);
}

/* The type of the dots. A tensor core's are in f32, whatever type the epilogue works in. */
static inline sb_work sb_gemm_dot_work(const sb_gemm_problem *problem) {
    return problem->arithmetic == SB_ARITHMETIC_IEEE ? problem->work : SB_WORK_F32;
}

static inline void sb_gemm_swap_inputs(sb_gemm_problem *problem) {
    const sb_gemm_problem before = *problem;
    problem->dtypes[SB_GEMM_A] = before.dtypes[SB_GEMM_B];
    problem->dtypes[SB_GEMM_B] = before.dtypes[SB_GEMM_A];
    problem->rows = before.columns;
    problem->columns = before.rows;
    sb_axes *const all[] = {&problem->batch, &problem->rows, &problem->columns, &problem->depth};
    for (int i = 0; i < SB_COUNT(all); i++) {
        for (sb_axis *axis = all[i]->axis; axis < all[i]->axis + all[i]->rank; axis++) {
            const int64_t a = axis->strides[SB_GEMM_A];
            axis->strides[SB_GEMM_A] = axis->strides[SB_GEMM_B];
            axis->strides[SB_GEMM_B] = a;
        }
    }
}

typedef enum sb_gemm_method {
    /* Register tiles that reuse a across columns and b across rows. */
    SB_GEMM_TILES,
    /* A few rows against a b that is read in place, along the depth. */
    SB_GEMM_THIN,
    /* The same for a b that is adjacent along the columns. */
    SB_GEMM_SWEEP,
    /* When there is nothing to reuse: every output is a column, with both inputs in lanes. */
    SB_GEMM_LANES,
    /* The same for a few long dots, whose lanes run across the leaves of one dot. */
    SB_GEMM_LEAVES,
    /* Register tiles over matrices as they lie, where packing and places would not pay: small
     * ones, or too few rows to reuse a packed b. */
    SB_GEMM_DIRECT,
    /* The only two under a tensor-core arithmetic, and never used under `ieee`: the counterparts of
     * SB_GEMM_TILES and SB_GEMM_LANES, on kernels/chain. */
    SB_GEMM_CHAIN_TILES,
    SB_GEMM_CHAIN_LANES,
    SB_GEMM_METHOD_COUNT
} sb_gemm_method;

static inline bool sb_gemm_takes_chains(sb_gemm_method method) {
    return method == SB_GEMM_CHAIN_TILES || method == SB_GEMM_CHAIN_LANES;
}

/* Whether a moves along the columns, as b does. */
static inline bool sb_gemm_has_only_columns(sb_gemm_method method) {
    return method == SB_GEMM_LANES || method == SB_GEMM_LEAVES || method == SB_GEMM_CHAIN_LANES;
}

struct sb_gemm_dots;

typedef struct sb_gemm_kernel {
    int lanes, accumulators;
    sb_task *multiply[SB_GEMM_METHOD_COUNT], *join_parts; /* a set may lack the direct one */
    bool (*pair_dot_is_exact)(void);                      /* NULL without that instruction */
    void (*chain_dots)(const struct sb_gemm_dots *dots);  /* in f32 only */
} sb_gemm_kernel;

typedef struct sb_gemm {
    sb_gemm_problem problem; /* as the planner arranged it */
    const sb_gemm_kernel *kernel;
    const sb_gemm_kernel *dot_kernel; /* that of sb_gemm_dot_work */
    sb_tuning tuning;
    sb_gemm_method method;
    bool swapped;
    bool stores_along_rows; /* the output is adjacent along them, and not along the columns */
    int64_t batches, rows, columns, depth;

    /* One task. If there are several parts, each is a subtree of the depth. */
    int64_t task_batches, task_rows, task_columns, part_depth, parts;

    /* Within it: a is packed `a_depth` at a time, or read in place; b a block at a time. */
    bool a_in_place, pair_dot;
    bool streams;   /* see stream_kernel.c */
    bool fetches_b; /* the direct method reads a b that is too large for the nearer caches */
    int64_t a_depth, block_depth, block_columns, tile_rows, tile_columns;
    int64_t held_columns; /* the width of the stack of unfinished trees */

    int64_t tasks;
    int workers;
    struct {
        int64_t a, a_pairs, a_exponents, b, b_pairs, b_exponents, held, band;
        int64_t row_places[SB_AXIS_OPERANDS], column_places[SB_AXIS_OPERANDS], depth_places[2];
        int64_t bytes;
    } scratch;
    int64_t partials; /* offset into the workspace of [part][batch][row][padded column] */
} sb_gemm;

/* Adds the workspace, tasks, FLOPs and description to the planner. */
sb_status sb_gemm_plan(sb_gemm *gemm, const sb_gemm_problem *problem, sb_planner *planner);

/* `data` is a, b, out and c, as the problem named them. c is not read if beta is 0. */
void sb_gemm_run(const sb_gemm *gemm, void *const data[SB_AXIS_OPERANDS], double alpha, double beta,
                 char *workspace, int threads);

/* ---- Within this folder ---- */

typedef struct sb_gemm_job {
    const sb_gemm *gemm;
    void *data[SB_AXIS_OPERANDS];
    double alpha, beta;
    char *workspace;
} sb_gemm_job;

/* Picks the method and which input is a, and orders the axes. */
void sb_gemm_arrange(sb_gemm *gemm);

/* Picks the sizes of tasks and blocks, and lays out the scratch. */
void sb_gemm_divide(sb_gemm *gemm, int threads);
void sb_gemm_divide_chains(sb_gemm *gemm, int threads);

/* For both of those. If there are too few `shares` of the outputs for the workers, it cuts the
 * depth into subtrees of at least `least` terms. */
void sb_gemm_split_depth(sb_gemm *gemm, int64_t shares, int workers, int64_t least);
void sb_gemm_count_tasks(sb_gemm *gemm, int workers);
void sb_gemm_reserve_places(sb_gemm *gemm, int64_t terms_of_a);

/* Up to this many rows, b is taken a tile's width at a time; and if it is packed, the next tile's
 * is fetched meanwhile. */
static inline int64_t sb_gemm_few_rows(const sb_gemm *gemm) {
    return !gemm->problem.packed ? 2 * SB_TILE_ROWS : gemm->tuning.few_packed_rows;
}

/* The row length of packed a. The extra line keeps rows out of each other's cache sets. */
static inline int64_t sb_gemm_a_pitch(const sb_gemm *gemm) {
    return sb_round_up(gemm->a_depth, 32) + 16;
}

static inline int64_t sb_gemm_pair_pitch(const sb_gemm *gemm) {
    return sb_round_up(gemm->a_depth, 64) / 2 + 16;
}

static inline int64_t sb_gemm_band_pitch(const sb_gemm *gemm) {
    return sb_round_up(gemm->block_columns, 32) + 16;
}

static inline int64_t sb_gemm_partial_pitch(const sb_gemm *gemm) {
    return sb_round_up(gemm->columns, gemm->kernel->lanes);
}

#endif
