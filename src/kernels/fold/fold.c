#include "kernels/fold/fold.h"

#include "core/kernel_table.h"
#include "kernels/tree.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_fold_kernel, sb_fold_kernels);

enum { WIDEST_VECTOR = 16, LEAST_PART = 64 };

static bool prefers_along(const sb_fold_pass *pass) {
    const sb_axes *kept = &pass->problem.kept, *reduced = &pass->problem.reduced;
    if (pass->terms < 64)
        return false;
    if (pass->outputs < 3 || sb_abs(reduced->axis[0].strides[SB_FOLD_X]) == 1)
        return pass->outputs < 8 || reduced->axis[0].length >= 64;
    return pass->outputs < 8 && kept->axis[0].strides[SB_FOLD_X] != 1;
}

static void choose_blocks(sb_fold_pass *pass) {
    const sb_fold_problem *problem = &pass->problem;
    pass->along = prefers_along(pass);
    if (pass->along) {
        /* A transposed tensor needs a long chunk to use all of each cache line. */
        pass->chunk = sb_axes_neighbour(&problem->reduced, SB_FOLD_X) ? 65536 : 4096;
        pass->chunk = sb_min(pass->chunk, sb_power_of_two_at_least(pass->terms));
        pass->width = sb_max(sb_min(256, 65536 / pass->terms), 1);
    } else if (problem->kept.axis[0].strides[SB_FOLD_X] == 1 && pass->outputs > 256) {
        pass->chunk = 8;
        pass->width = 4096;
    } else {
        pass->chunk = sb_min(64, sb_power_of_two_at_least(sb_max(pass->terms, 8)));
        pass->width = 8192 / pass->chunk;
    }
    pass->width = sb_even_block(pass->outputs, pass->width, pass->along ? 1 : WIDEST_VECTOR);
}

static void plan_pass(sb_fold_pass *pass, const sb_fold_problem *problem, int threads) {
    *pass = (sb_fold_pass){.problem = *problem,
                           .outputs = sb_axes_count(&problem->kept),
                           .terms = sb_axes_count(&problem->reduced)};
    if (pass->outputs == 0)
        return;
    sb_fold_order_axes(&pass->problem);
    choose_blocks(pass);

    const int workers = sb_useful_workers(threads, (double)pass->outputs * (double)pass->terms / 5);
    const int64_t blocks = sb_divide_up(pass->outputs, pass->width);
    const int64_t wanted_parts = workers > 1 ? sb_divide_up(8 * workers, blocks) : 1;
    pass->part_length = sb_subtree_size(pass->terms, wanted_parts, sb_max(pass->chunk, LEAST_PART));
    pass->parts = sb_max(sb_divide_up(pass->terms, pass->part_length), 1);
    pass->tasks = blocks * pass->parts;
    pass->workers = (int)sb_min(workers, pass->tasks);

    const int64_t lanes = sb_round_up(pass->width, WIDEST_VECTOR);
    const int64_t row_bytes = lanes * sb_work_bytes(problem->work);
    int64_t *used = &pass->scratch.bytes;
    pass->scratch.values = sb_reserve(used, row_bytes);
    pass->scratch.positions = sb_reserve(used, problem->position ? lanes * 8 : 0);
    pass->scratch.output_places = sb_reserve(used, lanes * (int64_t)sizeof(sb_place));
    pass->scratch.term_places = sb_reserve(used, pass->chunk * (int64_t)sizeof(sb_place));
    if (pass->along) {
        /* The chunk, and after it the shorter levels of its tree. */
        pass->scratch.block = sb_reserve(used, pass->chunk * sb_work_bytes(problem->work));
        pass->scratch.stack = sb_reserve(used, (pass->chunk + 512) * sb_work_bytes(problem->work));
    } else {
        pass->scratch.block = sb_reserve(used, pass->chunk * row_bytes);
        pass->scratch.stack = sb_reserve(used, sb_tree_levels(pass->part_length / 8) * row_bytes);
    }
}

void sb_fold_plan(sb_fold *fold, const sb_fold_problem *problem, sb_planner *planner) {
    const sb_fold_pass *first = &fold->first;
    *fold = (sb_fold){.task = sb_fold_kernels[planner->settings.isa][problem->work]->task};
    plan_pass(&fold->first, problem, planner->settings.threads);
    int64_t workspace = first->workers * first->scratch.bytes;

    if (first->parts > 1) {
        /* The partial results are plain rows, in the first pass's order of outputs. */
        sb_fold_problem joining = first->problem;
        joining.x_dtype = sb_work_dtype(problem->work);
        joining.squares = false;
        int64_t stride = 1;
        for (int i = 0; i < joining.kept.rank; stride *= joining.kept.axis[i++].length)
            joining.kept.axis[i].strides[SB_FOLD_X] = stride;
        joining.reduced = (sb_axes){1, {{first->parts, {first->outputs}}}};
        plan_pass(&fold->second, &joining, 1);

        const int64_t partials = first->parts * first->outputs;
        workspace = sb_max(workspace, fold->second.scratch.bytes);
        fold->partial_values = sb_reserve(&workspace, partials * sb_work_bytes(problem->work));
        fold->partial_positions = sb_reserve(&workspace, problem->position ? partials * 8 : 0);
    }
    planner->workspace = sb_max(planner->workspace, workspace);
    planner->tasks = sb_max(planner->tasks, first->tasks);
    planner->flops += (double)first->outputs * (double)first->terms;
    sb_plan_note(planner, "fold %s in %s, %" PRId64 " outputs a task, %" PRId64 " subtrees",
                 first->along ? "along terms" : "across outputs",
                 sb_dtype_name(sb_work_dtype(problem->work)), first->width, first->parts);
}

void sb_fold_run(const sb_fold *fold, const void *x, void *out, double scale, char *workspace,
                 int threads) {
    const sb_fold_pass *first = &fold->first;
    if (first->outputs == 0)
        return;
    sb_fold_job job = {.pass = first,
                       .x = x,
                       .out = out,
                       .scale = scale,
                       .divisor = first->terms,
                       .scratch = workspace};
    if (first->parts > 1) {
        job.partial_values = workspace + fold->partial_values;
        job.partial_positions = (int64_t *)(workspace + fold->partial_positions);
    }
    sb_parallel((int)sb_min(threads, first->workers), first->tasks, fold->task, &job);
    if (first->parts > 1) {
        job.pass = &fold->second;
        job.x = job.partial_values;
        sb_parallel(1, fold->second.tasks, fold->task, &job);
    }
}
