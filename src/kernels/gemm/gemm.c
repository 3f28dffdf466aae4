#include "kernels/gemm/gemm.h"

#include "core/kernel_table.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_gemm_kernel, sb_gemm_kernels);

static void describe(const sb_gemm *gemm, sb_planner *planner) {
    const char *work = sb_dtype_name(sb_work_dtype(gemm->problem.work));
    if (sb_gemm_takes_chains(gemm->method)) {
        sb_plan_note(planner, "%s chains %s%s, task %" PRId64 "x%" PRId64 ", %" PRId64 " subtrees",
                     sb_arithmetic_name(gemm->problem.arithmetic),
                     gemm->method == SB_GEMM_CHAIN_TILES ? "in tiles" : "across outputs",
                     gemm->swapped ? ", swapped" : "", gemm->task_rows, gemm->task_columns,
                     gemm->parts);
        return;
    }
    if (gemm->method != SB_GEMM_TILES) {
        static const char *const methods[] = {
            "",           "thin gemm", "swept gemm", "dots across outputs", "dots across leaves",
            "direct gemm"};
        sb_plan_note(planner, "%s in %s, %" PRId64 " columns a task, %" PRId64 " subtrees",
                     methods[gemm->method], work, gemm->task_columns, gemm->parts);
        return;
    }
    sb_plan_note(planner,
                 "gemm in %s%s%s%s, tile %" PRId64 "x%" PRId64 ", block %" PRId64 "x%" PRId64
                 ", task %" PRId64 "x%" PRId64 ", %" PRId64 " subtrees",
                 work, gemm->pair_dot ? " with vdpbf16ps" : "", gemm->swapped ? ", swapped" : "",
                 gemm->a_in_place ? ", rows in place" : "", gemm->tile_rows, gemm->tile_columns,
                 gemm->block_depth, gemm->block_columns, gemm->task_rows, gemm->task_columns,
                 gemm->parts);
}

sb_status sb_gemm_plan(sb_gemm *gemm, const sb_gemm_problem *problem, sb_planner *planner) {
    const sb_gemm_kernel *const *kernels = sb_gemm_kernels[planner->settings.isa];
    *gemm = (sb_gemm){.problem = *problem,
                      .kernel = kernels[problem->work],
                      .dot_kernel = kernels[sb_gemm_dot_work(problem)],
                      .tuning = *sb_tuning_in_force()};
    if (problem->packed && problem->work == SB_WORK_F64 && problem->dtypes[SB_GEMM_B] != SB_F64)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "packed %s weights cannot be used with f64 operands",
                       sb_dtype_name(problem->dtypes[SB_GEMM_B]));
    const int64_t outputs = sb_axes_count(&problem->batch) * sb_axes_count(&problem->rows) *
                            sb_axes_count(&problem->columns);
    if (outputs == 0)
        return SB_OK;

    sb_gemm_arrange(gemm);
    gemm->pair_dot = gemm->method == SB_GEMM_TILES && problem->dtypes[SB_GEMM_A] == SB_BF16 &&
                     problem->dtypes[SB_GEMM_B] == SB_BF16 && sb_this_cpu()->pair_dot &&
                     gemm->tuning.pair_dot && gemm->kernel->pair_dot_is_exact &&
                     gemm->kernel->pair_dot_is_exact();
    if (sb_gemm_takes_chains(gemm->method))
        sb_gemm_divide_chains(gemm, planner->settings.threads);
    else
        sb_gemm_divide(gemm, planner->settings.threads);

    int64_t workspace = gemm->workers * gemm->scratch.bytes;
    if (gemm->parts > 1)
        gemm->partials =
            sb_reserve(&workspace, gemm->parts * gemm->batches * gemm->rows *
                                       sb_gemm_partial_pitch(gemm) * sb_work_bytes(problem->work));
    planner->workspace = sb_max(planner->workspace, workspace);
    planner->tasks = sb_max(planner->tasks, gemm->tasks);
    planner->flops += 2 * (double)outputs * (double)gemm->depth;
    describe(gemm, planner);
    return SB_OK;
}

void sb_gemm_run(const sb_gemm *gemm, void *const data[SB_AXIS_OPERANDS], double alpha, double beta,
                 char *workspace, int threads) {
    const sb_gemm_job job = {
        .gemm = gemm,
        .data = {data[gemm->swapped], data[!gemm->swapped], data[SB_GEMM_OUT], data[SB_GEMM_C]},
        .alpha = alpha,
        .beta = beta,
        .workspace = workspace,
    };
    const sb_gemm_kernel *kernel = gemm->kernel;
    const int workers = (int)sb_min(threads, gemm->workers);
    sb_parallel(workers, gemm->tasks, kernel->multiply[gemm->method], &job);
    if (gemm->parts > 1) {
        const double terms = (double)(gemm->parts * gemm->batches * gemm->rows * gemm->columns);
        sb_parallel(sb_useful_workers(workers, terms / 4), gemm->batches * gemm->rows,
                    kernel->join_parts, &job);
    }
}
