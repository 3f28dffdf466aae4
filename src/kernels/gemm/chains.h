/* The engine of the tensor-core arithmetics: what its planner and its kernels agree on. */
#ifndef SB_KERNELS_GEMM_CHAINS_H
#define SB_KERNELS_GEMM_CHAINS_H

#include "kernels/gemm/gemm.h"

/* The most rows of a task, and the most columns if it has many rows. */
enum { SB_CHAIN_TASK_SIDE = 384 };

/* The pitches of a prepared row of a and of a prepared panel, in elements. The spare cache lines
 * keep neighbours out of each other's cache sets. */
static inline int64_t sb_gemm_chain_row_pitch(const sb_gemm *gemm) {
    return sb_round_up(gemm->block_depth, 64) + 32;
}

static inline int64_t sb_gemm_chain_panel_pitch(const sb_gemm *gemm) {
    return (sb_round_up(gemm->block_depth, 2) + 2) * 16;
}

/* One batch of one task, described without its working type, which may be f64. Its dots go to the
 * start of the scratch's `held`, in f32, in rows of `held_columns`. */
typedef struct sb_gemm_dots {
    const sb_gemm *gemm;
    char *scratch;
    const char *factors[2];
    const sb_place *row_places, *column_places[2];
    int64_t first_row, rows, first_column, columns, first_k, depth;
} sb_gemm_dots;

#endif
