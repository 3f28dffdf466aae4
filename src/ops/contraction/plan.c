/* A chain's stages on the CPU. */
#include "ops/contraction/stages.h"
#include "ops/elementwise/elementwise.h"

typedef struct step {
    bool is_fold;
    sb_location a, b, out;
    union {
        sb_fold fold;
        sb_gemm gemm;
    };
} step;

typedef struct contraction_plan {
    int c;                 /* the operand, or -1 */
    int64_t intermediates; /* their offset in the workspace */
    int step_count;
    step steps[];
} contraction_plan;

static sb_status add_step(const sb_staging *with, const sb_stage *stage) {
    contraction_plan *plan = with->planner->state;
    step *added = &plan->steps[plan->step_count++];
    added->is_fold = stage->fold;
    added->a = stage->a;
    added->b = stage->b;
    added->out = stage->out;
    if (stage->fold) {
        sb_fold_plan(&added->fold, stage->fold, with->planner);
        return SB_OK;
    }
    SB_TRY(sb_gemm_plan(&added->gemm, stage->gemm, with->planner));
    const sb_gemm_method method = added->gemm.method;
    if ((method == SB_GEMM_TILES || method == SB_GEMM_CHAIN_TILES) && !stage->gemm->packed &&
        stage->b.operand != SB_INTERMEDIATE && with->problem->operands[stage->b.operand]->rank == 2)
        with->planner->repacked |= 1U << stage->b.operand;
    return SB_OK;
}

static sb_status check_real_scales(const double *scalars) {
    if (scalars[SB_ALPHA_IMAG] != 0 || scalars[SB_BETA_IMAG] != 0)
        return SB_INVALID("a scale has an imaginary part, so the output must be complex");
    return SB_OK;
}

sb_status sb_contraction_plan(const sb_problem *problem, sb_planner *planner) {
    sb_chain chain;
    SB_TRY(sb_read_chain(problem, &chain));
    if (sb_chain_only_permutes(&chain))
        return sb_plan_permutation(problem, &chain.labels, &sb_op_permute.kernels[SB_CPU], planner);
    const int inputs = chain.labels.input_count;
    planner->in_place[0] =
        chain.c && sb_same_layout(chain.c, sb_output(problem)) ? 1U << inputs : 0;
    planner->scaled_by_beta = chain.c ? 1U << inputs : 0;
    if (sb_has_complex(problem))
        return sb_complex_contraction_plan(problem, &chain, planner);
    contraction_plan *plan =
        sb_plan_state(planner, sizeof *plan + (size_t)sb_count_stages(&chain) * sizeof(step));
    if (!plan)
        return SB_ERROR_MEMORY;
    int64_t intermediate_bytes = 0;
    SB_TRY(sb_add_stages(&(sb_staging){problem, &chain, planner, &intermediate_bytes, add_step}));
    plan->c = chain.c ? inputs : -1;
    plan->intermediates = sb_reserve(&planner->workspace, intermediate_bytes);
    planner->check_scalars = problem->op->variant == SB_CONTRACT ? check_real_scales : NULL;
    planner->whole_scalars =
        sb_working_type(problem->operands, problem->input_count + 1) == SB_WORK_I64;
    return SB_OK;
}

static void *address(const contraction_plan *plan, const sb_launch *launch, sb_location where) {
    if (where.operand != SB_INTERMEDIATE)
        return launch->data[where.operand];
    return launch->workspace + plan->intermediates + where.offset;
}

sb_status sb_contraction_run(const void *state, const sb_launch *launch) {
    const contraction_plan *plan = state;
    for (int i = 0; i < plan->step_count; i++) {
        const step *next = &plan->steps[i];
        const bool last = i + 1 == plan->step_count, adds_c = last && plan->c >= 0;
        const double alpha = last ? launch->scalars[0] : 1;
        void *const data[] = {address(plan, launch, next->a), address(plan, launch, next->b),
                              address(plan, launch, next->out),
                              adds_c ? launch->data[plan->c] : NULL};
        if (next->is_fold)
            sb_fold_run(&next->fold, data[SB_GEMM_A], data[SB_GEMM_OUT], alpha, launch->workspace,
                        launch->threads);
        else
            sb_gemm_run(&next->gemm, data, alpha, adds_c ? launch->scalars[1] : 0,
                        launch->workspace, launch->threads);
    }
    return SB_OK;
}
