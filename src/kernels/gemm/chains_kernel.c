/* A task under a tensor-core arithmetic:
 *
 *   for each chain of the depth:         start the sums at +0
 *     for each block of that chain:      prepare a
 *       for each block of columns:       prepare b, and continue those sums
 *     join the sums to the tree
 *
 * All that is in f32. The epilogue is that of `ieee`, in the working type. */
#include "kernels/chain/chain.h"
#include "kernels/gemm/chains.h"
#include "kernels/gemm/task.h"

#ifdef SB_IN_F32
_Static_assert((int)LINE == (int)SB_CHAIN_PANEL, "gathers and packers write the chains' panels");

/* Some of a task's columns, and some of the whole depth. */
typedef struct chain_block {
    int64_t column, columns, k, depth;
} chain_block;

static float *floats_at(const sb_gemm_dots *dots, int64_t offset) {
    return (float *)(dots->scratch + offset);
}

static uint32_t *words_at(const sb_gemm_dots *dots, int64_t offset) {
    return (uint32_t *)(dots->scratch + offset);
}

static sb_place *depth_places(const sb_gemm_dots *dots, int operand) {
    return (sb_place *)(dots->scratch + dots->gemm->scratch.depth_places[operand]);
}

static sb_chain_rows prepare_rows(const sb_gemm_dots *dots, int64_t k, int64_t depth) {
    const sb_gemm *gemm = dots->gemm;
    const sb_chain_rows rows = {floats_at(dots, gemm->scratch.a),
                                words_at(dots, gemm->scratch.a_exponents),
                                sb_gemm_chain_row_pitch(gemm)};
    const sb_gather gather = {.to = rows.values,
                              .step_pitch = rows.pitch,
                              .panel_pitch = LINE,
                              .from = dots->factors[A],
                              .dtype = gemm->problem.dtypes[A],
                              .lanes = depth_places(dots, A),
                              .lane_count = depth,
                              .neighbour = sb_axes_neighbour(&gemm->problem.depth, A),
                              .steps = dots->row_places,
                              .step_count = dots->rows};
    if (sb_gemm_has_packer(&gemm->problem, A))
        call_packer(gemm, &gather, k, dots->first_row);
    else
        SB_KERNEL(sb_gather_block)(&gather);
    SB_KERNEL(sb_chain_prepare_rows)(rows, gather.dtype, dots->rows, depth);
    return rows;
}

/* Packed weights are in panels already, with an even depth. */
static void widen_packed(const sb_gemm_dots *dots, sb_chain_columns to, chain_block at) {
    const sb_dtype dtype = dots->gemm->problem.dtypes[B];
    const int64_t panel_bytes = sb_panel_bytes(dtype, dots->gemm->depth);
    for (int64_t j = 0; j < at.columns; j += LINE) {
        const int64_t panel = (dots->first_column + at.column + j) / LINE;
        const char *from = sb_offset(dots->factors[B] + panel * panel_bytes, dtype, at.k * LINE);
        float *values = sb_chain_columns_from(to, j, 0).values;
        if (dtype == SB_F16) {
            SB_KERNEL(sb_widen)(values, from, dtype, at.depth * LINE);
            continue;
        }
        for (int64_t k = 0; k < at.depth; k += 2) {
            for (int lane = 0; lane < LINE; lane += LANES) {
                const vec pairs = vec_load((const real *)from + k / 2 * LINE + lane);
                vec_store(values + k * LINE + lane, vec_high_halves(pairs));
                vec_store(values + (k + 1) * LINE + lane, vec_low_halves(pairs));
            }
        }
    }
}

static sb_chain_columns prepare_columns(const sb_gemm_dots *dots, int operand, chain_block at) {
    const sb_gemm *gemm = dots->gemm;
    const sb_gemm_problem *problem = &gemm->problem;
    const sb_chain_columns to = {
        floats_at(dots, operand == A ? gemm->scratch.a : gemm->scratch.b),
        words_at(dots, operand == A ? gemm->scratch.a_exponents : gemm->scratch.b_exponents),
        sb_gemm_chain_panel_pitch(gemm)};
    if (problem->packed) {
        widen_packed(dots, to, at);
    } else {
        const sb_gather gather = {.to = to.values,
                                  .step_pitch = LINE,
                                  .panel_pitch = to.panel_pitch,
                                  .from = dots->factors[operand],
                                  .dtype = problem->dtypes[operand],
                                  .lanes = dots->column_places[operand] + at.column,
                                  .lane_count = at.columns,
                                  .neighbour = sb_axes_neighbour(&problem->columns, operand),
                                  .steps = depth_places(dots, operand),
                                  .step_count = at.depth};
        if (sb_gemm_has_packer(problem, operand))
            call_packer(gemm, &gather, dots->first_column + at.column, at.k);
        else
            SB_KERNEL(sb_gather_block)(&gather);
    }
    SB_KERNEL(sb_chain_prepare_columns)(to, problem->dtypes[operand], at.columns, at.depth);
    return to;
}

static void continue_sums(const sb_gemm_dots *dots, float *sums, int64_t k, int64_t depth) {
    const sb_gemm *gemm = dots->gemm;
    const sb_arithmetic arithmetic = gemm->problem.arithmetic;
    const bool in_tiles = gemm->method == SB_GEMM_CHAIN_TILES;
    for (int operand = A; operand <= B; operand++)
        sb_axes_places(&gemm->problem.depth, operand, k, depth, depth_places(dots, operand));
    const sb_chain_rows rows = in_tiles ? prepare_rows(dots, k, depth) : (sb_chain_rows){0};
    for (int64_t j = 0; j < dots->columns; j += gemm->block_columns) {
        const chain_block at = {j, sb_min(gemm->block_columns, dots->columns - j), k, depth};
        const sb_chain_columns b = prepare_columns(dots, B, at);
        if (in_tiles) {
            const sb_chain_tile tile = {arithmetic, rows,  b,        dots->rows,
                                        at.columns, depth, sums + j, gemm->held_columns};
            SB_KERNEL(sb_chain_continue)(&tile);
        } else {
            const sb_chain_columns a = prepare_columns(dots, A, at);
            SB_KERNEL(sb_chain_continue_lanes)(arithmetic, a, b, at.columns, depth, sums + j);
        }
    }
}

void SB_KERNEL(sb_gemm_chain_dots)(const sb_gemm_dots *dots) {
    const sb_gemm *gemm = dots->gemm;
    const int64_t count = dots->rows * gemm->held_columns;
    float *sums = floats_at(dots, gemm->scratch.held), *stack = sums + count;
    for (int64_t chain = 0, k = 0;; chain++) {
        const int64_t end = sb_min(k + SB_LONGEST_CHAIN, dots->depth);
        memset(sums, 0, (size_t)count * sizeof(float));
        for (; k < end; k += gemm->block_depth)
            continue_sums(dots, sums, dots->first_k + k, sb_min(gemm->block_depth, end - k));

        const bool last = end == dots->depth;
        for (uint64_t levels = sb_tree_merges(chain, last); levels; levels &= levels - 1) {
            const float *level = stack + __builtin_ctzll(levels) * count;
            for (int64_t i = 0; i < count; i += LANES)
                vec_store(sums + i, vec_add(vec_load(level + i), vec_load(sums + i)));
        }
        if (last)
            return;
        memcpy(stack + sb_tree_level(chain) * count, sums, (size_t)count * sizeof(float));
    }
}
#endif

static const real *in_working_type(const gemm_task *task) {
    const sb_gemm *gemm = task->gemm;
    const void *dots = task->scratch + gemm->scratch.held;
    if (WORKS_IN_F32)
        return dots;
    real *wide = (real *)(task->scratch + gemm->scratch.band);
    SB_KERNEL(sb_widen)(wide, dots, SB_F32, task->rows * gemm->held_columns);
    return wide;
}

void SB_KERNEL(sb_gemm_multiply_chains)(const void *context, int64_t index, int worker) {
    gemm_task task;
    SB_KERNEL(sb_gemm_open_task)(&task, context, index, worker);
    const sb_gemm *gemm = task.gemm;
    for (int64_t batch = 0; batch < task.batches; batch++) {
        SB_KERNEL(sb_gemm_enter_batch)(&task, task.first_batch + batch);
        gemm->dot_kernel->chain_dots(
            &(sb_gemm_dots){.gemm = gemm,
                            .scratch = task.scratch,
                            .factors = {task.data[A], task.data[B]},
                            .row_places = task.row_places[A],
                            .column_places = {task.column_places[A], task.column_places[B]},
                            .first_row = task.first_row,
                            .rows = task.rows,
                            .first_column = task.first_column,
                            .columns = task.columns,
                            .first_k = task.first_k,
                            .depth = task.depth});
        const gemm_patch whole = {0, task.rows, 0, task.columns};
        SB_KERNEL(sb_gemm_finish)(&task, in_working_type(&task), gemm->held_columns, whole);
    }
}
