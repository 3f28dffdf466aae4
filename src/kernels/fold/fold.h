/* Reductions: out[i] = tree over r of x[i, r], where i and r each flatten several axes. */
#ifndef SB_KERNELS_FOLD_FOLD_H
#define SB_KERNELS_FOLD_FOLD_H

#include "base/parallel.h"
#include "core/op.h"
#include "kernels/strided/axes.h"
#include "kernels/tree.h"

/* The operands of the axes. */
enum { SB_FOLD_X, SB_FOLD_OUT };

typedef struct sb_fold_problem {
    sb_fold_kind kind;
    bool mean;     /* divide the sum by the number of terms */
    bool squares;  /* each term is the square of an element */
    bool position; /* give the first r at which the maximum or minimum stands, as i64 */
    sb_work work;
    sb_dtype x_dtype, out_dtype;
    sb_axes kept;
    sb_axes reduced; /* in logical order, the last axis first */
} sb_fold_problem;

/* Makes the axes follow x's memory, as far as that leaves the bits alone. */
static inline void sb_fold_order_axes(sb_fold_problem *problem) {
    sb_axes_sort(&problem->kept, SB_FOLD_X);
    sb_axes_merge(&problem->kept);
    const bool any_order = problem->kind >= SB_FOLD_MAX || problem->work == SB_WORK_I64;
    if (any_order && !problem->position)
        sb_axes_sort(&problem->reduced, SB_FOLD_X);
    sb_axes_merge(&problem->reduced);
}

/* One parallel step. A task takes `width` outputs over `part_length` terms. */
typedef struct sb_fold_pass {
    sb_fold_problem problem;
    bool along; /* vectors run along r, one output at a time; otherwise across outputs */
    int64_t outputs, terms;
    int64_t width, part_length, parts;
    int64_t chunk; /* terms fetched at once */
    int64_t tasks;
    int workers;
    struct {
        int64_t values, positions, stack, block, output_places, term_places, bytes;
    } scratch;
} sb_fold_pass;

/* With few outputs, the terms are cut into subtrees, and a second pass joins those. */
typedef struct sb_fold {
    sb_fold_pass first, second;
    sb_task *task;
    int64_t partial_values, partial_positions; /* offsets into the workspace */
} sb_fold;

/* Adds the workspace, tasks and description to the planner. */
void sb_fold_plan(sb_fold *fold, const sb_fold_problem *problem, sb_planner *planner);

/* Each result is multiplied by `scale` last. */
void sb_fold_run(const sb_fold *fold, const void *x, void *out, double scale, char *workspace,
                 int threads);

/* ---- Between fold.c and its kernel ---- */

typedef struct sb_fold_job {
    const sb_fold_pass *pass;
    const void *x;
    void *out;
    double scale;
    int64_t divisor;            /* of a mean */
    void *partial_values;       /* [part][output], written instead of `out` if there are parts */
    int64_t *partial_positions; /* likewise; a second pass looks its answer up here */
    char *scratch;
} sb_fold_job;

typedef struct sb_fold_kernel {
    sb_task *task;
} sb_fold_kernel;

#endif
