/* Chooses among the kernels of gemm.cl, and cuts the depth into parts. */
#include "core/packed.h"
#include "gpu/kernels/gemm_arguments.h"
#include "gpu/kernels/kernels.h"

extern sb_gpu_program sb_program_gemm;

enum { SMALL_SIDE = 32, WARP = 32, FEWEST_LEAVES_IN_PART = 2 };

/* One axis as runs of `length`, with b's strides within a run and from one run to the next. */
static void split_for_packing(sb_gpu_axes *axes, int64_t length, int64_t within, int64_t between) {
    axes->rank = 2;
    axes->axis[1].length = sb_divide_up(axes->count, length);
    axes->axis[0].length = length;
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
        axes->axis[1].strides[operand] = axes->axis[0].strides[operand] * length;
    axes->axis[0].strides[GEMM_B] = within;
    axes->axis[1].strides[GEMM_B] = between;
}

/* The layout of core/packed.h is a matter of strides. A bf16 pair runs backwards. */
static void describe_packed(gemm_arguments *p, sb_gpu_place *b) {
    const sb_dtype dtype = (sb_dtype)p->dtypes[GEMM_B];
    const int64_t width = sb_panel_width(dtype), bytes = sb_element_bytes(dtype);
    split_for_packing(&p->columns, width, dtype == SB_BF16 ? 2 : 1,
                      sb_panel_bytes(dtype, p->depth.count) / bytes);
    p->along_depth[GEMM_B] = false;
    p->depth.axis[0].strides[GEMM_B] = width;
    if (dtype == SB_BF16) {
        split_for_packing(&p->depth, 2, -1, 2 * width);
        b->offset += bytes;
    }
}

static int64_t least_step(const sb_axes *axes, int operand) {
    const int fastest = sb_axes_fastest(axes, operand);
    return fastest < 0 ? INT64_MAX : sb_abs(axes->axis[fastest].strides[operand]);
}

/* The thin kernel wants the few to be rows, and the others store along the columns. */
static bool should_swap(const sb_gemm_problem *problem) {
    const int64_t rows = sb_axes_count(&problem->rows), columns = sb_axes_count(&problem->columns);
    if (problem->packed)
        return false;
    if (sb_min(rows, columns) <= GEMM_THIN_ROWS)
        return columns < rows;
    return least_step(&problem->rows, GEMM_OUT) < least_step(&problem->columns, GEMM_OUT);
}

static gemm_arguments arrange(sb_gemm_problem problem, sb_gpu_place *buffers) {
    gemm_arguments p = {0};
    if (should_swap(&problem)) {
        const sb_gpu_place a = buffers[GEMM_A];
        buffers[GEMM_A] = buffers[GEMM_B];
        buffers[GEMM_B] = a;
        sb_gemm_swap_inputs(&problem);
    }
    sb_axes_merge(&problem.depth);
    sb_axes_sort(&problem.batch, GEMM_OUT);
    sb_axes_merge(&problem.batch);
    for (int input = GEMM_A; input <= GEMM_B; input++) {
        sb_axes *lines = input == GEMM_A ? &problem.rows : &problem.columns;
        p.along_depth[input] =
            sb_abs(problem.depth.axis[0].strides[input]) <= least_step(lines, input);
        sb_axes_sort(lines, p.along_depth[input] ? GEMM_OUT : input);
        sb_axes_merge(lines);
    }
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
        p.dtypes[operand] =
            buffers[operand].kind == SB_GPU_NOWHERE ? -1 : (int)problem.dtypes[operand];
    p.batch = sb_gpu_axes_of(&problem.batch);
    p.rows = sb_gpu_axes_of(&problem.rows);
    p.columns = sb_gpu_axes_of(&problem.columns);
    p.depth = sb_gpu_axes_of(&problem.depth);
    if (problem.packed)
        describe_packed(&p, &buffers[GEMM_B]);
    return p;
}

static bool lies_in_quads(const gemm_arguments *p, int input) {
    const sb_gpu_axes *lines = input == GEMM_A ? &p->rows : &p->columns;
    const sb_gpu_axes *along = p->along_depth[input] ? &p->depth : lines,
                      *across = p->along_depth[input] ? lines : &p->depth;
    return sb_is_float((sb_dtype)p->dtypes[input]) && p->depth.rank == 1 &&
           along->axis[0].strides[input] == 1 && along->axis[0].length % 4 == 0 &&
           along->count % 4 == 0 && sb_gpu_steps_by_quads(along, 1, input) &&
           sb_gpu_steps_by_quads(across, 0, input) && sb_gpu_steps_by_quads(&p->batch, 0, input);
}

static bool inputs_are_aligned(const sb_gpu_launch *launch) {
    return (sb_gpu_address(launch, GEMM_A) | sb_gpu_address(launch, GEMM_B)) % 16 == 0;
}

static int64_t count_leaves(const gemm_arguments *p) {
    return sb_max(sb_divide_up(p->depth.count, SB_GPU_LEAF), 1);
}

static void cut_depth(sb_planner *planner, gemm_arguments *p, int64_t part_leaves,
                      sb_gpu_step *step) {
    p->part_leaves = part_leaves;
    p->parts = sb_divide_up(count_leaves(p), part_leaves);
    if (p->parts > 1)
        step->buffers[GEMM_PARTIALS] =
            sb_gpu_scratch(planner, p->parts * p->batch.count * p->rows.count * p->columns.count *
                                        sb_work_bytes(step->work));
}

static bool has_wide_leaves(sb_work work, const gemm_arguments *p, int input) {
    return sb_gpu_is_wide(work, p->dtypes[input], input == GEMM_A ? &p->rows : &p->columns,
                          &p->depth, input) &&
           sb_gpu_steps_by_quads(&p->batch, 0, input) && p->depth.count % SB_GPU_LEAF == 0;
}

static sb_status add_thin(sb_planner *planner, gemm_arguments *p, sb_gpu_step *step) {
    p->tiles_down = sb_divide_up(p->rows.count, GEMM_THIN_ROWS);
    const int64_t slots = p->batch.count * p->tiles_down * p->columns.count;
    /* Where b is adjacent across the columns, a warp must lie that way. */
    const int64_t lanes = sb_power_of_two_at_most(sb_min(slots, WARP));
    cut_depth(planner, p, sb_min(sb_power_of_two_at_least(count_leaves(p)), SB_GPU_THREADS / lanes),
              step);
    p->tiles_across = sb_divide_up(slots, SB_GPU_THREADS / p->part_leaves);
    step->kernel = "thin";
    if (has_wide_leaves(step->work, p, GEMM_A) && has_wide_leaves(step->work, p, GEMM_B))
        step->wide_kernel = "wide_thin";
    step->blocks = p->parts * p->tiles_across;
    return sb_gpu_add(planner, step, p, sizeof *p);
}

static int64_t lay_tiles(gemm_arguments *p, int side) {
    p->tiles_down = sb_divide_up(p->rows.count, side);
    p->tiles_across = sb_divide_up(p->columns.count, side);
    return p->batch.count * p->tiles_down * p->tiles_across;
}

/* These blocks hold many registers, so a quarter as many fill a GPU. */
static sb_status add_tiles(sb_planner *planner, gemm_arguments *p, sb_gpu_step *step) {
    const int64_t wanted = sb_gpu_blocks_wanted / 4;
    const bool fills_wide_tiles = sb_min(p->rows.count, p->columns.count) > GEMM_SIDE &&
                                  4 * lay_tiles(p, GEMM_WIDE_SIDE) >= wanted;
    const bool wide = step->work == SB_WORK_F32 && lies_in_quads(p, GEMM_A) &&
                      lies_in_quads(p, GEMM_B) && (fills_wide_tiles || !wanted);
    const int64_t tiles = lay_tiles(p, wide ? GEMM_WIDE_SIDE : GEMM_SIDE);
    int64_t part_leaves = sb_min(sb_power_of_two_at_least(count_leaves(p)), 1 << GEMM_LEVELS);
    while (part_leaves > FEWEST_LEAVES_IN_PART &&
           2 * tiles * sb_divide_up(count_leaves(p), part_leaves) <= wanted)
        part_leaves /= 2;
    cut_depth(planner, p, part_leaves, step);
    sb_gpu_step any = *step;
    if (wide) {
        sb_gpu_step aligned = *step;
        aligned.kernel = p->dtypes[GEMM_A] == SB_F32 && p->dtypes[GEMM_B] == SB_F32
                             ? "wide_tiles"
                             : "converting_wide_tiles";
        aligned.blocks = p->parts * tiles;
        aligned.when = any.unless = inputs_are_aligned;
        SB_TRY(sb_gpu_add(planner, &aligned, p, sizeof *p));
    }
    any.kernel = "tiles";
    any.blocks = p->parts * lay_tiles(p, GEMM_SIDE);
    return sb_gpu_add(planner, &any, p, sizeof *p);
}

sb_status sb_gpu_gemm(sb_planner *planner, const sb_gemm_problem *problem, sb_gpu_step step) {
    gemm_arguments p = arrange(*problem, step.buffers);
    const int64_t outputs = p.batch.count * p.rows.count * p.columns.count;
    if (!outputs)
        return SB_OK;
    step.program = &sb_program_gemm;
    step.work = problem->work;
    const bool thin = p.rows.count <= GEMM_THIN_ROWS ||
                      sb_max(p.rows.count, p.columns.count) <= SMALL_SIDE || !p.depth.count;
    SB_TRY((thin ? add_thin : add_tiles)(planner, &p, &step));
    step.kernel = "join_parts";
    step.wide_kernel = NULL;
    step.blocks = p.parts > 1 ? sb_divide_up(outputs, SB_GPU_THREADS) : 0;
    return sb_gpu_add(planner, &step, &p, sizeof p);
}
