/* What the kernel files of this folder share. */
#ifndef SB_KERNELS_GEMM_TASK_H
#define SB_KERNELS_GEMM_TASK_H

#include "core/packed.h"
#include "kernels/gemm/gemm.h"
#include "kernels/strided/convert.h"
#include "kernels/tree.h"

enum { A = SB_GEMM_A, B = SB_GEMM_B, OUT = SB_GEMM_OUT, C = SB_GEMM_C };

/* One task's ranges, and the places of its rows and columns in each operand. */
typedef struct gemm_task {
    const sb_gemm_job *job;
    const sb_gemm *gemm;
    char *scratch;
    int64_t part, first_batch, first_row, first_column, first_k;
    int64_t batches, rows, columns, depth;
    const sb_place *row_places[SB_AXIS_OPERANDS], *column_places[SB_AXIS_OPERANDS];
    real alpha, beta;
    /* Set by sb_gemm_enter_batch: */
    char *data[SB_AXIS_OPERANDS];
    real *partials; /* this task's corner, if the depth is in parts */
} gemm_task;

/* Takes the next digit of a task's number: a block of `size` out of `total`. */
static inline void take_range(int64_t *index, int64_t size, int64_t total, int64_t *first,
                              int64_t *count) {
    *first = 0;
    *count = total;
    if (size >= total)
        return;
    const int64_t blocks = sb_divide_up(total, size);
    *first = *index % blocks * size;
    *count = sb_min(size, total - *first);
    *index /= blocks;
}

void SB_KERNEL(sb_gemm_open_task)(gemm_task *task, const sb_gemm_job *job, int64_t index,
                                  int worker);
void SB_KERNEL(sb_gemm_enter_batch)(gemm_task *task, int64_t batch);

/* Some of a task's outputs. */
typedef struct gemm_patch {
    int64_t row, rows, column, columns;
} gemm_patch;

/* Writes out finished trees, values[r * pitch + j], whose rows are padded to whole vectors:
 * as partials, or as alpha * (value + 0) + beta * c. */
void SB_KERNEL(sb_gemm_finish)(const gemm_task *task, const real *values, int64_t pitch,
                               gemm_patch at);

/* Has the problem's packer write what `gather` would, from these indices on. */
static inline void call_packer(const sb_gemm *gemm, const sb_gather *gather, int64_t first_lane,
                               int64_t first_step) {
    const sb_gemm_packer *packer = &gemm->problem.packer;
    packer->pack(packer->context,
                 &(sb_gemm_block){gather->to, gather->step_pitch, gather->panel_pitch, gather->from,
                                  first_lane, gather->lane_count, first_step, gather->step_count});
}

sb_task SB_KERNEL(sb_gemm_multiply_tiles);
sb_task SB_KERNEL(sb_gemm_multiply_thin);
sb_task SB_KERNEL(sb_gemm_multiply_sweep);
sb_task SB_KERNEL(sb_gemm_multiply_lanes);
sb_task SB_KERNEL(sb_gemm_multiply_leaves);
sb_task SB_KERNEL(sb_gemm_multiply_direct);
sb_task SB_KERNEL(sb_gemm_multiply_chains);

void SB_KERNEL(sb_gemm_chain_dots)(const struct sb_gemm_dots *dots);

/* What the panels of b hold. For the last two, a is in pairs too, and the depth counts pairs:
 * PAIR_DOT uses vdpbf16ps, and PAIR_FMA serves where that would flush a subnormal. */
typedef enum tile_kind { TILE_REAL, TILE_BF16, TILE_F16, TILE_PAIR_DOT, TILE_PAIR_FMA } tile_kind;

/* Every fourth k, a tile prefetches `address` and `address + gap`, and the same `panel_gap` further
 * on for each further panel that it spans; then it moves on by `step`. */
typedef struct tile_lookahead {
    uintptr_t address;
    int64_t gap, panel_gap, step;
} tile_lookahead;

/* The micro-kernel's contract. For r < rows and v < vectors it computes the tree over the leaves
 * of sum_k a[r][k] * b[k][v], with 1 <= depth <= 4096; joins to it, for each bit l of `merges`,
 * the tile at held + l * level_pitch (rows * vectors vectors, row after row); and stores vector v
 * of row r at to[r] + to_offsets[v]. With `finish` it first adds +0, then `bias` to each row
 * unless that is NULL, and makes NaNs canonical. */
typedef struct gemm_tile {
    const real *a[SB_TALL_ROWS];
    const char *b; /* in the layout of core/packed.h */
    int64_t panel_bytes;
    int64_t depth;
    const real *held;
    int64_t level_pitch;
    uint64_t merges;
    real *to[SB_TALL_ROWS];
    int64_t to_offsets[SB_TILE_VECTORS];
    bool finish;
    const real *bias;
    tile_lookahead ahead;
} gemm_tile;

typedef void tile_kernel(const gemm_tile *tile);

/* rows * vectors is at most ACCUMULATORS, and a tall tile has at most two vectors. */
tile_kernel *SB_KERNEL(sb_gemm_find_tile)(tile_kind kind, int rows, int vectors);

#endif
