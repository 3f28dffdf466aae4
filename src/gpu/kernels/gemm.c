/* Arranges a product for a GPU, and picks its engine by the arithmetic. */
#include "core/arithmetic.h"
#include "core/packed.h"
#include "gpu/kernels/gemm_plan.h"

extern sb_gpu_program sb_program_gemm_join;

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

/* The thin kernels want the few to be rows, and the others store along the columns. */
static bool should_swap(const sb_gemm_problem *problem) {
    const int64_t rows = sb_axes_count(&problem->rows), columns = sb_axes_count(&problem->columns);
    if (problem->packed)
        return false;
    if (sb_min(rows, columns) <= GEMM_THIN_ROWS)
        return columns < rows;
    return least_step(&problem->rows, GEMM_OUT) < least_step(&problem->columns, GEMM_OUT);
}

bool sb_gpu_gemm_is_along_depth(const sb_gemm_problem *problem, int input) {
    return sb_abs(problem->depth.axis[0].strides[input]) <=
           least_step(input == GEMM_A ? &problem->rows : &problem->columns, input);
}

/* Orders the axes to follow memory, and merges those that it can. The depth keeps its order. */
static void arrange(sb_gemm_problem *problem, sb_gpu_place *buffers) {
    if (should_swap(problem)) {
        const sb_gpu_place a = buffers[GEMM_A];
        buffers[GEMM_A] = buffers[GEMM_B];
        buffers[GEMM_B] = a;
        sb_gemm_swap_inputs(problem);
    }
    sb_axes_merge(&problem->depth);
    sb_axes_sort(&problem->batch, GEMM_OUT);
    sb_axes_merge(&problem->batch);
    for (int input = GEMM_A; input <= GEMM_B; input++) {
        sb_axes *lines = input == GEMM_A ? &problem->rows : &problem->columns;
        sb_axes_sort(lines, sb_gpu_gemm_is_along_depth(problem, input) ? GEMM_OUT : input);
        sb_axes_merge(lines);
    }
}

gemm_arguments sb_gpu_gemm_arguments(const sb_gemm_problem *problem, sb_gpu_place *buffers) {
    gemm_arguments p = {.parts = 1,
                        .batch = sb_gpu_axes_of(&problem->batch),
                        .rows = sb_gpu_axes_of(&problem->rows),
                        .columns = sb_gpu_axes_of(&problem->columns),
                        .depth = sb_gpu_axes_of(&problem->depth)};
    for (int input = GEMM_A; input <= GEMM_B; input++)
        p.along_depth[input] = sb_gpu_gemm_is_along_depth(problem, input);
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
        p.dtypes[operand] =
            buffers[operand].kind == SB_GPU_NOWHERE ? -1 : (int)problem->dtypes[operand];
    p.dtypes[GEMM_PARTIALS] = sb_work_dtype(problem->work);
    if (problem->packed)
        describe_packed(&p, &buffers[GEMM_B]);
    return p;
}

void sb_gpu_gemm_cut_depth(sb_planner *planner, gemm_arguments *p, int64_t part_depth,
                           sb_gpu_step *step) {
    p->part_depth = part_depth;
    p->parts = sb_max(sb_divide_up(p->depth.count, part_depth), 1);
    if (p->parts > 1)
        step->buffers[GEMM_PARTIALS] =
            sb_gpu_scratch(planner, p->parts * sb_gpu_gemm_outputs(p) * sb_work_bytes(step->work));
}

int64_t sb_gpu_gemm_lay_tiles(gemm_arguments *p, int side) {
    p->tiles_down = sb_divide_up(p->rows.count, side);
    p->tiles_across = sb_divide_up(p->columns.count, side);
    return p->batch.count * p->tiles_down * p->tiles_across;
}

sb_status sb_gpu_gemm_join(sb_planner *planner, const gemm_arguments *p, sb_gpu_step step) {
    step.program = &sb_program_gemm_join;
    step.kernel = "join_parts";
    step.blocks = sb_divide_up(sb_gpu_gemm_outputs(p), SB_GPU_THREADS);
    return sb_gpu_add(planner, &step, p, sizeof *p);
}

bool sb_gpu_gemm_inputs_are_aligned(const sb_gpu_launch *launch) {
    return (sb_gpu_address(launch, GEMM_A) | sb_gpu_address(launch, GEMM_B)) % 16 == 0;
}

sb_status sb_gpu_gemm(sb_planner *planner, const sb_gemm_problem *problem, sb_gpu_step step) {
    if (!sb_axes_count(&problem->batch) || !sb_axes_count(&problem->rows) ||
        !sb_axes_count(&problem->columns))
        return SB_OK;
    sb_gemm_problem arranged = *problem;
    arrange(&arranged, step.buffers);
    step.work = problem->work;
    /* An empty dot is +0 in every arithmetic. */
    const bool has_chains = sb_axes_count(&problem->depth) &&
                            sb_arithmetic_for(&planner->settings, problem->dtypes[GEMM_A],
                                              problem->dtypes[GEMM_B]) != SB_ARITHMETIC_IEEE;
    return (has_chains ? sb_gpu_gemm_chains : sb_gpu_gemm_ieee)(planner, &arranged, step);
}
