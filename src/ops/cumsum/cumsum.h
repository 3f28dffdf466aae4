/* Running sums, each by the tree over the elements so far. */
#ifndef SB_OPS_CUMSUM_CUMSUM_H
#define SB_OPS_CUMSUM_CUMSUM_H

#include "kernels/lines/lines.h"

enum { SB_CUMSUM_OUT, SB_CUMSUM_X };

typedef struct sb_cumsum_plan {
    sb_lines lines;
    int64_t piece, pieces; /* of a line */
    int64_t totals;        /* where the pieces' sums start in the workspace */
    sb_shares shares;
    const struct sb_cumsum_kernel *kernel;
} sb_cumsum_plan;

typedef struct sb_cumsum_kernel {
    void (*run)(const sb_cumsum_plan *plan, const sb_launch *launch);
} sb_cumsum_kernel;

sb_status sb_cumsum_reference(const sb_problem *problem);

#endif
