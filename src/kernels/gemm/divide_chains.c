/* Tasks and blocks under a tensor-core arithmetic. A term costs several times what an fma does, so
 * small blocks are enough to hide the packing, and the caches' sizes hardly matter. */
#include "core/arithmetic.h"
#include "kernels/gemm/chains.h"
#include "kernels/tree.h"

enum { BLOCK_DEPTH = 256, STRIP_COLUMNS = 64, LEAST_BLOCK = 4096, LEAST_SHARED_ROWS = 16 };
_Static_assert(SB_LONGEST_CHAIN % BLOCK_DEPTH == 0 && BLOCK_DEPTH % SB_MOST_STEP_TERMS == 0,
               "a block holds whole steps of one chain");

/* With few rows, reading b takes the time. If it is adjacent along the columns, wide and shallow
 * blocks follow its memory. */
enum { FEW_ROWS = 8, SWEPT_COLUMNS = 4096 };

static bool sweeps_b(const sb_gemm *gemm) {
    return gemm->rows <= FEW_ROWS && gemm->columns > STRIP_COLUMNS &&
           gemm->problem.columns.axis[0].strides[SB_GEMM_B] == 1;
}

static int64_t count_shares(const sb_gemm *gemm) {
    return gemm->batches * sb_divide_up(gemm->rows, gemm->task_rows) *
           sb_divide_up(gemm->columns, gemm->task_columns);
}

/* Halves the longer side of a task until each worker has a few. */
static void share_out(sb_gemm *gemm, int workers) {
    while (workers > 1 && count_shares(gemm) < 4 * (int64_t)workers) {
        const bool can_narrow = gemm->task_columns > 16;
        const bool can_shorten = gemm->task_rows > LEAST_SHARED_ROWS;
        const bool is_wide = gemm->task_columns > sb_max(gemm->task_rows, STRIP_COLUMNS);
        if (is_wide)
            gemm->task_columns = sb_round_up(gemm->task_columns / 2, STRIP_COLUMNS);
        else if (can_shorten)
            gemm->task_rows = sb_divide_up(gemm->task_rows, 2);
        else if (can_narrow && count_shares(gemm) < workers)
            gemm->task_columns = sb_round_up(gemm->task_columns / 2, 16);
        else
            return;
    }
}

static void lay_out_scratch(sb_gemm *gemm) {
    const int64_t wide = sizeof(float), noted = sizeof(uint16_t);
    const int64_t b = gemm->block_columns / 16 * sb_gemm_chain_panel_pitch(gemm);
    const int64_t a =
        gemm->method == SB_GEMM_CHAIN_LANES ? b : gemm->task_rows * sb_gemm_chain_row_pitch(gemm);
    const int64_t dots = gemm->task_rows * gemm->held_columns;
    const int levels = sb_tree_levels(sb_divide_up(gemm->part_depth, SB_LONGEST_CHAIN));
    int64_t *used = &gemm->scratch.bytes;
    gemm->scratch.a = sb_reserve(used, a * wide);
    gemm->scratch.a_exponents = sb_reserve(used, a * noted);
    gemm->scratch.b = sb_reserve(used, b * wide);
    gemm->scratch.b_exponents = sb_reserve(used, b * noted);
    gemm->scratch.held = sb_reserve(used, (1 + levels) * dots * wide);
    if (gemm->problem.work == SB_WORK_F64)
        gemm->scratch.band = sb_reserve(used, dots * (int64_t)sizeof(double));
    sb_gemm_reserve_places(gemm, gemm->block_depth);
}

void sb_gemm_divide_chains(sb_gemm *gemm, int threads) {
    const double lanes = gemm->dot_kernel->lanes;
    const double columns = (double)sb_round_up(gemm->columns, gemm->dot_kernel->lanes);
    const double cycles = (double)gemm->batches * (double)(gemm->depth + 4) * columns *
                          (2 * (double)gemm->rows / lanes + 0.5);
    const int workers = sb_useful_workers(threads, cycles);

    gemm->block_depth =
        sb_min(sb_max(gemm->depth, 1), sweeps_b(gemm) ? SB_MOST_STEP_TERMS : BLOCK_DEPTH);
    const int64_t block_columns = sb_round_up(LEAST_BLOCK / (gemm->block_depth + 4), STRIP_COLUMNS);
    const int64_t widest = sweeps_b(gemm) ? SWEPT_COLUMNS : SB_CHAIN_TASK_SIDE;
    gemm->task_rows = sb_even_block(gemm->rows, SB_CHAIN_TASK_SIDE, 1);
    gemm->task_columns =
        sb_min(sb_even_block(gemm->columns, sb_max(block_columns, widest), STRIP_COLUMNS),
               sb_round_up(gemm->columns, 16));
    share_out(gemm, workers);
    gemm->block_columns = sb_min(block_columns, gemm->task_columns);
    gemm->held_columns = gemm->task_columns + 16;

    /* Only whole chains are subtrees. Parts are joined in the working type, and chains in f32. */
    gemm->parts = 1;
    gemm->part_depth = gemm->depth;
    if (gemm->depth > SB_LONGEST_CHAIN && gemm->problem.work == SB_WORK_F32)
        sb_gemm_split_depth(gemm, count_shares(gemm), workers, SB_LONGEST_CHAIN);
    sb_gemm_count_tasks(gemm, workers);
    lay_out_scratch(gemm);
}
