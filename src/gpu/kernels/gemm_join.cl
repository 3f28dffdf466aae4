/* The end of a product whose depth was cut into parts: a thread adds up one output's partial sums
 * as the dot's tree does, and runs the epilogue. */
#include "gpu/kernels/gemm_epilogue.h"
#include "gpu/trees.h"

KERNEL(join_parts, gemm_arguments) {
    const product job = PRODUCT;
    FIXED gemm_arguments *p = job.p;
    const output_index own = own_output(job);
    if (own.part > 0) /* so it is past the last output */
        return;
    const output_row row = find_output_row(job, 0, own.batch, own.row);
    const int64_t outputs = p->batch.count * p->rows.count * p->columns.count;
    real stack[TREE_LEVELS], total = 0;
    for (int64_t part = 0; part < p->parts; part++) {
        const real partial = load(job.partials, (int)p->dtypes[GEMM_PARTIALS],
                                  part * outputs + row.partials_at + own.column);
        total = carry(GPU_SUM, stack, part, part + 1 == p->parts, partial);
    }
    finish(job, row, own.column, own.column + 1, splat(total));
}
