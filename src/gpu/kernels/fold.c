#include "gpu/kernels/fold_arguments.h"
#include "gpu/kernels/kernels.h"

extern sb_gpu_program sb_program_fold;

enum { WARP = 32, FEWEST_TILES_TO_CUT = 4 };

/* Neighbouring threads read neighbouring elements: of one output, or one each of many. */
static int64_t choose_group(const sb_fold_problem *problem) {
    const int64_t across = sb_abs(problem->kept.axis[0].strides[FOLD_X]),
                  along = sb_abs(problem->reduced.axis[0].strides[FOLD_X]);
    return across < along && sb_axes_count(&problem->kept) >= WARP
               ? 1
               : sb_gpu_group_for(sb_axes_count(&problem->reduced));
}

static fold_arguments one_pass(const sb_fold_problem *problem, int64_t group) {
    const int64_t terms = sb_axes_count(&problem->reduced);
    return (fold_arguments){.kind = problem->kind,
                            .x_dtype = problem->x_dtype,
                            .out_dtype = problem->out_dtype,
                            .divisor = problem->mean ? terms : -1,
                            .group = group,
                            .tiles = sb_max(sb_divide_up(terms, group * SB_GPU_HELD), 1),
                            .parts = 1,
                            .kept = sb_gpu_axes_of(&problem->kept),
                            .reduced = sb_gpu_axes_of(&problem->reduced)};
}

/* The step names its kernel only if that is `find`. */
static sb_status add_pass(sb_planner *planner, const fold_arguments *pass, sb_gpu_step step) {
    static const char *const kernels[][2] = {
        [GPU_SUM] = {"fold_sum", "wide_fold_sum"},
        [GPU_PROD] = {"fold_prod", "wide_fold_prod"},
        [GPU_MAX] = {"fold_max", "wide_fold_max"},
        [GPU_MIN] = {"fold_min", "wide_fold_min"},
    };
    if (!step.kernel) {
        step.kernel = kernels[pass->kind][0];
        if (sb_gpu_is_wide(step.work, pass->x_dtype, &pass->kept, &pass->reduced, FOLD_X))
            step.wide_kernel = kernels[pass->kind][1];
    }
    step.blocks = sb_divide_up(pass->kept.count * pass->parts, SB_GPU_THREADS / pass->group);
    return sb_gpu_add(planner, &step, pass, sizeof *pass);
}

/* The parts go to the workspace as [output][part], and a second pass joins them. */
static sb_status add_two_passes(sb_planner *planner, sb_fold_problem problem, fold_arguments first,
                                sb_gpu_step step) {
    problem.x_dtype = problem.position ? SB_I64 : sb_work_dtype(problem.work);
    problem.reduced = (sb_axes){1, {{first.parts, {1}}}};
    int64_t partials = first.parts;
    for (int i = 0; i < problem.kept.rank; partials *= problem.kept.axis[i++].length)
        first.kept.axis[i].strides[FOLD_OUT] = problem.kept.axis[i].strides[FOLD_X] = partials;
    fold_arguments second = one_pass(&problem, sb_gpu_group_for(first.parts));
    second.divisor = first.divisor;
    second.joins_parts = problem.position;
    first.divisor = -1;
    first.out_dtype = problem.x_dtype;

    if (problem.position)
        step.buffers[FOLD_ORDERS] = sb_gpu_scratch(planner, partials * (int64_t)sizeof(uint64_t));
    sb_gpu_step earlier = step;
    earlier.unscaled = true;
    earlier.buffers[FOLD_OUT] = step.buffers[FOLD_X] =
        sb_gpu_scratch(planner, partials * sb_element_bytes(problem.x_dtype));
    SB_TRY(add_pass(planner, &first, earlier));
    return add_pass(planner, &second, step);
}

sb_status sb_gpu_fold(sb_planner *planner, const sb_fold_problem *problem, sb_gpu_step step) {
    sb_fold_problem ordered = *problem;
    sb_fold_order_axes(&ordered);
    fold_arguments pass = one_pass(&ordered, choose_group(&ordered));
    step.program = &sb_program_fold;
    step.work = problem->work;
    step.kernel = problem->position ? "find" : NULL;
    const int64_t blocks = sb_divide_up(pass.kept.count, SB_GPU_THREADS / pass.group);
    if (!blocks || pass.tiles < FEWEST_TILES_TO_CUT || blocks >= sb_gpu_blocks_wanted)
        return add_pass(planner, &pass, step);
    const int64_t all_tiles = pass.tiles;
    pass.tiles =
        sb_power_of_two_at_most(sb_max(all_tiles / sb_divide_up(sb_gpu_blocks_wanted, blocks), 1));
    pass.parts = sb_divide_up(all_tiles, pass.tiles);
    return add_two_passes(planner, ordered, pass, step);
}
