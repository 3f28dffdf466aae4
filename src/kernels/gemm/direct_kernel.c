/* out[r][j] = alpha * dot(a[r, :], b[:, j]) + beta * c[r][j] for matrices in the working type, each
 * index along one axis. A register tile reads a and b where they lie, and masks its last vector.
 * Only a b that is not adjacent along the columns is copied first. */
#include "kernels/gemm/sums.h"

#ifdef SB_HAS_MASKED_LOADS

enum { WIDEST = ACCUMULATORS / SB_TILE_ROWS, LEVELS = 6 };
enum { STRIP_BYTES = WIDEST * sizeof(vec), MAY_FETCH = STRIP_BYTES / 2 >= SB_CACHE_LINE };
_Static_assert(SB_DIRECT_DEPTH == SB_LEAF << LEVELS, "the stack holds all the leaves");

typedef struct direct_tile {
    const real *a, *b, *c; /* c is NULL if it is not read */
    real *out;
    int64_t a_pitch, a_step, b_step, out_pitch, c_pitch, c_step, depth;
    uintptr_t ahead; /* the bytes from the tile's part of b to what it fetches, or 0 */
    int last_lanes;
    real alpha, beta;
} direct_tile;

SB_INLINE vec load_column(const real *row, int v, int vectors, int last_lanes) {
    return v + 1 < vectors ? vec_load(row + v * LANES)
                           : vec_load_first(row + v * LANES, last_lanes);
}

SB_INLINE void multiply_leaf(int rows, int vectors, tile_sums sums, const direct_tile *tile,
                             int64_t first, int64_t end) {
    const int64_t a_pitch = tile->a_pitch, a_step = tile->a_step, b_step = tile->b_step;
    const int last_lanes = tile->last_lanes;
    EACH_SUM(sums[r][v] = vec_zero());
    for (int64_t k = first; k < end; k++) {
        const real *a = tile->a + k * a_step, *b = tile->b + k * b_step;
        if (MAY_FETCH && tile->ahead) {
            SB_UNROLL
            for (int at = 0; at < STRIP_BYTES / 2; at += SB_CACHE_LINE)
                prefetch_far((uintptr_t)b + tile->ahead + (uintptr_t)at);
        }
        vec columns[SB_TILE_VECTORS];
        SB_UNROLL
        for (int v = 0; v < vectors; v++)
            columns[v] = load_column(b, v, vectors, last_lanes);
        SB_UNROLL
        for (int r = 0; r < rows; r++) {
            const vec row = vec_splat(a[r * a_pitch]);
            SB_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = vec_accumulate(row, columns[v], sums[r][v]);
        }
    }
}

SB_INLINE void multiply_tile(int rows, int vectors, const direct_tile *given) {
    const direct_tile tile = *given; /* which no store can alias */
    _Alignas(SB_CACHE_LINE) real stack[LEVELS * ACCUMULATORS * LANES];
    const int64_t level_pitch = rows * vectors * LANES;
    tile_sums sums;
    for (int64_t leaf = 0;; leaf++) {
        const int64_t end = sb_min((leaf + 1) * SB_LEAF, tile.depth);
        multiply_leaf(rows, vectors, sums, &tile, leaf * SB_LEAF, end);
        join_levels(rows, vectors, sums, stack, level_pitch,
                    sb_tree_merges(leaf, end == tile.depth));
        if (end == tile.depth)
            break;
        real *level = stack + sb_tree_level(leaf) * level_pitch;
        EACH_SUM(vec_store(level + (r * vectors + v) * LANES, sums[r][v]));
    }
    EACH_SUM(sums[r][v] = vec_splat(tile.alpha) * (sums[r][v] + vec_zero()));
    if (tile.c && tile.c_step) {
        EACH_SUM(sums[r][v] += vec_splat(tile.beta) *
                               load_column(tile.c + r * tile.c_pitch, v, vectors, tile.last_lanes));
    } else if (tile.c) {
        EACH_SUM(sums[r][v] += vec_splat(tile.beta * tile.c[r * tile.c_pitch]));
    }
    EACH_SUM(vec_store_up_to(tile.out + r * tile.out_pitch + v * LANES, vec_canonical(sums[r][v]),
                             v + 1 < vectors ? LANES : tile.last_lanes));
}

#define DEFINE_TILE(rows, vectors)                                                                 \
    static void tile_##rows##x##vectors(const direct_tile *tile) {                                 \
        if ((vectors) <= WIDEST)                                                                   \
            multiply_tile(rows, vectors, tile);                                                    \
    }
#define LIST_TILE(rows, vectors) [(rows)-1][(vectors)-1] = tile_##rows##x##vectors,
#define EACH_WIDTH(X, rows) X(rows, 1) X(rows, 2) X(rows, 3) X(rows, 4)
#define EACH_TILE(X)                                                                               \
    EACH_WIDTH(X, 1)                                                                               \
    EACH_WIDTH(X, 2) EACH_WIDTH(X, 3) EACH_WIDTH(X, 4) EACH_WIDTH(X, 5) EACH_WIDTH(X, 6)

EACH_TILE(DEFINE_TILE)

static void (*const tiles[SB_TILE_ROWS][SB_TILE_VECTORS])(const direct_tile *) = {
    EACH_TILE(LIST_TILE)};

/* A strip of columns at a time. Its first two tiles may each fetch half of the next. */
SB_INLINE void multiply_matrix(direct_tile *tile, int64_t rows, int64_t columns, bool fetches) {
    const real *a = tile->a, *b = tile->b, *c = tile->c;
    real *out = tile->out;
    for (int64_t j = 0, vectors; j < columns; j += vectors * LANES) {
        vectors = next_tile_side(sb_divide_up(columns - j, LANES), WIDEST);
        tile->last_lanes = (int)sb_min(columns - j - (vectors - 1) * LANES, LANES);
        tile->b = b + j;
        for (int64_t row = 0, nth = 0, height; row < rows; row += height, nth++) {
            height = next_tile_side(rows - row, SB_TILE_ROWS);
            if (MAY_FETCH && fetches)
                tile->ahead = nth < 2 ? (uintptr_t)(STRIP_BYTES + nth * STRIP_BYTES / 2) : 0;
            tile->a = a + row * tile->a_pitch;
            tile->c = c ? c + row * tile->c_pitch + j * tile->c_step : NULL;
            tile->out = out + row * tile->out_pitch + j;
            tiles[height - 1][vectors - 1](tile);
        }
    }
}

static sb_gather prepare_copy(const sb_gemm *gemm, char *scratch) {
    sb_place *columns = (sb_place *)(scratch + gemm->scratch.column_places[B]),
             *steps = (sb_place *)(scratch + gemm->scratch.depth_places[B]);
    sb_axes_places(&gemm->problem.columns, B, 0, gemm->columns, columns);
    sb_axes_places(&gemm->problem.depth, B, 0, gemm->depth, steps);
    return (sb_gather){.to = (real *)(scratch + gemm->scratch.b),
                       .step_pitch = sb_gemm_partial_pitch(gemm),
                       .panel_pitch = LINE,
                       .dtype = REAL_DTYPE,
                       .lanes = columns,
                       .lane_count = gemm->columns,
                       .steps = steps,
                       .step_count = gemm->depth};
}

void SB_KERNEL(sb_gemm_multiply_direct)(const void *context, int64_t index, int worker) {
    const sb_gemm_job *job = context;
    const sb_gemm *gemm = job->gemm;
    const sb_gemm_problem *problem = &gemm->problem;
    const int64_t *pitches = problem->rows.axis[0].strides, *steps = problem->depth.axis[0].strides;
    const int64_t *across = problem->columns.axis[0].strides;
    int64_t row, rows, column, columns, first, batches;
    take_range(&index, gemm->task_columns, gemm->columns, &column, &columns);
    take_range(&index, gemm->task_rows, gemm->rows, &row, &rows);
    take_range(&index, gemm->task_batches, gemm->batches, &first, &batches);
    sb_gather copy = {0};
    if (!sb_axes_dense(&problem->columns, B))
        copy = prepare_copy(gemm, job->workspace + worker * gemm->scratch.bytes);
    direct_tile tile = {.a_pitch = pitches[A],
                        .a_step = steps[A],
                        .b_step = copy.to ? copy.step_pitch : steps[B],
                        .out_pitch = pitches[OUT],
                        .c_pitch = pitches[C],
                        .c_step = across[C],
                        .depth = gemm->depth,
                        .alpha = (real)job->alpha,
                        .beta = (real)job->beta};
    real *corners[SB_AXIS_OPERANDS] = {NULL};
    for (int operand = 0; operand < (tile.beta != 0 ? SB_AXIS_OPERANDS : C); operand++)
        corners[operand] =
            (real *)job->data[operand] + row * pitches[operand] + column * across[operand];
    for (int64_t batch = first; batch < first + batches; batch++) {
        int64_t offsets[SB_AXIS_OPERANDS];
        for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
            offsets[operand] = batch * problem->batch.axis[0].strides[operand];
        if (problem->batch.rank > 1)
            sb_axes_offsets(&problem->batch, batch, offsets);
        tile.a = corners[A] + offsets[A];
        tile.b = corners[B] + offsets[B];
        tile.out = corners[OUT] + offsets[OUT];
        tile.c = corners[C] ? corners[C] + offsets[C] : NULL;
        if (copy.to) {
            copy.from = tile.b;
            SB_KERNEL(sb_gather_block)(&copy);
            tile.b = copy.to;
        }
        multiply_matrix(&tile, rows, columns, gemm->fetches_b);
    }
}

#endif
