/* out[r][j] = dot(a[r, :], b[:, j]) for a few rows r, when b is adjacent along the columns, as in
 * `x @ weights`. b is read once, in the order of its memory, while the sums wait in the cache. */
#include "kernels/gemm/task.h"

enum { STREAMS = 8 }; /* rows of b that are read side by side */

typedef struct sweep {
    const real *a[SB_THIN_ROWS]; /* this leaf's terms */
    const char *b;               /* likewise */
    int64_t step;                /* the bytes from one row of b to the next */
    real *sums, *leaf_sums;
    int64_t rows, columns, pitch;
} sweep;

/* Adds `terms` of the leaf, from k on, to `count` columns. */
SB_INLINE void add_terms(sb_dtype dtype, int64_t rows, int terms, const sweep *at, int64_t k,
                         int64_t column, int64_t count) {
    vec b[STREAMS];
    SB_UNROLL
    for (int i = 0; i < terms; i++) {
        const char *from = sb_offset(at->b + (k + i) * at->step, dtype, column);
        prefetch((uintptr_t)from + (uintptr_t)(STREAMS * at->step));
        b[i] = vec_load_as(from, dtype, count);
    }
    for (int64_t r = 0; r < rows; r++) {
        real *sums = at->sums + r * at->pitch + column;
        vec sum = k ? vec_load(sums) : vec_zero();
        SB_UNROLL
        for (int i = 0; i < terms; i++)
            sum = vec_fma(vec_splat(at->a[r][k + i]), b[i], sum);
        vec_store(sums, sum);
    }
}

SB_INLINE void add_to_columns(sb_dtype dtype, int64_t rows, int terms, sweep at, int64_t k) {
    int64_t column = 0;
    for (; column + LANES <= at.columns; column += LANES)
        add_terms(dtype, rows, terms, &at, k, column, LANES);
    if (column < at.columns)
        add_terms(dtype, rows, terms, &at, k, column, at.columns - column);
}

SB_INLINE void multiply_leaf(sb_dtype dtype, const sweep *at, int64_t depth) {
    int64_t k = 0;
    for (; k + STREAMS <= depth; k += STREAMS)
        add_to_columns(dtype, at->rows, STREAMS, *at, k);
    for (; k < depth; k++)
        add_to_columns(dtype, at->rows, 1, *at, k);
}

/* Adds term k of each of the leaves that lie side by side to `count` columns of its own sums. */
SB_INLINE void add_to_leaves(sb_dtype dtype, const sweep *at, const vec *terms, int64_t k,
                             int64_t column, int64_t count) {
    SB_UNROLL
    for (int i = 0; i < SB_SWEEP_LEAVES; i++) {
        const char *from = sb_offset(at->b + (i * SB_LEAF + k) * at->step, dtype, column);
        real *sums = at->leaf_sums + i * (at->pitch + SB_SWEEP_GAP) + column;
        vec_store(sums, vec_fma(terms[i], vec_load_as(from, dtype, count),
                                k ? vec_load(sums) : vec_zero()));
    }
}

/* The subtree of four whole leaves, for one row. Each leaf is one long run of b, which the hardware
 * prefetcher follows better than it does the short runs of neighbouring rows. */
SB_INLINE void multiply_subtree(sb_dtype dtype, sweep at) {
    for (int64_t k = 0; k < SB_LEAF; k++) {
        vec terms[SB_SWEEP_LEAVES];
        for (int i = 0; i < SB_SWEEP_LEAVES; i++)
            terms[i] = vec_splat(at.a[0][i * SB_LEAF + k]);
        int64_t column = 0;
        for (; column + LANES <= at.columns; column += LANES)
            add_to_leaves(dtype, &at, terms, k, column, LANES);
        if (column < at.columns)
            add_to_leaves(dtype, &at, terms, k, column, at.columns - column);
    }
    for (int64_t column = 0; column < at.pitch; column += LANES) {
        vec leaves[SB_SWEEP_LEAVES];
        for (int i = 0; i < SB_SWEEP_LEAVES; i++)
            leaves[i] = vec_load(at.leaf_sums + i * (at.pitch + SB_SWEEP_GAP) + column);
        vec_store(at.sums + column,
                  vec_add(vec_add(leaves[0], leaves[1]), vec_add(leaves[2], leaves[3])));
    }
}

SB_INLINE void multiply_terms(sb_dtype dtype, const sweep *at, int64_t depth) {
    if (at->rows == 1 && depth > SB_LEAF)
        multiply_subtree(dtype, *at);
    else
        multiply_leaf(dtype, at, depth);
}

static void find_terms(sweep *at, const gemm_task *task, int64_t k, int64_t depth) {
    const sb_gemm *gemm = task->gemm;
    const sb_dtype *dtypes = gemm->problem.dtypes;
    real *buffers = (real *)(task->scratch + gemm->scratch.a);
    sb_place *places = (sb_place *)(task->scratch + gemm->scratch.depth_places[A]);
    for (int64_t r = 0; r < at->rows; r++)
        at->a[r] = SB_KERNEL(sb_gather_run)(
            buffers + r * sb_gemm_a_pitch(gemm), places,
            sb_offset(task->data[A], dtypes[A], task->row_places[A][r].offset), dtypes[A],
            &gemm->problem.depth, A, k, depth);
    at->b = sb_offset(task->data[B], dtypes[B], task->first_column) + k * at->step;
}

/* A leaf is summed in the level of the stack that will hold it, and the lower ones join it there.
 */
static void multiply_batch(const gemm_task *task) {
    const sb_gemm *gemm = task->gemm;
    const sb_dtype dtype = gemm->problem.dtypes[B];
    sweep at = {.step = gemm->problem.depth.axis[0].strides[B] * sb_element_bytes(dtype),
                .leaf_sums = (real *)(task->scratch + gemm->scratch.b),
                .rows = task->rows,
                .columns = task->columns,
                .pitch = sb_round_up(task->columns, LANES)};
    real *stack = (real *)(task->scratch + gemm->scratch.held);
    const int64_t leaves = sb_divide_up(task->depth, SB_LEAF), size = at.rows * at.pitch;
    for (int64_t leaf = 0; leaf < leaves; leaf++) {
        const int64_t left = task->depth - leaf * SB_LEAF,
                      depth = left >= gemm->a_depth ? gemm->a_depth : sb_min(SB_LEAF, left);
        find_terms(&at, task, task->first_k + leaf * SB_LEAF, depth);
        /* A subtree stands in for its last leaf, which has joined the lowest levels already. */
        const uint64_t joined = depth > SB_LEAF ? SB_SWEEP_LEAVES - 1 : 0;
        leaf += (int64_t)joined;
        at.sums = stack + sb_tree_level(leaf) * size;
        if (WORKS_IN_F32 && dtype == SB_BF16)
            multiply_terms(SB_BF16, &at, depth);
        else if (WORKS_IN_F32 && dtype == SB_F16)
            multiply_terms(SB_F16, &at, depth);
        else
            multiply_terms(REAL_DTYPE, &at, depth);
        for (uint64_t levels = sb_tree_merges(leaf, leaf == leaves - 1) & ~joined; levels;
             levels &= levels - 1) {
            const real *earlier = stack + __builtin_ctzll(levels) * size;
            for (int64_t i = 0; i < size; i += LANES)
                vec_store(at.sums + i, vec_add(vec_load(earlier + i), vec_load(at.sums + i)));
        }
    }
    SB_KERNEL(sb_gemm_finish)(task, at.sums, at.pitch, (gemm_patch){0, at.rows, 0, at.columns});
}

void SB_KERNEL(sb_gemm_multiply_sweep)(const void *context, int64_t index, int worker) {
    gemm_task task;
    SB_KERNEL(sb_gemm_open_task)(&task, context, index, worker);
    for (int64_t batch = 0; batch < task.batches; batch++) {
        SB_KERNEL(sb_gemm_enter_batch)(&task, task.first_batch + batch);
        multiply_batch(&task);
    }
}
