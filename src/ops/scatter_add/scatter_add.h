/* x plus, at each place that the indices name, the tree over what the source sends there. */
#ifndef SB_OPS_SCATTER_ADD_SCATTER_ADD_H
#define SB_OPS_SCATTER_ADD_SCATTER_ADD_H

#include "kernels/copy/copy.h"

enum { SB_SCATTER_OUT, SB_SCATTER_X, SB_SCATTER_INDICES, SB_SCATTER_SOURCE };

typedef struct sb_scatter_plan {
    sb_copy copy;
    sb_lines lines;     /* of the source */
    int64_t out_stride; /* along the indexed axis */
    int64_t values;     /* where they start in the scratch, after two arrays of items */
    sb_shares shares;
    const struct sb_scatter_kernel *kernel;
} sb_scatter_plan;

typedef struct sb_scatter_job {
    const sb_scatter_plan *plan;
    void *data[SB_AXIS_OPERANDS];
} sb_scatter_job;

typedef struct sb_scatter_kernel {
    sb_share_body *add_lines;
} sb_scatter_kernel;

sb_status sb_scatter_add_reference(const sb_problem *problem);

#endif
