/* A block of the tiled method, and its inputs. Internal to kernel files. */
#ifndef SB_KERNELS_GEMM_BLOCK_H
#define SB_KERNELS_GEMM_BLOCK_H

#include "kernels/gemm/task.h"

/* The packed form of one input, or the input itself. */
typedef struct rows_of_a {
    const real *values;
    const sb_place *places; /* of each row if in place, else NULL */
    int64_t pitch;
} rows_of_a;

SB_INLINE const real *row_of(const rows_of_a *a, int64_t row) {
    return a->values + (a->places ? a->places[row].offset : row * a->pitch);
}

typedef struct panels_of_b {
    tile_kind kind;
    const char *values;
    int64_t panel_bytes;
    const char *next; /* the block to come, if it is packed already */
} panels_of_b;

typedef struct block {
    int64_t column, columns; /* within the task */
    int64_t k, depth;        /* within the task's part */
    int64_t first, end;      /* of the stretch */
} block;

/* Steps through the blocks of a stretch, starting from one with no columns or depth. */
SB_INLINE bool next_block(const gemm_task *task, block *at) {
    at->k += at->depth;
    if (at->depth == 0 || at->k == at->end) {
        at->column += at->columns;
        at->k = at->first;
    }
    at->columns = sb_min(task->gemm->block_columns, task->columns - at->column);
    at->depth = sb_min(task->gemm->block_depth, at->end - at->k);
    return at->columns > 0;
}

typedef void block_kernel(const gemm_task *task, const rows_of_a *a, const panels_of_b *b,
                          block at);
block_kernel SB_KERNEL(sb_gemm_multiply_grid), SB_KERNEL(sb_gemm_multiply_streams);

#endif
