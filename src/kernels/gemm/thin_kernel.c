/* out[r][j] = dot(a[r, :], b[j, :]) for a few rows r, when b is adjacent along the depth, as the
 * weights of `linear` are. Each value of b is used so few times that packing it would cost more
 * than multiplying, so squares of b are transposed in registers on their way to the fmas. */
#include "kernels/gemm/task.h"

/* The processor overlaps two leaves by itself if their transpositions are long enough. */
enum { MAX_TOGETHER = sizeof(vec) < SB_CACHE_LINE ? 2 : 1 };

/* Odd, so that the lanes of a run seldom lie whole pages apart and share a cache set. */
enum { MAX_RUN = 15 };

typedef struct thin_tile {
    vec held[SB_MAX_TREE_LEVELS][SB_THIN_ROWS];
    const real *a[SB_THIN_ROWS];
    const char *b[LANES];
    int64_t leaf, leaves;
} thin_tile;

/* Two bf16 values travel through the transposition as one lane. */
SB_INLINE bool in_pairs(sb_dtype dtype) { return WORKS_IN_F32 && dtype == SB_BF16; }

SB_INLINE int terms_per_load(sb_dtype dtype) {
    return dtype == REAL_DTYPE ? SLICE : in_pairs(dtype) ? 2 * SLICE : LANES;
}

SB_INLINE void add_term(int rows, vec *sums, const thin_tile *tile, int64_t k, vec term) {
    SB_UNROLL
    for (int r = 0; r < rows; r++)
        sums[r] = vec_fma(vec_splat(tile->a[r][k]), term, sums[r]);
}

/* Up to a vector of terms from k on, in any dtype. */
SB_INLINE void multiply_square(sb_dtype dtype, int rows, vec *sums, const thin_tile *tile,
                               int64_t k, int64_t count) {
    vec terms[LANES];
    SB_UNROLL
    for (int j = 0; j < LANES; j++)
        terms[j] = vec_load_as(sb_offset(tile->b[j], dtype, k), dtype, count);
    vec_transpose(terms);
    SB_UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < count)
            add_term(rows, sums, tile, k + i, terms[i]);
}

/* One load's worth of a leaf's terms, from k on. */
SB_INLINE void multiply_terms(sb_dtype dtype, int rows, vec *sums, const thin_tile *tile,
                              int64_t k) {
    if (dtype != REAL_DTYPE && !in_pairs(dtype)) {
        multiply_square(dtype, rows, sums, tile, k, LANES);
        return;
    }
    vec slice[SLICE];
    vec_load_slice(slice, tile->b, in_pairs(dtype) ? k >> 1 : k);
    SB_UNROLL
    for (int i = 0; i < SLICE; i++) {
#ifdef SB_IN_F32
        if (in_pairs(dtype)) {
            add_term(rows, sums, tile, k + 2 * i, vec_low_halves(slice[i]));
            add_term(rows, sums, tile, k + 2 * i + 1, vec_high_halves(slice[i]));
            continue;
        }
#endif
        add_term(rows, sums, tile, k + i, slice[i]);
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
                multiply_terms(dtype, rows, sums[i], tile, k + i * SB_LEAF);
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
    for (; k < depth; k += LANES)
        multiply_square(dtype, rows, sums, tile, k, sb_min(depth - k, LANES));
    push_leaf(rows, sums, tile);
}

SB_INLINE void multiply_chunk_of(sb_dtype dtype, int64_t rows, thin_tile *tile, int64_t depth) {
    if (rows == 1)
        multiply_chunk(dtype, 1, tile, depth);
    else if (rows == 2)
        multiply_chunk(dtype, 2, tile, depth);
    else if (rows <= 4)
        multiply_chunk(dtype, 4, tile, depth);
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

/* Lane j takes column + j * step. Returns a vector for each row. */
static const vec *multiply_columns(thin_tile *tile, const gemm_task *task, int64_t column,
                                   int64_t step) {
    const sb_dtype dtype = task->gemm->problem.dtypes[B];
    const sb_place *places = task->column_places[B];
    const int64_t last = task->columns - 1, chunk = task->gemm->a_depth;
    tile->leaf = 0;
    for (int64_t k = 0; k < task->depth; k += chunk) {
        const int64_t depth = sb_min(chunk, task->depth - k);
        if (column == 0 || depth < task->depth)
            find_rows(tile, task, k, depth);
        for (int j = 0; j < LANES; j++)
            tile->b[j] =
                sb_offset(task->data[B], dtype,
                          places[sb_min(column + j * step, last)].offset + task->first_k + k);
        if (WORKS_IN_F32 && dtype == SB_BF16)
            multiply_chunk_of(SB_BF16, task->rows, tile, depth);
        else if (WORKS_IN_F32 && dtype == SB_F16)
            multiply_chunk_of(SB_F16, task->rows, tile, depth);
        else
            multiply_chunk_of(REAL_DTYPE, task->rows, tile, depth);
    }
    return tile->held[sb_tree_level(tile->leaves - 1)];
}

/* Each lane takes `run` columns in turn. A prefetcher follows one stream in a page, and short
 * columns that are neighbours would put several there. */
static void multiply_runs(thin_tile *tile, const gemm_task *task, int64_t column, int64_t run) {
    real values[SB_THIN_ROWS][LANES * MAX_RUN];
    for (int64_t turn = 0; turn < run; turn++) {
        const real *sums = (const real *)multiply_columns(tile, task, column + turn, run);
        for (int64_t r = 0; r < task->rows; r++)
            for (int j = 0; j < LANES; j++)
                values[r][j * run + turn] = sums[r * LANES + j];
    }
    const gemm_patch patch = {0, task->rows, column, LANES * run};
    SB_KERNEL(sb_gemm_finish)(task, values[0], LANES * MAX_RUN, patch);
}

static void multiply_batch(thin_tile *tile, const gemm_task *task) {
    int64_t column = 0;
    for (int64_t run; (run = sb_min(MAX_RUN, (task->columns - column) / LANES)) > 1;
         column += LANES * run)
        multiply_runs(tile, task, column, run);
    for (; column < task->columns; column += LANES) {
        const gemm_patch patch = {0, task->rows, column, sb_min(LANES, task->columns - column)};
        const real *values = (const real *)multiply_columns(tile, task, column, 1);
        SB_KERNEL(sb_gemm_finish)(task, values, LANES, patch);
    }
}

void SB_KERNEL(sb_gemm_multiply_thin)(const void *context, int64_t index, int worker) {
    gemm_task task;
    SB_KERNEL(sb_gemm_open_task)(&task, context, index, worker);
    thin_tile tile;
    tile.leaves = sb_divide_up(task.depth, SB_LEAF);
    for (int64_t batch = 0; batch < task.batches; batch++) {
        SB_KERNEL(sb_gemm_enter_batch)(&task, task.first_batch + batch);
        multiply_batch(&tile, &task);
    }
}
