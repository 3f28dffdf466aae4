/* The gradient of an embedding's table. */
#ifndef SB_OPS_EMBEDDING_BACKWARD_EMBEDDING_BACKWARD_H
#define SB_OPS_EMBEDDING_BACKWARD_EMBEDDING_BACKWARD_H

#include "kernels/lines/lines.h"
#include "kernels/order/order.h"

enum { SB_TABLE_BLOCK = 256 }; /* the columns that are summed at a time */

typedef struct sb_table_plan {
    sb_lines grad, table;
    sb_dtype index_dtype;
    int64_t index_stride, padding_row, items; /* the last is an offset in the workspace */
    sb_shares shares;
    const struct sb_table_kernel *kernel;
} sb_table_plan;

typedef struct sb_table_job {
    const sb_table_plan *plan;
    void *grad[SB_AXIS_OPERANDS], *table[SB_AXIS_OPERANDS];
    const sb_item *sorted; /* the rows of grad, with their indices as keys */
} sb_table_job;

typedef struct sb_table_kernel {
    sb_share_body *fill_rows;
} sb_table_kernel;

sb_status sb_embedding_backward_reference(const sb_problem *problem);

#endif
