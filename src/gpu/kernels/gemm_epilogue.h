/* Where the portable product kernels put their dots. */
#ifndef SB_GPU_KERNELS_GEMM_EPILOGUE_H
#define SB_GPU_KERNELS_GEMM_EPILOGUE_H

#include "gpu/kernels/gemm_arguments.h"
#include "gpu/places.h"

/* A kernel's parameters, for the functions that it calls. */
typedef struct product {
    FIXED gemm_arguments *p;
    GLOBAL char *a, *b, *out, *c, *partials;
    real alpha, beta;
    int64_t block;
} product;

#define PRODUCT                                                                                    \
    {                                                                                              \
        ARGUMENTS, BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3), BUFFER(4), SCALAR(0), SCALAR(1),    \
            BLOCK                                                                                  \
    }

/* One row of out and of c, and its offset among the partials. */
typedef struct output_row {
    run out, c;
    int64_t partials_at;
} output_row;

SB_INLINE output_row find_output_row(product job, int64_t part, int64_t batch, int64_t row) {
    FIXED gemm_arguments *p = job.p;
    const offsets outer = offsets_at(&p->batch, batch), down = offsets_at(&p->rows, row);
    const output_row found = {
        make_run(job.out, p->dtypes[GEMM_OUT], GEMM_OUT, outer.of[GEMM_OUT] + down.of[GEMM_OUT],
                 &p->columns),
        make_run(job.c, p->dtypes[GEMM_C], GEMM_C, outer.of[GEMM_C] + down.of[GEMM_C], &p->columns),
        ((part * p->batch.count + batch) * p->rows.count + row) * p->columns.count};
    return found;
}

/* The epilogue, for whole dots in up to four columns: those from `column` that are below `end`. */
SB_INLINE void finish(product job, output_row row, int64_t column, int64_t end, quad dots) {
    EACH_OF_FOUR(i) dots.at[i] = multiply(job.alpha, add(dots.at[i], 0));
    if (row.c.dtype >= 0 && job.beta != 0) {
        const quad c = read_run(row.c, column, end, 0);
        EACH_OF_FOUR(i) dots.at[i] = add(dots.at[i], multiply(job.beta, c.at[i]));
    }
    write_run(row.out, column, end, dots);
}

/* Finishes one part's dots if it is the only part, and otherwise leaves them for join_parts. */
SB_INLINE void deliver(product job, output_row row, int64_t column, int64_t end, quad dots) {
    if (job.p->parts == 1)
        finish(job, row, column, end, dots);
    else
        store_quad(job.partials, REAL_DTYPE, row.partials_at + column, 1, end - column, dots);
}

SB_INLINE void deliver_one(product job, int64_t part, int64_t batch, int64_t row, int64_t column,
                           real dot) {
    deliver(job, find_output_row(job, part, batch, row), column, column + 1, splat(dot));
}

/* For a kernel in which each thread takes one output, or one part of one. */
typedef struct output_index {
    int64_t part, batch, row, column;
} output_index;

SB_INLINE output_index own_output(product job) {
    FIXED gemm_arguments *p = job.p;
    const int64_t index = job.block * SB_GPU_THREADS + THREAD;
    const int64_t line = quotient(index, p->columns.count), matrix = quotient(line, p->rows.count);
    const int64_t part = quotient(matrix, p->batch.count);
    const output_index found = {part, matrix - part * p->batch.count, line - matrix * p->rows.count,
                                index - line * p->columns.count};
    return found;
}

#endif
