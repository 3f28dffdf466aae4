/* Chooses among the kernels of gemm.cl and gemm_thin.cl, and cuts the depth into parts. */
#include "gpu/kernels/gemm_plan.h"

extern sb_gpu_program sb_program_gemm, sb_program_gemm_thin;

enum { SMALL_SIDE = 32, WARP = 32, FEWEST_LEAVES_IN_PART = 2 };

static bool lies_in_quads(const gemm_arguments *p, int input) {
    const sb_gpu_axes *lines = input == GEMM_A ? &p->rows : &p->columns;
    const sb_gpu_axes *along = p->along_depth[input] ? &p->depth : lines,
                      *across = p->along_depth[input] ? lines : &p->depth;
    return sb_is_float((sb_dtype)p->dtypes[input]) && p->depth.rank == 1 &&
           along->axis[0].strides[input] == 1 && along->axis[0].length % 4 == 0 &&
           along->count % 4 == 0 && sb_gpu_steps_by_quads(along, 1, input) &&
           sb_gpu_steps_by_quads(across, 0, input) && sb_gpu_steps_by_quads(&p->batch, 0, input);
}

static int64_t count_leaves(const gemm_arguments *p) {
    return sb_max(sb_divide_up(p->depth.count, SB_IEEE_LEAF), 1);
}

static bool has_wide_leaves(sb_work work, const gemm_arguments *p, int input) {
    return sb_gpu_is_wide(work, p->dtypes[input], input == GEMM_A ? &p->rows : &p->columns,
                          &p->depth, input) &&
           sb_gpu_steps_by_quads(&p->batch, 0, input) && p->depth.count % SB_IEEE_LEAF == 0;
}

static sb_status add_thin(sb_planner *planner, gemm_arguments *p, sb_gpu_step *step) {
    p->tiles_down = sb_divide_up(p->rows.count, GEMM_THIN_ROWS);
    const int64_t slots = p->batch.count * p->tiles_down * p->columns.count;
    /* Where b is adjacent across the columns, a warp must lie that way. */
    const int64_t lanes = sb_power_of_two_at_most(sb_min(slots, WARP));
    const int64_t part_leaves =
        sb_min(sb_power_of_two_at_least(count_leaves(p)), SB_GPU_THREADS / lanes);
    sb_gpu_gemm_cut_depth(planner, p, part_leaves * SB_IEEE_LEAF, step);
    p->tiles_across = sb_divide_up(slots, SB_GPU_THREADS / part_leaves);
    sb_gpu_step thin = *step;
    thin.program = &sb_program_gemm_thin;
    thin.kernel = "thin";
    if (has_wide_leaves(step->work, p, GEMM_A) && has_wide_leaves(step->work, p, GEMM_B))
        thin.wide_kernel = "wide_thin";
    thin.blocks = p->parts * p->tiles_across;
    return sb_gpu_add(planner, &thin, p, sizeof *p);
}

static const char *wide_kernel_for(const gemm_arguments *p) {
    const bool is_f32 = p->dtypes[GEMM_A] == SB_F32 && p->dtypes[GEMM_B] == SB_F32;
    if (is_f32 && p->along_depth[GEMM_A])
        return p->along_depth[GEMM_B] ? "wide_tiles_nt" : "wide_tiles_nn";
    return is_f32 && !p->along_depth[GEMM_B] ? "wide_tiles_tn" : "converting_wide_tiles";
}

/* These blocks hold many registers, so a quarter as many fill a GPU. */
static sb_status add_tiles(sb_planner *planner, gemm_arguments *p, sb_gpu_step *step) {
    const int64_t wanted = sb_gpu_blocks_wanted / 4;
    const bool fills_wide_tiles = sb_min(p->rows.count, p->columns.count) > GEMM_SIDE &&
                                  4 * sb_gpu_gemm_lay_tiles(p, GEMM_WIDE_SIDE) >= wanted;
    const bool wide = step->work == SB_WORK_F32 && lies_in_quads(p, GEMM_A) &&
                      lies_in_quads(p, GEMM_B) && (fills_wide_tiles || !wanted);
    const int64_t tiles = sb_gpu_gemm_lay_tiles(p, wide ? GEMM_WIDE_SIDE : GEMM_SIDE);
    int64_t part_leaves = sb_min(sb_power_of_two_at_least(count_leaves(p)), 1 << GEMM_LEVELS);
    while (part_leaves > FEWEST_LEAVES_IN_PART &&
           2 * tiles * sb_divide_up(count_leaves(p), part_leaves) <= wanted)
        part_leaves /= 2;
    sb_gpu_gemm_cut_depth(planner, p, part_leaves * SB_IEEE_LEAF, step);
    step->program = &sb_program_gemm;
    sb_gpu_step any = *step;
    if (wide) {
        sb_gpu_step aligned = *step;
        aligned.kernel = wide_kernel_for(p);
        aligned.blocks = p->parts * tiles;
        aligned.when = any.unless = sb_gpu_gemm_inputs_are_aligned;
        SB_TRY(sb_gpu_add(planner, &aligned, p, sizeof *p));
    }
    any.kernel = "tiles";
    any.blocks = p->parts * sb_gpu_gemm_lay_tiles(p, GEMM_SIDE);
    return sb_gpu_add(planner, &any, p, sizeof *p);
}

sb_status sb_gpu_gemm_ieee(sb_planner *planner, const sb_gemm_problem *problem, sb_gpu_step step) {
    gemm_arguments p = sb_gpu_gemm_arguments(problem, step.buffers);
    const bool thin = p.rows.count <= GEMM_THIN_ROWS ||
                      sb_max(p.rows.count, p.columns.count) <= SMALL_SIDE || !p.depth.count;
    SB_TRY((thin ? add_thin : add_tiles)(planner, &p, &step));
    return p.parts > 1 ? sb_gpu_gemm_join(planner, &p, step) : SB_OK;
}
