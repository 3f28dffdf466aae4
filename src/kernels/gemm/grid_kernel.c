/* The tiles of one block, rows outermost. Each computes one subtree, joins it with those held from
 * earlier blocks, and meanwhile fetches what later tiles would wait for. */
#include "kernels/gemm/block.h"
#include "kernels/gemm/sums.h"

SB_INLINE int64_t tile_rows(const sb_gemm *gemm, int64_t left) {
    return left <= gemm->tile_rows ? left : next_tile_side(left, SB_TILE_ROWS);
}

/* A last tile of one vector has too few sums to keep the fmas busy, so it takes another. */
SB_INLINE int64_t tile_columns(const sb_gemm *gemm, int64_t left) {
    const int64_t full = gemm->tile_columns;
    if (left <= full)
        return left;
    return left <= full + LANES && full == SB_TILE_VECTORS * LINE ? full - LANES : full;
}

SB_INLINE bool rows_need_fetching(const gemm_task *task, int64_t depth) {
    const sb_tuning *tuning = &task->gemm->tuning;
    const int least_vector = tuning->fetched_piece_vector_bytes;
    const bool fetches_piece =
        least_vector && (int)sizeof(vec) >= least_vector && depth < task->depth;
    return !task->gemm->pair_dot &&
           (depth * REAL_BYTES <= tuning->fetched_row_bytes || fetches_piece);
}

/* While one tile runs, it fetches a share of what later ones would wait for. Mostly that is the
 * next rows of a. With a few tiles of rows, each fetches a part of the next block of packed
 * weights, so that memory is busy during all. A single pass needs help on cores whose
 * own prefetcher stops at the end of each page. On narrower ones, a tile that computes for longer
 * than it reads fetches half of the next block. */
SB_INLINE void look_ahead(gemm_tile *tile, const gemm_task *task, const rows_of_a *a,
                          const panels_of_b *b, int64_t row, int rows, int64_t tile_in_row) {
    const int64_t fetched = 2 * sb_divide_up(task->gemm->tile_columns, LINE); /* by one tile */
    const int64_t next = row + rows + fetched * tile_in_row;
    const int64_t step = b->kind == TILE_BF16 || b->kind == TILE_F16 ? 64 : 128;
    const uintptr_t distance = (uintptr_t)task->gemm->tuning.one_pass_fetch_bytes;
    if (b->next && task->rows <= task->gemm->tile_rows && distance) {
        tile->ahead =
            (tile_lookahead){(uintptr_t)tile->b + distance, step, b->panel_bytes, 2 * step};
    } else if (b->next && task->rows <= SB_TILE_ROWS && sizeof(vec) < SB_CACHE_LINE &&
               (b->kind != TILE_REAL || rows > 2)) {
        tile->ahead = (tile_lookahead){(uintptr_t)b->next, step / 2, b->panel_bytes, step};
    } else if (b->next && task->rows > SB_TILE_ROWS &&
               task->gemm->rows <= sb_gemm_few_rows(task->gemm)) {
        const int64_t part = sb_divide_up(2 * step, sb_divide_up(task->rows, SB_TILE_ROWS));
        const int64_t start = sb_divide_up(row, SB_TILE_ROWS) * (tile->depth / 4 * part);
        tile->ahead =
            (tile_lookahead){(uintptr_t)b->next + (uintptr_t)start, part / 2, b->panel_bytes, part};
    } else if (next + 1 < task->rows && fetched * tile_in_row < SB_TILE_ROWS &&
               rows_need_fetching(task, tile->depth)) {
        const uintptr_t first = (uintptr_t)row_of(a, next), second = (uintptr_t)row_of(a, next + 1);
        const int64_t gap = (int64_t)(second - first);
        tile->ahead = (tile_lookahead){first, gap, 2 * gap, 4 * REAL_BYTES};
    } else {
        tile->ahead = (tile_lookahead){.address = (uintptr_t)tile};
    }
}

/* The last rows of tiles fetch the part of an unpacked b that is packed next, so that packing does
 * not wait for memory. Each takes a share of what lies under its own columns. */
SB_INLINE void fetch_next_block(gemm_tile *tile, const gemm_task *task, block next,
                                int64_t rows_left, int64_t j) {
    const sb_gemm *gemm = task->gemm;
    const sb_gemm_problem *problem = &gemm->problem;
    if (problem->packed || j >= next.columns || problem->depth.rank > 1 ||
        task->rows < 4 * SB_TILE_ROWS)
        return;
    const int64_t bytes = sb_element_bytes(problem->dtypes[B]), share = rows_left / SB_TILE_ROWS;
    const int64_t across = problem->columns.axis[0].strides[B] * bytes;
    const int64_t along = problem->depth.axis[0].strides[B] * bytes;
    const int64_t terms = gemm->pair_dot ? 8 : 4; /* from one round of prefetches to the next */
    const uintptr_t corner = (uintptr_t)task->data[B] +
                             (uintptr_t)(task->column_places[B][next.column + j].offset * bytes +
                                         (task->first_k + next.k) * along);
    if (along == bytes && share < LINE / 2) {
        const int64_t columns = gemm->tile_columns / (LINE / 2);
        tile->ahead = (tile_lookahead){corner + (uintptr_t)(share * columns * across), across,
                                       2 * across, terms * along};
    } else if (across == bytes && share / terms * 128 < gemm->tile_columns * bytes) {
        tile->ahead =
            (tile_lookahead){corner + (uintptr_t)(share / terms * 128 + share % terms * along), 64,
                             0, terms * along};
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
    for (int r = 0; r < rows; r++)
        tile->to[r] = (real *)task->data[OUT] + task->row_places[OUT][row + r].offset;
    if (task->beta != 0)
        tile->bias = (const real *)task->data[C] + task->column_places[C][column].offset;
    return true;
}

/* Whether a tile can write its own results: nothing is scaled, and c is at most one row. */
static bool tiles_can_finish(const gemm_task *task) {
    const sb_gemm_problem *problem = &task->gemm->problem;
    bool biased =
        task->beta == 1 && problem->dtypes[C] == REAL_DTYPE && sb_axes_dense(&problem->columns, C);
    for (int i = 0; i < problem->rows.rank; i++)
        biased &= problem->rows.axis[i].strides[C] == 0;
    return task->gemm->parts == 1 && problem->dtypes[OUT] == REAL_DTYPE && task->alpha == 1 &&
           (task->beta == 0 || biased);
}

SB_INLINE void prefetch_output(const gemm_task *task, gemm_patch at) {
    const int bytes = sb_element_bytes(task->gemm->problem.dtypes[OUT]);
    for (int64_t j = 0; j < at.columns; j += LINE) {
        const char *column =
            task->data[OUT] + task->column_places[OUT][at.column + j].offset * bytes;
        for (int64_t r = 0; r < at.rows; r++)
            prefetch((uintptr_t)(column + task->row_places[OUT][at.row + r].offset * bytes));
    }
}

/* The first level that the tile joins, or else the one that it is stored in. */
SB_INLINE const real *first_level(const gemm_tile *tile) {
    return tile->merges ? tile->held + __builtin_ctzll(tile->merges) * tile->level_pitch
                        : tile->to[0];
}

SB_INLINE void prefetch_held(const gemm_tile *tile, bool last, int64_t count) {
    const real *level = first_level(tile);
    for (int64_t i = 0; i < count && (tile->merges || !last); i += LINE)
        prefetch_far((uintptr_t)(level + i));
}

/* Each row of tiles fetches its share of the lines that the band will be stored in. */
SB_INLINE void prefetch_band(const gemm_task *task, int64_t band_row, int64_t done, block at) {
    const int bytes = sb_element_bytes(task->gemm->problem.dtypes[OUT]);
    const int64_t end = sb_min(band_row + SB_BAND_ROWS, task->rows);
    for (int64_t j = done / SB_TILE_ROWS; j < at.columns; j += SB_BAND_ROWS / SB_TILE_ROWS) {
        const char *column =
            task->data[OUT] + task->column_places[OUT][at.column + j].offset * bytes;
        for (int64_t r = band_row; r < end; r += LINE)
            prefetch_far((uintptr_t)(column + task->row_places[OUT][r].offset * bytes));
    }
}

SB_INLINE void aim_at_array(gemm_tile *tile, real *to, int64_t rows, int64_t pitch) {
    for (int r = 0; r < rows; r++)
        tile->to[r] = to + r * pitch;
    for (int v = 0; v < SB_TILE_VECTORS; v++)
        tile->to_offsets[v] = v * LANES;
}

/* Runs `count` more tiles like the last along its row, moving nothing but their addresses. They go
 * to the stack of held tiles, or to adjacent columns of the output. */
SB_INLINE void repeat_tile(gemm_tile *tile, tile_kernel *kernel, int64_t rows, int64_t columns,
                           int64_t count) {
    const bool joins = tile->merges, finish = tile->finish;
    const int64_t size = rows * columns, b_step = columns / LINE * tile->panel_bytes;
    uintptr_t level = (uintptr_t)first_level(tile);
    for (; count > 0; count--) {
        tile->b += b_step;
        if (joins)
            tile->held += size;
        if (tile->bias)
            tile->bias += columns;
        for (int v = 0; v < SB_TILE_VECTORS; v++)
            tile->to_offsets[v] += finish ? columns : size;
        level += (uintptr_t)size * REAL_BYTES;
        for (int64_t i = 0; i < size && (joins || !finish); i += LINE)
            prefetch_far(level + (uintptr_t)i * REAL_BYTES);
        for (int64_t j = 0; j < columns && finish; j += LINE)
            for (int64_t r = 0; r < rows; r++)
                prefetch((uintptr_t)(tile->to[r] + tile->to_offsets[0] + j));
        kernel(tile);
    }
}

void SB_KERNEL(sb_gemm_multiply_grid)(const gemm_task *task, const rows_of_a *a,
                                      const panels_of_b *b, block at) {
    const sb_gemm *gemm = task->gemm;
    const int64_t item = at.k / gemm->block_depth;
    const bool last = at.k + at.depth == task->depth;
    const bool plain = tiles_can_finish(task);
    const int64_t lane_bytes = b->kind == TILE_F16 ? 2 : REAL_BYTES;
    gemm_tile tile = {.panel_bytes = b->panel_bytes,
                      .depth = b->kind >= TILE_PAIR_DOT ? (at.depth + 1) / 2 : at.depth,
                      .level_pitch = gemm->task_rows * gemm->held_columns,
                      .merges = sb_tree_merges(item, last)};
    /* Held tiles lie one after another, in the order of these loops. */
    real *held = (real *)(task->scratch + gemm->scratch.held);
    int64_t slot = at.column % gemm->held_columns * gemm->task_rows;
    _Alignas(SB_CACHE_LINE) real finished[ACCUMULATORS * LANES];

    block next = at;
    next_block(task, &next);
    /* To be stored along its rows, the output first gathers in a band of several tiles. */
    const bool banded = last && gemm->stores_along_rows;
    real *band = (real *)(task->scratch + gemm->scratch.band);
    const int64_t band_pitch = sb_gemm_band_pitch(gemm);

    for (int64_t row = 0, band_row = 0, rows; row < task->rows; row += rows) {
        rows = tile_rows(gemm, task->rows - row);
        for (int r = 0; r < rows; r++)
            tile.a[r] = row_of(a, row + r);
        if (banded)
            prefetch_band(task, band_row, row - band_row, at);
        for (int64_t j = 0, count = 0; j < at.columns; count++) {
            const gemm_patch patch = {row, rows, at.column + j, tile_columns(gemm, at.columns - j)};
            const int vectors = (int)sb_divide_up(patch.columns, LANES);
            tile.b = b->values + j / LINE * b->panel_bytes + j % LINE * lane_bytes;
            tile.held = tile.merges ? held + slot : NULL;
            look_ahead(&tile, task, a, b, row, (int)rows, count);
            fetch_next_block(&tile, task, next, task->rows - row - rows, j);
            tile.finish = false;
            if (!last)
                aim_at_array(&tile, held + slot + sb_tree_level(item) * tile.level_pitch, rows,
                             vectors * LANES);
            else if (banded)
                aim_at_array(&tile, band + (row - band_row) * band_pitch + j, rows, band_pitch);
            else if (plain && aim_at_output(&tile, task, row, (int)rows, patch.column, vectors))
                tile.finish = true;
            else
                aim_at_array(&tile, finished, rows, vectors * LANES);
            prefetch_held(&tile, last, rows * vectors * LANES);
            if (last && !banded)
                prefetch_output(task, patch);
            tile_kernel *kernel = SB_KERNEL(sb_gemm_find_tile)(b->kind, (int)rows, vectors);
            kernel(&tile);
            if (tile.to[0] == finished)
                SB_KERNEL(sb_gemm_finish)(task, finished, vectors * LANES, patch);
            slot += rows * vectors * LANES;
            j += patch.columns;
            /* Once a tile has nothing to fetch, neither have the rest of its row. */
            const int64_t left = at.columns - j;
            if (tile.ahead.step || patch.columns % LINE || left < patch.columns ||
                (last && (!tile.finish ||
                          task->column_places[OUT][patch.column].run < patch.columns + left)))
                continue;
            int64_t more = left / patch.columns;
            more -= tile_columns(gemm, left - (more - 1) * patch.columns) != patch.columns;
            repeat_tile(&tile, kernel, rows, patch.columns, more);
            j += more * patch.columns;
            slot += more * rows * patch.columns;
        }
        if (banded && (row + rows - band_row >= SB_BAND_ROWS || row + rows == task->rows)) {
            const gemm_patch patch = {band_row, row + rows - band_row, at.column, at.columns};
            SB_KERNEL(sb_gemm_finish)(task, band, band_pitch, patch);
            band_row = row + rows;
        }
    }
}
