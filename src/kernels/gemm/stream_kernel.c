/* The tiles of one block of packed weights, when one tile takes all the rows and the whole depth.
 * Memory sets the pace, and the processor's prefetcher needs a while to follow a new stream. So a
 * tile takes panels that lie far apart, and the next tile those that follow each of them. */
#include "kernels/gemm/block.h"

/* `turns` tiles of `vectors` each, over adjacent panels from `column` on. */
SB_INLINE void multiply_turns(gemm_tile *tile, const gemm_task *task, const panels_of_b *b,
                              int64_t column, int vectors, int64_t turns) {
    real *band = (real *)(task->scratch + task->gemm->scratch.band);
    const int64_t pitch = sb_gemm_band_pitch(task->gemm);
    tile_kernel *kernel = SB_KERNEL(sb_gemm_find_tile)(b->kind, (int)task->rows, vectors);
    tile->panel_bytes = turns * b->panel_bytes;
    for (int v = 0; v < vectors; v++)
        tile->to_offsets[v] = v * LANES / LINE * turns * LINE + v * LANES % LINE;
    for (int64_t j = column; j < column + turns * LINE; j += LINE) {
        tile->b = b->values + j / LINE * b->panel_bytes;
        for (int64_t r = 0; r < task->rows; r++)
            tile->to[r] = band + r * pitch + j;
        kernel(tile);
    }
}

void SB_KERNEL(sb_gemm_multiply_streams)(const gemm_task *task, const rows_of_a *a,
                                         const panels_of_b *b, block at) {
    const sb_gemm *gemm = task->gemm;
    gemm_tile tile = {.depth = b->kind >= TILE_PAIR_DOT ? (at.depth + 1) / 2 : at.depth};
    for (int64_t r = 0; r < task->rows; r++)
        tile.a[r] = row_of(a, r);
    const int64_t turns = at.columns / gemm->tile_columns, done = turns * gemm->tile_columns;
    multiply_turns(&tile, task, b, 0, (int)(gemm->tile_columns / LANES), turns);
    if (done < at.columns)
        multiply_turns(&tile, task, b, done, (int)sb_divide_up(at.columns - done, LANES), 1);
    SB_KERNEL(sb_gemm_finish)
    (task, (const real *)(task->scratch + gemm->scratch.band), sb_gemm_band_pitch(gemm),
     (gemm_patch){0, task->rows, at.column, at.columns});
}
