/* The loops around the micro-kernel, for one task:
 *
 *   for each stretch of the depth:           pack a, unless its rows can be read in place
 *     for each block of columns:
 *       for each block of that stretch:      pack b, unless it is packed already
 *         grid_kernel.c or stream_kernel.c runs its tiles */
#include "kernels/gemm/block.h"
#include "kernels/gemm/pairs.h"

static sb_place *depth_places(const gemm_task *task, int operand) {
    return (sb_place *)(task->scratch + task->gemm->scratch.depth_places[operand]);
}

/* From k on. The rows are the steps of the gather, so that each row comes out adjacent. */
static rows_of_a prepare_a(const gemm_task *task, int64_t k, int64_t depth) {
    const sb_gemm *gemm = task->gemm;
    if (gemm->a_in_place)
        return (rows_of_a){(const real *)task->data[A] + task->first_k + k, task->row_places[A], 0};
    const sb_gather gather = {.to = (real *)(task->scratch + gemm->scratch.a),
                              .step_pitch = sb_gemm_a_pitch(gemm),
                              .panel_pitch = LINE,
                              .from = task->data[A],
                              .dtype = gemm->problem.dtypes[A],
                              .lanes = depth_places(task, A),
                              .lane_count = depth,
                              .neighbour = sb_axes_neighbour(&gemm->problem.depth, A),
                              .steps = task->row_places[A],
                              .step_count = task->rows};
    if (sb_gemm_has_packer(&gemm->problem, A)) {
        call_packer(gemm, &gather, task->first_k + k, task->first_row);
    } else {
        sb_axes_places(&gemm->problem.depth, A, task->first_k + k, depth, depth_places(task, A));
        SB_KERNEL(sb_gather_block)(&gather);
    }
    return (rows_of_a){gather.to, NULL, gather.step_pitch};
}

static const char *packed_address(const gemm_task *task, int64_t column, int64_t k) {
    const sb_dtype dtype = task->gemm->problem.dtypes[B];
    const int64_t panel = (task->first_column + column) / LINE;
    return sb_offset(task->data[B] + panel * sb_panel_bytes(dtype, task->gemm->depth), dtype,
                     (task->first_k + k) * LINE);
}

/* Where the places of b's depth count from, for this block. */
static const char *find_steps_of_b(const gemm_task *task, block at) {
    /* Along a single axis, every block has the places of the first, shifted. */
    const sb_axes *depth = &task->gemm->problem.depth;
    const int64_t k = task->first_k + at.k;
    if (depth->rank > 1)
        sb_axes_places(depth, B, k, at.depth, depth_places(task, B));
    return sb_offset(task->data[B], task->gemm->problem.dtypes[B],
                     depth->rank > 1 ? 0 : k * depth->axis[0].strides[B]);
}

static panels_of_b prepare_b(const gemm_task *task, block at) {
    const sb_gemm *gemm = task->gemm;
    const sb_dtype dtype = gemm->problem.dtypes[B];
    if (gemm->problem.packed) {
        const bool deeper = at.k + at.depth < task->depth;
        const int64_t next_column = deeper ? at.column : at.column + at.columns;
        const bool more = task->first_column + next_column < gemm->columns;
        return (panels_of_b){
            dtype == SB_BF16  ? TILE_BF16
            : dtype == SB_F16 ? TILE_F16
                              : TILE_REAL,
            packed_address(task, at.column, at.k), sb_panel_bytes(dtype, gemm->depth),
            more ? packed_address(task, next_column, deeper ? at.k + at.depth : 0) : NULL};
    }
    const int64_t panel_bytes = sb_panel_bytes(REAL_DTYPE, at.depth);
    char *panels = task->scratch + gemm->scratch.b;
    const bool has_packer = sb_gemm_has_packer(&gemm->problem, B);
    const sb_gather gather = {.to = (real *)panels,
                              .step_pitch = LINE,
                              .panel_pitch = panel_bytes / REAL_BYTES,
                              .from = has_packer ? task->data[B] : find_steps_of_b(task, at),
                              .dtype = dtype,
                              .lanes = task->column_places[B] + at.column,
                              .lane_count = at.columns,
                              .neighbour = sb_axes_neighbour(&gemm->problem.columns, B),
                              .steps = depth_places(task, B),
                              .step_count = at.depth};
    if (has_packer)
        call_packer(gemm, &gather, task->first_column + at.column, task->first_k + at.k);
    else
        SB_KERNEL(sb_gather_block)(&gather);
    return (panels_of_b){TILE_REAL, panels, panel_bytes, NULL};
}

static void multiply_block(const gemm_task *task, const rows_of_a *a, const panels_of_b *b,
                           block at) {
    if (task->gemm->streams)
        SB_KERNEL(sb_gemm_multiply_streams)(task, a, b, at);
    else
        SB_KERNEL(sb_gemm_multiply_grid)(task, a, b, at);
}

#ifdef SB_HAS_PAIR_DOT
/* Both pack the pairs for vdpbf16ps, and return their least exponent. */
static int pair_a(const gemm_task *task, int64_t k, int64_t depth, rows_of_a *pairs) {
    const sb_gemm *gemm = task->gemm;
    real *to = (real *)(task->scratch + gemm->scratch.a_pairs);
    *pairs = (rows_of_a){to, NULL, sb_gemm_pair_pitch(gemm)};
    if (sb_gemm_dense_in_depth(&gemm->problem, A))
        return pair_rows(to, pairs->pitch, (const uint16_t *)task->data[A] + task->first_k + k,
                         task->row_places[A], task->rows, depth);
    const rows_of_a wide = prepare_a(task, k, depth);
    return pair_wide_rows(to, pairs->pitch, wide.values, wide.pitch, task->rows, depth);
}

static int pair_b(const gemm_task *task, block at, panels_of_b *pairs) {
    const sb_gemm *gemm = task->gemm;
    if (gemm->problem.packed) {
        *pairs = prepare_b(task, at);
        int32_t least = 255, own;
        for (int64_t j = 0; j < at.columns; j += LINE) {
            const char *panel = packed_address(task, at.column + j, -task->first_k);
            memcpy(&own, panel + pairs->panel_bytes - SB_CACHE_LINE, sizeof own);
            least = (int32_t)sb_min(least, own);
        }
        return least;
    }
    real *to = (real *)(task->scratch + gemm->scratch.b_pairs);
    *pairs = (panels_of_b){TILE_PAIR_DOT, (char *)to, sb_panel_bytes(SB_BF16, at.depth), NULL};
    const int64_t pitch = pairs->panel_bytes / REAL_BYTES;
    const sb_place *columns = task->column_places[B] + at.column;
    const bool strided = !sb_gemm_has_packer(&gemm->problem, B);
    if (strided && sb_axes_dense(&gemm->problem.depth, B))
        return pair_columns(to, pitch, (const uint16_t *)find_steps_of_b(task, at), columns,
                            at.columns, at.depth);
    if (strided && columns[0].run >= at.columns)
        return pair_steps(to, pitch, (const uint16_t *)find_steps_of_b(task, at) + columns->offset,
                          depth_places(task, B), at.columns, at.depth);
    const panels_of_b wide = prepare_b(task, at);
    return pair_wide_panels(to, pitch, (const real *)wide.values, wide.panel_bytes / REAL_BYTES,
                            at.columns, at.depth);
}

static void multiply_pairs(const gemm_task *task, int64_t first, int64_t end) {
    rows_of_a stretch;
    const int least_a = pair_a(task, first, end - first, &stretch);
    for (block at = {.first = first, .end = end}; next_block(task, &at);) {
        panels_of_b b;
        const int least_b = pair_b(task, at, &b);
        b.kind = pairs_are_exact(least_a, least_b) ? TILE_PAIR_DOT : TILE_PAIR_FMA;
        rows_of_a a = stretch;
        a.values += (at.k - first) / 2;
        multiply_block(task, &a, &b, at);
    }
}
#endif

static void multiply_stretch(const gemm_task *task, int64_t first, int64_t end) {
#ifdef SB_HAS_PAIR_DOT
    if (task->gemm->pair_dot) {
        multiply_pairs(task, first, end);
        return;
    }
#endif
    const rows_of_a stretch = prepare_a(task, first, end - first);
    for (block at = {.first = first, .end = end}; next_block(task, &at);) {
        const panels_of_b b = prepare_b(task, at);
        rows_of_a a = stretch;
        a.values += at.k - first;
        multiply_block(task, &a, &b, at);
    }
}

void SB_KERNEL(sb_gemm_multiply_tiles)(const void *context, int64_t index, int worker) {
    gemm_task task;
    SB_KERNEL(sb_gemm_open_task)(&task, context, index, worker);
    const sb_gemm *gemm = task.gemm;
    if (!gemm->problem.packed && gemm->problem.depth.rank <= 1)
        sb_axes_places(&gemm->problem.depth, B, 0, gemm->block_depth, depth_places(&task, B));
    for (int64_t batch = 0; batch < task.batches; batch++) {
        SB_KERNEL(sb_gemm_enter_batch)(&task, task.first_batch + batch);
        for (int64_t k = 0; k < task.depth; k += gemm->a_depth)
            multiply_stretch(&task, k, sb_min(k + gemm->a_depth, task.depth));
    }
}
