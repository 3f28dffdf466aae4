/* Softmax and the norms. Each takes three passes over a row:
 *
 *     shift = max(x), mean(x) or 0
 *     total = sum(exp(x - shift)) or sum((x - shift)^2)
 *     out   = a function of x, shift and total
 *
 * The first two run again for a norm's row that needs rescaling. A row stays in one core's cache
 * for all three. Rows that are too long for that, or too few for the threads, are cut into
 * subtrees, and each pass is a parallel step of its own. */
#ifndef SB_KERNELS_ROWS_ROWS_H
#define SB_KERNELS_ROWS_ROWS_H

#include "kernels/lines/lines.h"

typedef enum sb_rows_kind {
    SB_ROWS_SOFTMAX,
    SB_ROWS_LOG_SOFTMAX,
    SB_ROWS_LOG_TOTAL, /* the output is an array of shift and log(total) for each row */
    SB_ROWS_LAYER_NORM,
    SB_ROWS_RMS_NORM
} sb_rows_kind;

enum { SB_ROWS_OUT, SB_ROWS_X, SB_ROWS_WEIGHT, SB_ROWS_BIAS };

enum { SB_ROWS_BATCH = 8 };

typedef struct sb_rows sb_rows;

typedef struct sb_rows_kernel {
    void (*run)(const sb_rows *rows, void *const *data, double eps, const sb_launch *launch);
} sb_rows_kernel;

struct sb_rows {
    sb_rows_kind kind;
    sb_lines lines;
    int64_t queries; /* if not 0, row r sees its first length - queries + 1 + r % queries values */
    int64_t piece, pieces; /* of a row */
    int64_t batch;         /* the rows that go through each pass together */
    int64_t buffer_length; /* of each of those, in the scratch; the tree's levels follow */
    int64_t partials;      /* where the pieces' results start in the workspace */
    bool bypass_cache;
    sb_shares shares;
    const sb_rows_kernel *kernel;
};

/* `operands` are in the order above; all but x may be NULL. Fills in the planner. */
void sb_rows_plan(sb_rows *rows, sb_rows_kind kind, const sb_tensor *const *operands,
                  uint32_t along, sb_work work, sb_planner *planner);

#endif
