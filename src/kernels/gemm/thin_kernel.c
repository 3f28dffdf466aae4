/* out[r][j] = dot(a[r, :], b[j, :]) for a few rows r, when b is adjacent along the depth, as the
 * weights of `linear` are. Each value of b is used so few times that packing it would cost more
 * than multiplying, so squares of b are transposed in registers on their way to the fmas. */
#include "kernels/gemm/task.h"

enum { MAX_TOGETHER = 2 };

typedef struct thin_tile {
    const real *a[SB_THIN_ROWS];
    const char *b[LANES];
    vec held[SB_MAX_TREE_LEVELS][SB_THIN_ROWS];

    int64_t leaf, leaves;
} thin_tile;

SB_INLINE int terms_per_load(sb_dtype dtype) { return dtype == REAL_DTYPE ? SLICE : LANES; }

/* Terms k to k + count - 1 of one leaf, for every row. */
SB_INLINE void multiply_terms(sb_dtype dtype, int rows, vec *sums, const thin_tile *tile, int64_t k,
                              int64_t count) {
    vec terms[LANES];
    if (dtype == REAL_DTYPE && count == SLICE) {
        vec_load_slice(terms, tile->b, k);
    } else {
        SB_UNROLL
        for (int j = 0; j < LANES; j++)
            terms[j] = vec_load_as(sb_offset(tile->b[j], dtype, k), dtype, count);
        vec_transpose(terms);
    }
    SB_UNROLL
    for (int i = 0; i < terms_per_load(dtype); i++) {
        SB_UNROLL
        for (int r = 0; r < rows; r++)
            if (i < count)
                sums[r] = vec_fma(vec_splat(tile->a[r][k + i]), terms[i], sums[r]);
    }
}

/* Leaves the tree so far in `sums`. */
SB_INLINE void push_leaf(int rows, vec *sums, thin_tile *tile) {
    const int64_t leaf = tile->leaf++;
    for (uint64_t levels = sb_tree_merges(leaf, tile->leaf == tile->leaves); levels;
         levels &= levels - 1)
        for (int r = 0; r < rows; r++)
            sums[r] = vec_add(tile->held[__builtin_ctzll(levels)][r], sums[r]);
    for (int r = 0; r < rows; r++)
        tile->held[sb_tree_level(leaf)][r] = sums[r];
}

/* Whole leaves from `first` on, `together` at a time. Returns where it stopped. */
SB_INLINE int64_t multiply_leaves(sb_dtype dtype, int rows, int together, thin_tile *tile,
                                  int64_t first, int64_t depth) {

    for (; first + together * SB_LEAF <= depth; first += together * SB_LEAF) {
        vec sums[MAX_TOGETHER][SB_THIN_ROWS] = {{vec_zero()}};
        for (int64_t k = first; k < first + SB_LEAF; k += terms_per_load(dtype)) {
            SB_UNROLL
            for (int i = 0; i < together; i++)
                multiply_terms(dtype, rows, sums[i], tile, k + i * SB_LEAF, terms_per_load(dtype));
        }
        SB_UNROLL
        for (int i = 0; i < together; i++)
            push_leaf(rows, sums[i], tile);
    }

    return first;
}

SB_INLINE void multiply_chunk(sb_dtype dtype, int rows, thin_tile *tile, int64_t depth) {
    /* A leaf is a chain of fmas that each wait for the last, so one row takes several at once. */
    int64_t k = 0;
    if (rows == 1)
        k = multiply_leaves(dtype, rows, MAX_TOGETHER, tile, k, depth);
    k = multiply_leaves(dtype, rows, 1, tile, k, depth);
    if (k == depth)
        return;
    vec sums[SB_THIN_ROWS] = {vec_zero()};
    for (; k < depth; k += terms_per_load(dtype))
        multiply_terms(dtype, rows, sums, tile, k, sb_min(depth - k, terms_per_load(dtype)));
    push_leaf(rows, sums, tile);
}

SB_INLINE void multiply_chunk_of(sb_dtype dtype, int64_t rows, thin_tile *tile, int64_t depth) {
    if (rows == 1)
        multiply_chunk(dtype, 1, tile, depth);
    else if (rows == 2)
        multiply_chunk(dtype, 2, tile, depth);
    else
        multiply_chunk(dtype, SB_THIN_ROWS, tile, depth);
}

/* Rows past the last repeat it. */
static void find_rows(thin_tile *tile, const gemm_task *task, int64_t k, int64_t depth) {
    const sb_gemm *gemm = task->gemm;
    const sb_dtype dtype = gemm->problem.dtypes[A];
    real *buffers = (real *)(task->scratch + gemm->scratch.a);
    sb_place *places = (sb_place *)(task->scratch + gemm->scratch.depth_places[A]);
    const real *row = NULL;
    for (int64_t r = 0; r < SB_THIN_ROWS; r++) {
        if (r < task->rows)
            row = SB_KERNEL(sb_gather_run)(
                buffers + r * sb_gemm_a_pitch(gemm), places,
                sb_offset(task->data[A], dtype, task->row_places[A][r].offset), dtype,
                &gemm->problem.depth, A, task->first_k + k, depth);
        tile->a[r] = row;
    }
}

static void multiply_columns(thin_tile *tile, const gemm_task *task, int64_t column) {
    const sb_dtype dtype = task->gemm->problem.dtypes[B];
    const int64_t columns = sb_min(LANES, task->columns - column), chunk = task->gemm->a_depth;
    tile->leaf = 0;

    for (int64_t k = 0; k < task->depth; k += chunk) {
        const int64_t depth = sb_min(chunk, task->depth - k);
        if (column == 0 || depth < task->depth)
            find_rows(tile, task, k, depth);
        for (int j = 0; j < LANES; j++)
            tile->b[j] = sb_offset(task->data[B], dtype,
                                   task->column_places[B][column + sb_min(j, columns - 1)].offset +
                                       task->first_k + k);
        if (REAL_DTYPE == SB_F32 && dtype == SB_BF16)
            multiply_chunk_of(SB_BF16, task->rows, tile, depth);
        else if (REAL_DTYPE == SB_F32 && dtype == SB_F16)
            multiply_chunk_of(SB_F16, task->rows, tile, depth);
        else
            multiply_chunk_of(REAL_DTYPE, task->rows, tile, depth);
    }
    real *values = (real *)tile->held[sb_tree_level(tile->leaves - 1)];
    SB_KERNEL(sb_gemm_finish)(task, values, LANES, 0, task->rows, column, columns);
}

void SB_KERNEL(sb_gemm_multiply_thin)(const void *context, int64_t index, int worker) {
    gemm_task task;
    SB_KERNEL(sb_gemm_open_task)(&task, context, index, worker);
    thin_tile tile;
    tile.leaves = sb_divide_up(task.depth, SB_LEAF);
    for (int64_t batch = 0; batch < task.batches; batch++) {
        SB_KERNEL(sb_gemm_enter_batch)(&task, task.first_batch + batch);
        for (int64_t column = 0; column < task.columns; column += LANES)
            multiply_columns(&tile, &task, column);
    }
}
