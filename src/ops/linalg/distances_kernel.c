/* Euclidean distances and their gradient. Each is a dot, of which one side or both are differences.
 * The differences are taken first, so that close points lose nothing to cancellation. */
#include "ops/linalg/columns.h"

#ifndef SB_IN_I64

enum { TILE_COLUMNS = 2, TILE = TILE_COLUMNS * PANEL_VECTORS };

/* A tile of the result is two columns of one panel. Term t of its dots takes a vector from column t
 * of y's panel, and a number from row t of each of two columns of the first operand. For distances
 * that number is x's coordinate. For the gradient it is a weight, and x lies in the tile itself. */
typedef struct tile {
    const real *y, *numbers[TILE_COLUMNS];
    real *result[TILE_COLUMNS];
} tile;

SB_INLINE void sum_leaf(vec sums[TILE], const tile *of, int64_t first, int64_t end,
                        bool is_gradient) {
    SB_UNROLL
    for (int i = 0; i < TILE; i++)
        sums[i] = vec_zero();
    for (int64_t t = first; t < end; t++) {
        SB_UNROLL
        for (int i = 0; i < TILE; i++) {
            const int j = i % TILE_COLUMNS, lane = i / TILE_COLUMNS * LANES;
            const vec given = vec_splat(of->numbers[j][t]);
            const vec x = is_gradient ? vec_load(of->result[j] + lane) : given;
            const vec difference = x - vec_load(of->y + t * PANEL_HEIGHT + lane);
            sums[i] = vec_fma(is_gradient ? given : difference, difference, sums[i]);
        }
    }
}

SB_INLINE void compute_tile(const tile *of, int64_t terms, bool is_gradient) {
    vec sums[TILE], levels[SB_MAX_TREE_LEVELS][TILE];
    for (int64_t leaf = 0;; leaf++) {
        const bool is_last = (leaf + 1) * SB_LEAF >= terms;
        sum_leaf(sums, of, leaf * SB_LEAF, is_last ? terms : (leaf + 1) * SB_LEAF, is_gradient);
        for (uint64_t merges = sb_tree_merges(leaf, is_last); merges; merges &= merges - 1) {
            SB_UNROLL
            for (int i = 0; i < TILE; i++)
                sums[i] = levels[__builtin_ctzll(merges)][i] + sums[i];
        }
        if (is_last)
            break;
        SB_UNROLL
        for (int i = 0; i < TILE; i++)
            levels[sb_tree_level(leaf)][i] = sums[i];
    }
    SB_UNROLL
    for (int i = 0; i < TILE; i++)
        vec_store(of->result[i % TILE_COLUMNS] + i / TILE_COLUMNS * LANES,
                  is_gradient ? vec_add(sums[i], vec_zero()) : vec_sqrt(sums[i]));
}

enum { COLUMNS_PER_TASK = 64 };

/* Neighbouring tasks share their columns of the first operand, which so stay in the cache. */
SB_INLINE void compute_task(const sb_matrix_job *job, int64_t task, bool is_gradient) {
    const sb_matrix *numbers = &job->operands[0], *result = &job->operands[is_gradient ? 3 : 2];
    const int64_t panel = task % panel_count(result);
    const int64_t first = task / panel_count(result) * COLUMNS_PER_TASK;
    const int64_t end = sb_min(first + COLUMNS_PER_TASK, result->columns);
    for (int64_t j = first; j < end; j += TILE_COLUMNS) {
        tile of = {.y = panel_at(&job->operands[1], panel, 0).re};
        /* A last column that is left over is computed twice. */
        for (int i = 0; i < TILE_COLUMNS; i++) {
            of.numbers[i] = column_at(numbers, 0, sb_min(j + i, end - 1)).re;
            of.result[i] = panel_at(result, panel, sb_min(j + i, end - 1)).re;
        }
        compute_tile(&of, numbers->rows, is_gradient);
    }
}

static void distance_task(const void *job, int64_t task, int worker) {
    (void)worker;
    compute_task(job, task, false);
}

static void gradient_task(const void *job, int64_t task, int worker) {
    (void)worker;
    compute_task(job, task, true);
}

static void share_tiles(const sb_matrix_job *job, const sb_matrix *result, sb_task *run) {
    const double terms = (double)(result->rows * result->columns) * (double)job->operands[0].rows;
    share_tasks(job, terms / LANES,
                panel_count(result) * sb_divide_up(result->columns, COLUMNS_PER_TASK), run, job);
}

void SB_KERNEL(sb_cdist)(const sb_matrix_job *job) {
    share_tiles(job, &job->operands[2], distance_task);
}

void SB_KERNEL(sb_cdist_backward)(const sb_matrix_job *job) {
    share_tiles(job, &job->operands[3], gradient_task);
}

#endif
