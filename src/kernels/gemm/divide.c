/* Cuts an arranged contraction into tasks for the threads and blocks for the caches. */
#include "core/packed.h"
#include "kernels/gemm/gemm.h"
#include "kernels/tree.h"

enum {
    A = SB_GEMM_A,
    B = SB_GEMM_B,
    MAX_BLOCK_DEPTH = 4096, /* the micro-kernel's own stack holds this many terms */
    MAX_TASK_SIDE = 4096,
    MAX_GROUP = 4 * MAX_TASK_SIDE,
    /* Limits on a thread's scratch, whatever the size of the tensors. */
    PACKED_A_BYTES = 2 << 20,
    BLOCK_BYTES = 1 << 20,
    HELD_BYTES = 3 << 20
};

static int64_t fit_depth(int64_t depth, int64_t wanted) {
    wanted = sb_power_of_two_at_most(sb_min(sb_max(wanted, SB_LEAF), MAX_BLOCK_DEPTH));
    return depth <= sb_min(wanted + wanted / 2, MAX_BLOCK_DEPTH) ? depth : wanted;
}

/* Pairs come straight from an input that is adjacent along the depth; others are widened first. */
static bool widens(const sb_gemm *gemm, int operand) {
    return !gemm->pair_dot || !sb_gemm_dense_in_depth(&gemm->problem, operand);
}

/* The scratch that one element of a takes. */
static int packed_a_bytes(const sb_gemm *gemm) {
    const int wide = sb_work_bytes(gemm->problem.work);
    return !gemm->pair_dot ? wide : widens(gemm, A) ? wide + 2 : 2;
}

/* Some cores read packed weights fastest in one pass; and from memory, a few panels at a time. */
static void choose_tile(sb_gemm *gemm) {
    const sb_gemm_problem *problem = &gemm->problem;
    const int lanes = gemm->kernel->lanes, accumulators = gemm->kernel->accumulators;
    const sb_tuning *tuning = &gemm->tuning;
    const bool tall = problem->packed &&
                      gemm->rows <= sb_min(tuning->one_pass_rows, SB_TALL_ROWS) &&
                      2 * gemm->rows <= accumulators;
    gemm->tile_rows = tall ? gemm->rows : sb_min(gemm->rows, SB_TILE_ROWS);
    gemm->tile_columns =
        lanes * (accumulators / gemm->tile_rows >= SB_TILE_VECTORS ? SB_TILE_VECTORS : 2);
    if (tuning->one_pass_panels && problem->packed && gemm->rows == gemm->tile_rows &&
        gemm->columns * gemm->depth > tuning->level2_bytes)
        gemm->tile_columns = sb_min(gemm->tile_columns,
                                    tuning->one_pass_panels * sb_panel_width(problem->dtypes[B]));
}

/* Other cores, and narrow ones with more rows, fetch ahead in grid_kernel.c instead. */
static bool gains_from_streams(const sb_gemm *gemm) {
    const int bytes = sb_work_bytes(gemm->problem.work);
    return gemm->tuning.streams && gemm->tile_columns * bytes % SB_CACHE_LINE == 0 &&
           (gemm->kernel->lanes * bytes == SB_CACHE_LINE || gemm->rows <= 2);
}

/* A block of b stays in the second-level cache while all the rows pass over it. */
static void choose_block(sb_gemm *gemm) {
    const sb_gemm_problem *problem = &gemm->problem;
    const int bytes = sb_work_bytes(problem->work);
    /* Under few rows, the next block arrives while this one is still in use. */
    const int share =
        gemm->rows > 2 * SB_TILE_ROWS && gemm->rows <= 128 && !problem->packed ? 4 : 2;
    /* Pairs are small, but the scratch may have to hold their widened form too. */
    const int64_t budget = sb_min(gemm->tuning.level2_bytes / share / (gemm->pair_dot ? 2 : bytes),
                                  BLOCK_BYTES / bytes);
    const int64_t unit = sb_max(gemm->tile_columns, 16);

    int64_t columns;
    if (gemm->rows > sb_gemm_few_rows(gemm)) {
        const int64_t least_columns = sb_min(sb_round_up(gemm->columns, unit), 512 / bytes);
        gemm->block_depth = fit_depth(gemm->depth, budget / least_columns);
        columns = budget / gemm->block_depth;
    } else if (problem->packed) {
        /* With few rows there is little to reuse, so follow the order of b's memory. */
        const bool one_pass = gemm->rows == gemm->tile_rows;
        gemm->block_depth = fit_depth(gemm->depth, one_pass ? MAX_BLOCK_DEPTH : 1024);
        gemm->streams = one_pass && gemm->block_depth == gemm->depth && gains_from_streams(gemm);
        columns = gemm->streams ? MAX_TASK_SIDE : unit;
    } else if (problem->depth.axis[0].strides[B] == 1) {
        gemm->block_depth = fit_depth(gemm->depth, 512);
        columns = unit;
    } else {
        gemm->block_depth = fit_depth(gemm->depth, sb_max(budget / 2 / gemm->columns, SB_LEAF));
        columns = budget / 2 / gemm->block_depth;
    }
    columns = sb_min(columns, gemm->stores_along_rows ? 512 : MAX_TASK_SIDE);
    /* Whole groups of neighbours, so that they can be transposed together. */
    const int64_t group = sb_axes_neighbour(&problem->columns, B) * 16;
    if (group && group % unit == 0 && group <= sb_min(2 * budget / gemm->block_depth, MAX_GROUP))
        gemm->block_columns = sb_max(columns / group, 1) * group;
    else
        gemm->block_columns = sb_even_block(gemm->columns, columns, unit);
}

/* How much of the depth to pack at once: enough to use whole cache lines of a. */
static int64_t choose_a_depth(const sb_gemm *gemm) {
    if (gemm->a_in_place)
        return gemm->part_depth;
    const int64_t row_bytes = sb_min(gemm->rows, 512) * packed_a_bytes(gemm);
    int64_t wanted = sb_min(16 * sb_axes_neighbour(&gemm->problem.depth, A), 8192);
    if (gemm->part_depth <= PACKED_A_BYTES / row_bytes && gemm->columns > gemm->block_columns)
        wanted = gemm->part_depth;
    return sb_min(sb_round_up(sb_max(wanted, 1), gemm->block_depth), gemm->part_depth);
}

/* The largest task that the scratch limits allow. */
static void choose_task(sb_gemm *gemm) {
    const int bytes = sb_work_bytes(gemm->problem.work);
    const int levels = sb_tree_levels(sb_divide_up(gemm->part_depth, gemm->block_depth));
    const int64_t held = HELD_BYTES / bytes / sb_max(levels, 1);
    gemm->a_depth = choose_a_depth(gemm);

    int64_t rows = MAX_TASK_SIDE, columns = MAX_TASK_SIDE;
    if (!gemm->a_in_place)
        rows = sb_min(rows, (PACKED_A_BYTES + (levels ? 0 : PACKED_A_BYTES)) /
                                packed_a_bytes(gemm) / gemm->a_depth);
    if (levels)
        rows = sb_min(rows, held / gemm->block_columns);
    if (gemm->a_depth < gemm->part_depth) {
        /* The trees of the whole task stay unfinished from one packing of a to the next. */
        while (rows * rows > held && rows * gemm->columns > held)
            rows -= rows / 8;
        columns = sb_min(columns, held / sb_min(rows, gemm->rows));
    }
    gemm->task_rows = sb_min(sb_even_block(gemm->rows, rows, SB_TILE_ROWS), gemm->rows);
    gemm->task_columns = sb_even_block(gemm->columns, columns, gemm->block_columns);
}

void sb_gemm_count_tasks(sb_gemm *gemm, int workers) {
    gemm->task_batches = sb_max(gemm->batches / (16 * workers), 1);
    gemm->tasks = sb_divide_up(gemm->batches, gemm->task_batches) * gemm->parts *
                  sb_divide_up(gemm->rows, gemm->task_rows) *
                  sb_divide_up(gemm->columns, gemm->task_columns);
    gemm->workers = (int)sb_min(workers, gemm->tasks);
}

/* The time to the last worker's finish, in fmas. Packing an element costs about sixteen. */
static double finishing_time(const sb_gemm *gemm, int64_t rows, int64_t columns, int workers) {
    columns = sb_min(columns, sb_round_up(gemm->columns, gemm->kernel->lanes));
    const int64_t tasks = gemm->batches * gemm->parts * sb_divide_up(gemm->rows, rows) *
                          sb_divide_up(gemm->columns, columns);
    const double packing = (gemm->a_in_place ? 2.0 : 16.0) * (double)rows +
                           (gemm->problem.packed ? 4.0 : 16.0) * (double)columns;
    /* Cores never run at quite one pace, so large tasks leave some idle at the end. */
    return ((double)sb_divide_up(tasks, workers) + 0.1) * ((double)(rows * columns) + packing);
}

/* Steps through counts of blocks ever more coarsely, but never past one for each worker. */
static int64_t next_count(int64_t count, int workers) {
    const int64_t next = count + 1 + count / 16;
    return count < workers ? sb_min(next, workers) : next;
}

static void share_out(sb_gemm *gemm, int workers) {
    const int64_t unit = sb_max(gemm->tile_columns, 16);
    const int64_t row_blocks = sb_divide_up(gemm->rows, gemm->task_rows);
    const int64_t column_blocks = sb_divide_up(gemm->columns, gemm->task_columns);
    const bool whole_blocks = sb_axes_neighbour(&gemm->problem.columns, B) != 0;
    double best = __builtin_inf();
    for (int64_t down = row_blocks; down <= row_blocks + workers;
         down = next_count(down, workers)) {
        for (int64_t across = column_blocks; across <= column_blocks + 8 * workers;
             across = next_count(across, workers)) {
            const int64_t rows =
                sb_min(sb_round_up(sb_divide_up(gemm->rows, down), SB_TILE_ROWS), gemm->rows);
            const int64_t columns = sb_round_up(sb_divide_up(gemm->columns, across),
                                                whole_blocks ? gemm->block_columns : unit);
            const double time = finishing_time(gemm, rows, columns, workers);
            if (time < best) {
                best = time;
                gemm->task_rows = rows;
                gemm->task_columns = columns;
            }
        }
    }
    if (!whole_blocks)
        gemm->block_columns = sb_even_block(gemm->task_columns, gemm->block_columns, unit);
}

void sb_gemm_split_depth(sb_gemm *gemm, int64_t shares, int workers, int64_t least) {
    if (workers == 1 || shares >= 2 * workers)
        return;
    gemm->part_depth =
        sb_min(sb_subtree_size(gemm->depth, sb_divide_up(8 * workers, shares), least), gemm->depth);
    gemm->parts = sb_divide_up(gemm->depth, gemm->part_depth);
}

static void divide_tiles(sb_gemm *gemm, int workers) {
    choose_tile(gemm);
    choose_block(gemm);
    /* Adding up the parts has to be small beside the work of each. */
    const int64_t shares = gemm->batches * sb_divide_up(gemm->rows, 96) *
                           sb_divide_up(gemm->columns, sb_max(gemm->tile_columns, 64));
    sb_gemm_split_depth(gemm, shares, workers, 512);
    gemm->block_depth = sb_min(gemm->block_depth, gemm->part_depth);
    choose_task(gemm);
    if (workers > 1)
        share_out(gemm, workers);
    gemm->held_columns =
        gemm->a_depth < gemm->part_depth ? gemm->task_columns : gemm->block_columns;
    gemm->held_columns = sb_round_up(gemm->held_columns, gemm->block_columns);
}

static void divide_thin(sb_gemm *gemm, int workers) {
    const int64_t shares = workers > 1 ? sb_divide_up(4 * workers, gemm->batches) : 1;
    gemm->task_rows = gemm->rows;
    gemm->task_columns =
        sb_even_block(gemm->columns, sb_min(gemm->columns / shares, MAX_TASK_SIDE), 16);
    sb_gemm_split_depth(gemm, gemm->batches * sb_divide_up(gemm->columns, gemm->task_columns),
                        workers, 512);
    gemm->a_depth = gemm->block_depth = sb_min(gemm->part_depth, 4 * MAX_BLOCK_DEPTH);
}

/* They cost a store for each fma, which only the wait for memory hides. */
static bool gains_from_leaves_apart(const sb_gemm *gemm) {
    const int bytes = sb_element_bytes(gemm->problem.dtypes[B]);
    return gemm->tuning.streams && gemm->rows == 1 &&
           gemm->depth * gemm->columns * bytes > gemm->tuning.level2_bytes;
}

/* Long rows of b read fastest, so the threads share the depth before the columns. */
static void divide_sweep(sb_gemm *gemm, int workers) {
    gemm->task_rows = gemm->rows;
    gemm->task_columns =
        sb_even_block(gemm->columns, sb_min(2 * MAX_TASK_SIDE / gemm->rows, MAX_TASK_SIDE), 16);
    sb_gemm_split_depth(gemm, gemm->batches * sb_divide_up(gemm->columns, gemm->task_columns),
                        workers, 2 * SB_LEAF);
    const int64_t shares = sb_divide_up(workers, gemm->batches * gemm->parts);
    gemm->task_columns = sb_even_block(
        gemm->columns, sb_min(gemm->task_columns, sb_divide_up(gemm->columns, shares)), 16);
    gemm->held_columns = sb_round_up(gemm->task_columns, 16);
    gemm->block_depth = SB_LEAF;
    gemm->a_depth = gains_from_leaves_apart(gemm) ? SB_SWEEP_LEAVES * SB_LEAF : SB_LEAF;
}

static void divide_dots(sb_gemm *gemm, int workers) {
    const bool leaves = gemm->method == SB_GEMM_LEAVES;
    gemm->a_in_place = false;
    gemm->task_rows = 1;
    gemm->block_depth = sb_min(sb_max(gemm->depth, 1), leaves ? 4096 : SB_LEAF);
    gemm->task_columns =
        leaves ? 1 : sb_even_block(gemm->columns, 2048 / sb_max(gemm->block_depth, 2), 16);
    gemm->block_columns = gemm->held_columns = gemm->task_columns;
    if (gemm->depth > 0)
        sb_gemm_split_depth(gemm, sb_divide_up(gemm->columns, gemm->task_columns), workers,
                            leaves ? 4096 : 512);
}

static void divide_direct(sb_gemm *gemm, int workers) {
    const bool in_place = sb_axes_dense(&gemm->problem.columns, B);
    int64_t shares = gemm->batches < 4 * workers ? workers : 1;
    gemm->task_columns = gemm->columns;
    if (in_place && gemm->columns >= 4 * gemm->rows) {
        const int64_t strip = gemm->kernel->accumulators / SB_TILE_ROWS * gemm->kernel->lanes;
        gemm->task_columns = sb_round_up(sb_divide_up(gemm->columns, shares), strip);
        shares /= sb_divide_up(gemm->columns, gemm->task_columns);
    }
    gemm->task_rows =
        sb_min(sb_round_up(sb_divide_up(gemm->rows, shares), SB_TILE_ROWS), gemm->rows);
    gemm->fetches_b = gemm->depth * gemm->columns * sb_work_bytes(gemm->problem.work) >
                      gemm->tuning.level2_bytes / 4;
    if (in_place)
        return;
    int64_t *used = &gemm->scratch.bytes;
    const int64_t place = sizeof(sb_place), bytes = sb_work_bytes(gemm->problem.work);
    gemm->scratch.b = sb_reserve(used, gemm->depth * sb_gemm_partial_pitch(gemm) * bytes);
    gemm->scratch.column_places[B] = sb_reserve(used, gemm->columns * place);
    gemm->scratch.depth_places[B] = sb_reserve(used, gemm->depth * place);
}

void sb_gemm_reserve_places(sb_gemm *gemm, int64_t terms_of_a) {
    const int64_t place = sizeof(sb_place);
    int64_t *used = &gemm->scratch.bytes;
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++) {
        gemm->scratch.row_places[operand] = sb_reserve(used, gemm->task_rows * place);
        gemm->scratch.column_places[operand] = sb_reserve(used, gemm->task_columns * place);
    }
    gemm->scratch.depth_places[A] = sb_reserve(used, terms_of_a * place);
    gemm->scratch.depth_places[B] = sb_reserve(used, gemm->block_depth * place);
}

static void lay_out_scratch(sb_gemm *gemm) {
    const int bytes = sb_work_bytes(gemm->problem.work);
    const int levels = sb_tree_levels(sb_divide_up(gemm->part_depth, gemm->block_depth));
    int64_t *used = &gemm->scratch.bytes;
    int64_t a_bytes, b_bytes, a_places = gemm->block_depth;
    if (gemm->method == SB_GEMM_TILES) {
        const sb_dtype work = sb_work_dtype(gemm->problem.work);
        a_places = gemm->a_in_place ? 0 : gemm->a_depth;
        a_bytes = gemm->a_in_place || !widens(gemm, A)
                      ? 0
                      : gemm->task_rows * sb_gemm_a_pitch(gemm) * bytes;
        const int64_t panels =
            gemm->problem.packed ? 0 : gemm->block_columns * bytes / SB_CACHE_LINE;
        b_bytes = widens(gemm, B) ? panels * sb_panel_bytes(work, gemm->block_depth) : 0;
        if (gemm->pair_dot) {
            gemm->scratch.a_pairs =
                sb_reserve(used, gemm->task_rows * sb_gemm_pair_pitch(gemm) * bytes);
            gemm->scratch.b_pairs =
                sb_reserve(used, panels * sb_panel_bytes(SB_BF16, gemm->block_depth));
        }
    } else if (gemm->method <= SB_GEMM_SWEEP) {
        const bool has_leaf_sums = gemm->a_depth > gemm->block_depth;
        a_places = gemm->a_depth;
        a_bytes = gemm->rows * sb_gemm_a_pitch(gemm) * bytes;
        b_bytes = has_leaf_sums ? SB_SWEEP_LEAVES * (gemm->held_columns + SB_SWEEP_GAP) * bytes : 0;
    } else {
        const int64_t depth = gemm->method == SB_GEMM_LEAVES ? 4096 : gemm->block_depth;
        a_bytes = b_bytes = depth * gemm->task_columns * bytes;
    }
    gemm->scratch.a = sb_reserve(used, a_bytes);
    gemm->scratch.b = sb_reserve(used, b_bytes);
    /* Dots also keep their finished values there, above the stack. */
    gemm->scratch.held = sb_reserve(used, (levels + (gemm->method != SB_GEMM_TILES)) *
                                              gemm->task_rows * gemm->held_columns * bytes);
    const int64_t band_rows = gemm->streams             ? gemm->rows
                              : gemm->stores_along_rows ? SB_BAND_ROWS + SB_TILE_ROWS
                                                        : 0;
    gemm->scratch.band = sb_reserve(used, band_rows * sb_gemm_band_pitch(gemm) * bytes);
    sb_gemm_reserve_places(gemm, a_places);
}

void sb_gemm_divide(sb_gemm *gemm, int threads) {
    const double lanes = gemm->kernel->lanes, depth = (double)gemm->depth + 4;
    const double reuse =
        gemm->method <= SB_GEMM_SWEEP || gemm->method == SB_GEMM_DIRECT ? 0.5 / lanes : 1;
    const double cycles = (double)gemm->batches * depth *
                          ((double)gemm->rows * (double)gemm->columns * reuse +
                           (double)(gemm->rows + gemm->columns) / 8);
    const int workers = sb_useful_workers(threads, cycles);
    gemm->parts = 1;
    gemm->part_depth = gemm->depth;
    if (gemm->method == SB_GEMM_TILES)
        divide_tiles(gemm, workers);
    else if (gemm->method == SB_GEMM_THIN)
        divide_thin(gemm, workers);
    else if (gemm->method == SB_GEMM_SWEEP)
        divide_sweep(gemm, workers);
    else if (gemm->method == SB_GEMM_DIRECT)
        divide_direct(gemm, workers);
    else
        divide_dots(gemm, workers);
    sb_gemm_count_tasks(gemm, workers);
    if (gemm->method != SB_GEMM_DIRECT)
        lay_out_scratch(gemm);
}
