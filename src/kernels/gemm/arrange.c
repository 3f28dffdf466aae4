/* Picks the cheapest way to lay a contraction on the kernels, by a rough count of cycles. */
#include "kernels/gemm/chains.h"
#include "kernels/tree.h"

enum { A = SB_GEMM_A, B = SB_GEMM_B, OUT = SB_GEMM_OUT };

/* Cycles per element, by how the elements lie in memory. */
static const double IN_RUNS = 0.3, TRANSPOSED = 0.55, BY_NEIGHBOURS = 0.9, ONE_BY_ONE = 3;

/* About how many rows or columns a task has to spread the cost of packing over. */
static const double TASK_SIDE = 1024;

static bool has_runs(const sb_axes *axes, int operand, int lanes) {
    return axes->axis[0].strides[operand] == 1 && 2 * axes->axis[0].length >= lanes;
}

static double packing_cost(const sb_axes *lanes, const sb_axes *steps, int operand, int vector) {
    if (has_runs(lanes, operand, vector))
        return IN_RUNS;
    if (has_runs(steps, operand, vector))
        return TRANSPOSED;
    return sb_axes_neighbour(lanes, operand) >= vector ? BY_NEIGHBOURS : ONE_BY_ONE;
}

static bool stores_along_rows(const sb_gemm_problem *problem, int lanes) {
    return !has_runs(&problem->columns, OUT, lanes) && has_runs(&problem->rows, OUT, lanes);
}

static double storing_cost(const sb_gemm_problem *problem, int lanes) {
    if (has_runs(&problem->columns, OUT, lanes))
        return 0.1;
    if (stores_along_rows(problem, lanes))
        return BY_NEIGHBOURS;
    /* Rows that are adjacent at least fill each cache line soon. */
    return problem->rows.axis[0].strides[OUT] == 1 ? 1.5 : 2 * ONE_BY_ONE;
}

static bool reads_a_in_place(const sb_gemm_problem *problem) {
    return problem->dtypes[A] == sb_work_dtype(problem->work) && sb_gemm_dense_in_depth(problem, A);
}

static double tiles_cost(const sb_gemm_problem *problem, int lanes) {
    const double rows = (double)sb_axes_count(&problem->rows);
    const double columns = (double)sb_axes_count(&problem->columns);
    const double depth = (double)sb_axes_count(&problem->depth);
    const double vectors = (double)sb_divide_up(sb_axes_count(&problem->columns), lanes);
    /* Two fmas start in a cycle, given eight independent sums. */
    const double sums = (rows < SB_TILE_ROWS ? rows : SB_TILE_ROWS) * (vectors < 4 ? vectors : 4);
    const double multiplying = rows * vectors * (depth + 4) * (sums < 8 ? 4 / sums : 0.5);

    /* Unlike b, a is packed with nothing else going on, so it waits for memory. */
    const double a_each = reads_a_in_place(problem)
                              ? 0.1
                              : packing_cost(&problem->depth, &problem->rows, A, lanes) + 0.25;
    double b_each = packing_cost(&problem->columns, &problem->depth, B, lanes);
    if (b_each == BY_NEIGHBOURS && sb_axes_neighbour(&problem->columns, B) % lanes)
        b_each = ONE_BY_ONE;
    return 200 + multiplying + a_each * rows * depth * (1 + columns / TASK_SIDE) +
           b_each * vectors * lanes * depth * (1 + rows / TASK_SIDE) +
           storing_cost(problem, lanes) * rows * columns;
}

static bool can_read_b_in_place(const sb_gemm_problem *problem) {
    return !problem->packed && (problem->dtypes[B] == sb_work_dtype(problem->work) ||
                                (problem->work == SB_WORK_F32 && sb_is_float(problem->dtypes[B])));
}

static double sweep_cost(const sb_gemm_problem *problem, int lanes) {
    const int64_t rows = sb_axes_count(&problem->rows), columns = sb_axes_count(&problem->columns);
    if (rows > SB_THIN_ROWS || columns < 64 || !can_read_b_in_place(problem) ||
        !sb_axes_dense(&problem->columns, B) || problem->depth.rank > 1)
        return __builtin_inf();
    const double depth = (double)sb_axes_count(&problem->depth);
    return 200 + (double)columns * (depth * (IN_RUNS / 3 + 0.7 * (double)rows / lanes) +
                                    (storing_cost(problem, lanes) + 1) * (double)rows);
}

static double thin_cost(const sb_gemm_problem *problem, int lanes) {
    const int64_t rows = sb_axes_count(&problem->rows), depth = sb_axes_count(&problem->depth);
    if (rows > (lanes < 16 ? 4 : SB_THIN_ROWS) || !can_read_b_in_place(problem) ||
        !sb_axes_dense(&problem->depth, B) || depth < lanes)
        return __builtin_inf();
    const double columns = (double)sb_round_up(sb_axes_count(&problem->columns), lanes);
    return 200 + columns * ((double)depth * (TRANSPOSED / 2 + 0.5 * (double)rows / lanes) +
                            4 * (double)rows);
}

/* Both inputs have to stay in the nearer caches; the more so if a is read across its lines. But
 * where a tile takes whole lines of b in place, a few rows may pass over a b of any size. Under the
 * fewest, a sweep reads memory faster. */
static bool suits_direct_tiles(const sb_gemm_problem *problem, int lanes) {
    const int64_t rows = sb_axes_count(&problem->rows), columns = sb_axes_count(&problem->columns),
                  depth = sb_axes_count(&problem->depth), bytes = sb_work_bytes(problem->work);
    const int64_t room = sb_tuning_in_force()->level2_bytes / bytes;
    const bool along_a = sb_axes_dense(&problem->depth, A);
    const bool streams = along_a && sb_axes_dense(&problem->columns, B) &&
                         lanes * bytes == SB_CACHE_LINE && sb_tuning_in_force()->streams;
    if (streams && rows <= 48 && columns >= 256 && depth <= SB_DIRECT_DEPTH &&
        (rows > SB_THIN_ROWS || (rows > 2 && columns <= 4 * room / depth)))
        return true;
    return depth <= 512 && columns <= room / (streams && rows > 2 ? 2 : 4) / depth &&
           rows <= (along_a ? 4 * room : room) / (depth + columns);
}

static double direct_cost(const sb_gemm_problem *problem, int lanes) {
    const int64_t rows = sb_axes_count(&problem->rows), columns = sb_axes_count(&problem->columns),
                  depth = sb_axes_count(&problem->depth), bytes = sb_work_bytes(problem->work);
    const int64_t c_step = problem->columns.axis[0].strides[SB_GEMM_C];
    bool suits = !problem->packed && problem->rows.rank <= 1 && problem->depth.rank <= 1 &&
                 sb_axes_dense(&problem->columns, OUT) && (c_step == 0 || c_step == 1) &&
                 suits_direct_tiles(problem, lanes) &&
                 rows * columns * bytes < sb_bypass_cache_bytes;
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
        suits &= problem->dtypes[operand] == sb_work_dtype(problem->work);
    if (!suits)
        return __builtin_inf();
    const double vectors = (double)sb_divide_up(columns, lanes);
    const double sums = (double)sb_min(rows, SB_TILE_ROWS) * (vectors < 4 ? vectors : 4);
    const double b_each = packing_cost(&problem->columns, &problem->depth, B, lanes);
    const double packing =
        sb_axes_dense(&problem->columns, B) ? 0 : 100 + b_each * vectors * lanes * (double)depth;
    return 30 + packing + (double)(rows * (depth + 4)) * vectors * (sums < 8 ? 4 / sums : 0.5);
}

static double lanes_cost(const sb_gemm_problem *problem, int lanes) {
    const double outputs = (double)sb_round_up(sb_axes_count(&problem->columns), lanes);
    const double each = packing_cost(&problem->columns, &problem->depth, A, lanes) +
                        packing_cost(&problem->columns, &problem->depth, B, lanes) + 1.0 / lanes;
    return outputs * (4 + each * (double)sb_axes_count(&problem->depth));
}

static double leaves_cost(const sb_gemm_problem *problem, int lanes) {
    double each = 2 * TRANSPOSED;
    for (int operand = A; operand <= B; operand++)
        each += sb_axes_dense(&problem->depth, operand) ? 0 : ONE_BY_ONE;
    const int64_t padded = sb_round_up(sb_axes_count(&problem->depth), SB_LEAF * lanes);
    return (double)sb_axes_count(&problem->columns) * (100 + each * (double)padded);
}

/* For a vector of terms; and to note the exponent of one element. */
static const double CHAIN_TERM = 2, NOTING = 0.25;

static double chain_tiles_cost(const sb_gemm_problem *problem, int lanes) {
    const double rows = (double)sb_axes_count(&problem->rows);
    const double columns = (double)sb_round_up(sb_axes_count(&problem->columns), lanes);
    const double depth = (double)sb_axes_count(&problem->depth);
    const double a_each = packing_cost(&problem->depth, &problem->rows, A, lanes) + NOTING;
    const double b_each = packing_cost(&problem->columns, &problem->depth, B, lanes) + NOTING;
    return 200 + CHAIN_TERM * rows * columns / lanes * (depth + 4) +
           a_each * rows * (depth + 32) * (1 + columns / SB_CHAIN_TASK_SIDE) +
           b_each * columns * depth * (1 + rows / SB_CHAIN_TASK_SIDE) +
           storing_cost(problem, lanes) * rows * columns;
}

static double chain_lanes_cost(const sb_gemm_problem *problem, int lanes) {
    const double outputs = (double)sb_round_up(sb_axes_count(&problem->columns), lanes);
    return lanes_cost(problem, lanes) +
           outputs * (CHAIN_TERM / lanes + 2 * NOTING) * (double)sb_axes_count(&problem->depth);
}

static void order_by(sb_axes *axes, int operand) {
    sb_axes_sort(axes, operand);
    sb_axes_merge(axes);
}

/* The output's fastest axis goes first, for the stores, and the others follow b. If b's fastest
 * axis is among them, the first is cut short, so that a block of b spans whole cache lines. */
static void order_columns_for_stores(sb_gemm_problem *problem) {
    sb_axes *columns = &problem->columns;
    order_by(columns, OUT);
    if (columns->rank < 2)
        return;
    sb_axis first = columns->axis[0];
    sb_axes rest = {0};
    for (int i = 1; i < columns->rank; i++)
        sb_axes_add(&rest, columns->axis[i]);
    if (sb_axes_neighbour(columns, B)) {
        const int64_t affordable = sb_max(4096 / sb_max(sb_axes_count(&problem->depth), 1), 16);
        int64_t kept = sb_min(affordable, first.length) / 16 * 16;
        while (kept && first.length % kept)
            kept -= 16;
        if (kept) {
            sb_axis beyond = {.length = first.length / kept};
            for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
                beyond.strides[operand] = first.strides[operand] * kept;
            first.length = kept;
            sb_axes_add(&rest, beyond);
        }
    }
    const bool b_is_small = sb_axes_count(&problem->depth) < sb_axes_count(&problem->rows);
    sb_axes_sort(&rest, b_is_small && !sb_axes_neighbour(columns, B) ? OUT : B);
    *columns = (sb_axes){1, {first}};
    for (int i = 0; i < rest.rank; i++)
        sb_axes_add(columns, rest.axis[i]);
    sb_axes_merge(columns);
}

/* Rows follow whichever of a and the output is the larger, unless a is adjacent along them. */
static void order_rows(sb_gemm_problem *problem) {
    order_by(&problem->rows, A);
    if (problem->rows.axis[0].strides[A] != 1 &&
        sb_axes_count(&problem->depth) < sb_axes_count(&problem->columns))
        order_by(&problem->rows, OUT);
}

/* A way to multiply, and what one batch would cost that way. */
typedef struct option {
    sb_gemm_method method;
    double (*cost)(const sb_gemm_problem *problem, int lanes);
} option;

/* All that one arithmetic can choose from. A list ends at an option without a cost. */
typedef struct engine {
    option tiles;
    option b_in_place[4];
    option only_columns[3];
} engine;

static const engine IEEE_ENGINE = {
    {SB_GEMM_TILES, tiles_cost},
    {{SB_GEMM_THIN, thin_cost}, {SB_GEMM_SWEEP, sweep_cost}, {SB_GEMM_DIRECT, direct_cost}},
    {{SB_GEMM_LANES, lanes_cost}, {SB_GEMM_LEAVES, leaves_cost}}};

static const engine CHAIN_ENGINE = {.tiles = {SB_GEMM_CHAIN_TILES, chain_tiles_cost},
                                    .only_columns = {{SB_GEMM_CHAIN_LANES, chain_lanes_cost}}};

static void keep_if_cheaper(sb_gemm *gemm, double *best, const option *way,
                            const sb_gemm_problem *candidate, bool swapped) {
    if (!gemm->kernel->multiply[way->method])
        return;
    const double cost =
        (double)sb_axes_count(&candidate->batch) * way->cost(candidate, gemm->dot_kernel->lanes);
    if (cost >= *best)
        return;
    *best = cost;
    gemm->problem = *candidate;
    gemm->method = way->method;
    gemm->swapped = swapped;
}

static void consider_tiles(sb_gemm *gemm, double *best, const engine *ways,
                           const sb_gemm_problem *given) {
    for (int choice = 0; choice < (given->packed ? 1 : 4); choice++) {
        const bool swapped = choice & 1, follow_b = choice & 2;
        sb_gemm_problem candidate = *given;
        if (swapped)
            sb_gemm_swap_inputs(&candidate);
        order_by(&candidate.batch, OUT);
        order_rows(&candidate);
        if (follow_b)
            order_by(&candidate.columns, B);
        else
            order_columns_for_stores(&candidate);
        keep_if_cheaper(gemm, best, &ways->tiles, &candidate, swapped);
        for (const option *way = ways->b_in_place; follow_b && way->cost; way++)
            keep_if_cheaper(gemm, best, way, &candidate, swapped);
    }
}

static void consider_dots(sb_gemm *gemm, double *best, const engine *ways,
                          const sb_gemm_problem *given) {
    sb_gemm_problem candidate = *given;
    for (int i = 0; i < given->rows.rank; i++)
        sb_axes_add(&candidate.columns, given->rows.axis[i]);
    for (int i = 0; i < given->batch.rank; i++)
        sb_axes_add(&candidate.columns, given->batch.axis[i]);
    candidate.rows = candidate.batch = (sb_axes){0};
    order_by(&candidate.columns, OUT);
    for (const option *way = ways->only_columns; way->cost; way++)
        keep_if_cheaper(gemm, best, way, &candidate, false);
}

/* Rows that lie whole pages apart share the sets of the first-level cache, and the cores that stop
 * at AVX2 have only eight ways there. With many columns, a copy soon pays. */
static bool rows_collide(const sb_gemm *gemm) {
    const int bytes = sb_work_bytes(gemm->problem.work);
    return gemm->method == SB_GEMM_TILES && gemm->kernel->lanes * bytes == 32 &&
           gemm->rows > sb_gemm_few_rows(gemm) && gemm->columns >= 512 &&
           gemm->problem.rows.axis[0].strides[A] * bytes % 4096 == 0;
}

void sb_gemm_arrange(sb_gemm *gemm) {
    sb_gemm_problem given = gemm->problem;
    sb_axes_merge(&given.depth);
    gemm->depth = sb_axes_count(&given.depth);
    const engine *ways = given.arithmetic == SB_ARITHMETIC_IEEE ? &IEEE_ENGINE : &CHAIN_ENGINE;
    double best = __builtin_inf();
    if (given.packer.pack) {
        sb_axes_merge(&given.rows);
        sb_axes_merge(&given.columns);
        gemm->problem = given;
        gemm->method = ways->tiles.method;
    } else {
        if (gemm->depth > 0)
            consider_tiles(gemm, &best, ways, &given);
        if (gemm->depth == 0 || !given.packed)
            consider_dots(gemm, &best, ways, &given);
    }
    gemm->batches = sb_axes_count(&gemm->problem.batch);
    gemm->rows = sb_axes_count(&gemm->problem.rows);
    gemm->columns = sb_axes_count(&gemm->problem.columns);
    gemm->a_in_place = reads_a_in_place(&gemm->problem) && !rows_collide(gemm);
    gemm->stores_along_rows = gemm->method == ways->tiles.method &&
                              stores_along_rows(&gemm->problem, gemm->kernel->lanes);
}
