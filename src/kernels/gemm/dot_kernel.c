/* out[j] = dot(a[j, :], b[j, :]), for contractions in which no value is used twice, or hardly:
 * inner products, elementwise products and batches of tiny matrices. */
#include "kernels/gemm/task.h"

static real *scratch_array(const gemm_task *task, int64_t offset) {
    return (real *)(task->scratch + offset);
}

/* ---- Lanes across outputs ---- */

/* One leaf of every output, as [k][output]. */
static const real *gather_leaf(const gemm_task *task, int operand, int64_t k, int64_t depth) {
    const sb_gemm *gemm = task->gemm;
    sb_place *steps = (sb_place *)(task->scratch + gemm->scratch.depth_places[operand]);
    sb_axes_places(&gemm->problem.depth, operand, task->first_k + k, depth, steps);
    const sb_gather gather = {
        .to = scratch_array(task, operand == A ? gemm->scratch.a : gemm->scratch.b),
        .step_pitch = gemm->task_columns,
        .panel_pitch = LINE,
        .from = task->data[operand],
        .dtype = gemm->problem.dtypes[operand],
        .lanes = task->column_places[operand],
        .lane_count = task->columns,
        .steps = steps,
        .step_count = depth};
    SB_KERNEL(sb_gather_block)(&gather);
    return gather.to;
}

void SB_KERNEL(sb_gemm_multiply_lanes)(const void *context, int64_t index, int worker) {
    gemm_task task;
    SB_KERNEL(sb_gemm_open_task)(&task, context, index, worker);
    SB_KERNEL(sb_gemm_enter_batch)(&task, 0);
    const int64_t pitch = task.gemm->task_columns;
    real *values = scratch_array(&task, task.gemm->scratch.held), *stack = values + pitch;
    if (task.depth == 0)
        memset(values, 0, (size_t)pitch * sizeof(real));

    for (int64_t first = 0, leaf = 0; first < task.depth; first += SB_LEAF, leaf++) {
        const int64_t depth = sb_min(SB_LEAF, task.depth - first);
        const bool last = first + depth == task.depth;
        const real *a = gather_leaf(&task, A, first, depth);
        const real *b = gather_leaf(&task, B, first, depth);
        real *to = last ? values : stack + sb_tree_level(leaf) * pitch;
        for (int64_t j = 0; j < task.columns; j += LANES) {
            vec sum = vec_zero();
            for (int64_t k = 0; k < depth; k++)
                sum = vec_fma(vec_load(a + k * pitch + j), vec_load(b + k * pitch + j), sum);
            for (uint64_t levels = sb_tree_merges(leaf, last); levels; levels &= levels - 1)
                sum = vec_add(vec_load(stack + __builtin_ctzll(levels) * pitch + j), sum);
            vec_store(to + j, sum);
        }
    }
    SB_KERNEL(sb_gemm_finish)(&task, values, pitch, (gemm_patch){0, 1, 0, task.columns});
}

/* ---- Lanes across the leaves of one output ---- */

enum { LEAF_GROUP = LANES * SB_LEAF };

/* Adjacent terms, padded with zeros to whole groups of leaves. */
static const real *gather_terms(const gemm_task *task, int operand, int64_t k, int64_t depth) {
    const sb_gemm *gemm = task->gemm;
    const sb_dtype dtype = gemm->problem.dtypes[operand];
    real *buffer = scratch_array(task, operand == A ? gemm->scratch.a : gemm->scratch.b);
    const real *terms = SB_KERNEL(sb_gather_run)(
        buffer, (sb_place *)(task->scratch + gemm->scratch.depth_places[operand]),
        sb_offset(task->data[operand], dtype, task->column_places[operand][0].offset), dtype,
        &gemm->problem.depth, operand, task->first_k + k, depth);
    if (depth % LEAF_GROUP == 0)
        return terms;
    memmove(buffer, terms, (size_t)depth * sizeof(real));
    memset(buffer + depth, 0, (size_t)(LEAF_GROUP - depth % LEAF_GROUP) * sizeof(real));
    return buffer;
}

SB_INLINE vec multiply_leaf_group(const real *a, const real *b) {
    vec sum = vec_zero();
    for (int k = 0; k < SB_LEAF; k += LANES) {
        vec a_terms[LANES], b_terms[LANES];
        SB_UNROLL
        for (int leaf = 0; leaf < LANES; leaf++)
            a_terms[leaf] = vec_load(a + leaf * SB_LEAF + k);
        vec_transpose(a_terms);
        SB_UNROLL
        for (int leaf = 0; leaf < LANES; leaf++)
            b_terms[leaf] = vec_load(b + leaf * SB_LEAF + k);
        vec_transpose(b_terms);
        SB_UNROLL
        for (int i = 0; i < LANES; i++)
            sum = vec_fma(a_terms[i], b_terms[i], sum);
    }
    return sum;
}

void SB_KERNEL(sb_gemm_multiply_leaves)(const void *context, int64_t index, int worker) {
    gemm_task task;
    SB_KERNEL(sb_gemm_open_task)(&task, context, index, worker);
    SB_KERNEL(sb_gemm_enter_batch)(&task, 0);
    const int64_t leaves = sb_divide_up(task.depth, SB_LEAF);
    vec held[SB_MAX_TREE_LEVELS], sum = vec_zero(); /* every lane holds the same value */
    real sums[LANES];
    for (int64_t first = 0, leaf = 0; first < task.depth; first += task.gemm->block_depth) {
        const int64_t depth = sb_min(task.gemm->block_depth, task.depth - first);
        const real *a = gather_terms(&task, A, first, depth);
        const real *b = gather_terms(&task, B, first, depth);
        for (int64_t k = 0; k < depth; k += LEAF_GROUP) {
            vec_store(sums, multiply_leaf_group(a + k, b + k));
            for (int i = 0; i < LANES && leaf < leaves; i++, leaf++) {
                sum = vec_splat(sums[i]);
                for (uint64_t levels = sb_tree_merges(leaf, leaf + 1 == leaves); levels;
                     levels &= levels - 1)
                    sum = vec_add(held[__builtin_ctzll(levels)], sum);
                held[sb_tree_level(leaf)] = sum;
            }
        }
    }
    vec_store(sums, sum);
    SB_KERNEL(sb_gemm_finish)(&task, sums, LANES, (gemm_patch){0, 1, 0, 1});
}
