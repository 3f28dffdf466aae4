/* The loops around the micro-kernel, for one task:
 *
 *   for each stretch of the depth:           pack a, unless its rows can be read in place
 *     for each block of columns:
 *       for each block of that stretch:      pack b, unless it is packed already
 *         for each tile, rows outermost:     one subtree, joined with those held from before */
#include "kernels/gemm/pairs.h"

/* The packed form of one input, or the input itself. */
typedef struct rows_of_a {
    const real *values;
    const sb_place *places; /* of each row if in place, else NULL */
    int64_t pitch;
} rows_of_a;

typedef struct panels_of_b {
    tile_kind kind;
    const char *values;
    int64_t panel_bytes;
    const char *next; /* the block to come, if it is packed already */
} panels_of_b;

typedef struct block {
    int64_t column, columns; /* within the task */
    int64_t k, depth;        /* within the task's part */
} block;

static sb_place *depth_places(const gemm_task *task, int operand) {
    return (sb_place *)(task->scratch + task->gemm->scratch.depth_places[operand]);
}

/* From k on. The rows are the steps of the gather, so that each row comes out adjacent. */
static rows_of_a prepare_a(const gemm_task *task, int64_t k, int64_t depth) {
    const sb_gemm *gemm = task->gemm;
    if (gemm->a_in_place)
        return (rows_of_a){(const real *)task->data[A] + task->first_k + k, task->row_places[A], 0};
    sb_axes_places(&gemm->problem.depth, A, task->first_k + k, depth, depth_places(task, A));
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
    SB_KERNEL(sb_gather_block)(&gather);
    return (rows_of_a){gather.to, NULL, gather.step_pitch};
}

static const char *packed_address(const gemm_task *task, int64_t column, int64_t k) {
    const sb_dtype dtype = task->gemm->problem.dtypes[B];
    const int64_t panel = (task->first_column + column) / LINE;
    return sb_offset(task->data[B] + panel * sb_panel_bytes(dtype, task->gemm->depth), dtype,
                     (task->first_k + k) * LINE);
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
    /* Along a single axis, every block has the places of the first, shifted. */
    const sb_axes *depth = &gemm->problem.depth;
    const int64_t k = task->first_k + at.k;
    if (depth->rank > 1)
        sb_axes_places(depth, B, k, at.depth, depth_places(task, B));
    const int64_t shift = depth->rank > 1 ? 0 : k * depth->axis[0].strides[B];
    const int64_t panel_bytes = sb_panel_bytes(REAL_DTYPE, at.depth);
    const sb_gather gather = {.to = (real *)(task->scratch + gemm->scratch.b),
                              .step_pitch = LINE,
                              .panel_pitch = panel_bytes / REAL_BYTES,
                              .from = sb_offset(task->data[B], dtype, shift),
                              .dtype = dtype,
                              .lanes = task->column_places[B] + at.column,
                              .lane_count = at.columns,
                              .neighbour = sb_axes_neighbour(&gemm->problem.columns, B),
                              .steps = depth_places(task, B),
                              .step_count = at.depth};
    SB_KERNEL(sb_gather_block)(&gather);
    return (panels_of_b){TILE_REAL, (const char *)gather.to, panel_bytes, NULL};
}

SB_INLINE const real *row_of(const rows_of_a *a, int64_t row) {
    return a->values + (a->places ? a->places[row].offset : row * a->pitch);
}

/* Two middling tiles run faster than a full one and a sliver. */
SB_INLINE int tile_rows(int64_t left) {
    return (int)(left <= SB_TILE_ROWS      ? left
                 : left < 2 * SB_TILE_ROWS ? (left + 1) / 2
                                           : SB_TILE_ROWS);
}

/* While one tile runs, it fetches a share of what later ones would wait for. Mostly that is the
 * next rows of a. With two tiles of rows, each fetches half of the next block of packed weights,
 * so that memory is busy during both. A single pass is best left to the hardware. */
SB_INLINE void look_ahead(gemm_tile *tile, const gemm_task *task, const rows_of_a *a,
                          const panels_of_b *b, int64_t row, int rows, int64_t tile_in_row) {
    const int64_t next = row + rows + 2 * tile_in_row;
    if (b->next && task->rows > SB_TILE_ROWS && task->rows <= 2 * SB_TILE_ROWS) {
        const int64_t step = b->kind == TILE_BF16 || b->kind == TILE_F16 ? 64 : 128;
        const int64_t start = row ? tile->depth / 4 * step : 0;
        tile->ahead =
            (tile_lookahead){(uintptr_t)(b->next + start), step / 2, b->panel_bytes, step};
    } else if (next + 1 < task->rows && 2 * tile_in_row < SB_TILE_ROWS) {
        const uintptr_t first = (uintptr_t)row_of(a, next), second = (uintptr_t)row_of(a, next + 1);
        tile->ahead = (tile_lookahead){first, (int64_t)(second - first), 0, 4 * REAL_BYTES};
    } else {
        tile->ahead = (tile_lookahead){.address = (uintptr_t)tile};
    }
}

/* Points the tile straight at the output, if its vectors are adjacent there. */
SB_INLINE bool aim_at_output(gemm_tile *tile, const gemm_task *task, int64_t row, int rows,
                             int64_t column, int vectors) {
    for (int v = 0; v < vectors; v++) {
        const sb_place place = task->column_places[OUT][column + v * LANES];
        if (place.run < LANES)
            return false;
        tile->to_offsets[v] = place.offset;
    }
    for (int r = 0; r < rows; r++) {
        tile->to[r] = (real *)task->data[OUT] + task->row_places[OUT][row + r].offset;
        for (int v = 0; v < vectors; v += (LINE + LANES - 1) / LANES)
            prefetch((uintptr_t)(tile->to[r] + tile->to_offsets[v]));
    }
    return true;
}

SB_INLINE void aim_at_array(gemm_tile *tile, real *to, int rows, int vectors) {
    for (int r = 0; r < SB_TILE_ROWS; r++)
        tile->to[r] = to + sb_min(r, rows) * vectors * LANES;
    for (int v = 0; v < SB_TILE_VECTORS; v++)
        tile->to_offsets[v] = v * LANES;
}

static void multiply_block(const gemm_task *task, const rows_of_a *a, const panels_of_b *b,
                           block at) {
    const sb_gemm *gemm = task->gemm;
    const int64_t item = at.k / gemm->block_depth;
    const bool last = at.k + at.depth == task->depth;
    const bool plain = gemm->parts == 1 && gemm->problem.dtypes[OUT] == REAL_DTYPE &&
                       task->alpha == 1 && task->beta == 0;
    const int64_t lane_bytes = b->kind == TILE_F16 ? 2 : REAL_BYTES;
    gemm_tile tile = {.panel_bytes = b->panel_bytes,
                      .depth = b->kind == TILE_PAIR_DOT ? (at.depth + 1) / 2 : at.depth,
                      .level_pitch = gemm->task_rows * gemm->held_columns,
                      .merges = sb_tree_merges(item, last)};
    /* Held tiles lie one after another, in the order of these loops. */
    real *held = (real *)(task->scratch + gemm->scratch.held);
    int64_t slot = at.column % gemm->held_columns * gemm->task_rows;
    _Alignas(SB_CACHE_LINE) real finished[ACCUMULATORS * LANES];

    for (int64_t row = 0, rows; row < task->rows; row += rows) {
        rows = tile_rows(task->rows - row);
        for (int r = 0; r < rows; r++)
            tile.a[r] = row_of(a, row + r);
        for (int64_t j = 0, count = 0; j < at.columns; j += gemm->tile_columns, count++) {
            const int64_t columns = sb_min(gemm->tile_columns, at.columns - j);
            const int vectors = (int)sb_divide_up(columns, LANES);
            tile.b = b->values + j / LINE * b->panel_bytes + j % LINE * lane_bytes;
            tile.held = tile.merges ? held + slot : NULL;
            look_ahead(&tile, task, a, b, row, (int)rows, count);
            tile.finish =
                last && plain && aim_at_output(&tile, task, row, (int)rows, at.column + j, vectors);
            if (!tile.finish)
                aim_at_array(&tile,
                             last ? finished : held + slot + sb_tree_level(item) * tile.level_pitch,
                             (int)rows, vectors);
            SB_KERNEL(sb_gemm_find_tile)(b->kind, (int)rows, vectors)(&tile);
            if (last && !tile.finish)
                SB_KERNEL(sb_gemm_finish)
            (task, finished, vectors * LANES, row, rows, at.column + j, columns);
            slot += rows * vectors * LANES;
        }
    }
}

#ifdef SB_HAS_PAIR_DOT
/* Both make the pairs for vdpbf16ps out of what is packed, and return the least exponent. */
static int pair_a(const gemm_task *task, const rows_of_a *a, int64_t depth, rows_of_a *pairs) {
    uint32_t *to = (uint32_t *)(task->scratch + task->gemm->scratch.a_pairs);
    *pairs = (rows_of_a){(const real *)to, NULL, a->pitch / 2};
    int least = 255;
    for (int64_t row = 0; row < task->rows; row++)
        least = (int)sb_min(least, pair_row(to + row * pairs->pitch, row_of(a, row), depth));
    return least;
}

static int pair_b(const gemm_task *task, const panels_of_b *b, block at, panels_of_b *pairs) {
    char *to = task->scratch + task->gemm->scratch.b_pairs;
    const bool packed = task->gemm->problem.packed;
    *pairs =
        packed ? *b : (panels_of_b){.values = to, .panel_bytes = sb_panel_bytes(SB_BF16, at.depth)};
    pairs->kind = TILE_PAIR_DOT;
    int32_t least = 255, own;
    for (int64_t panel = 0; panel * LINE < at.columns; panel++) {
        if (packed)
            memcpy(&own,
                   packed_address(task, at.column + panel * LINE, -task->first_k) + b->panel_bytes -
                       SB_CACHE_LINE,
                   sizeof own);
        else
            own = pair_panel((uint32_t *)(to + panel * pairs->panel_bytes),
                             (const float *)(b->values + panel * b->panel_bytes), at.depth);
        least = (int32_t)sb_min(least, own);
    }
    return least;
}
#endif

static void multiply_stretch(const gemm_task *task, int64_t first, int64_t end) {
    const sb_gemm *gemm = task->gemm;
    const rows_of_a stretch = prepare_a(task, first, end - first);
#ifdef SB_HAS_PAIR_DOT
    rows_of_a stretch_pairs = {0};
    const int least_a = gemm->pair_dot ? pair_a(task, &stretch, end - first, &stretch_pairs) : 0;
#endif
    for (int64_t column = 0; column < task->columns; column += gemm->block_columns) {
        for (int64_t k = first; k < end; k += gemm->block_depth) {
            const block at = {column, sb_min(gemm->block_columns, task->columns - column), k,
                              sb_min(gemm->block_depth, end - k)};
            panels_of_b b = prepare_b(task, at);
            rows_of_a a = stretch;
            a.values += k - first;
#ifdef SB_HAS_PAIR_DOT
            panels_of_b b_pairs;
            if (least_a > 0 && pairs_are_exact(least_a, pair_b(task, &b, at, &b_pairs))) {
                b = b_pairs;
                a = stretch_pairs;
                a.values += (k - first) / 2;
            }
#endif
            multiply_block(task, &a, &b, at);
        }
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
