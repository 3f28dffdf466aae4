#include "gpu/kernels/kernels.h"
#include "ops/contraction/stages.h"
#include "ops/elementwise/elementwise.h"

static sb_gpu_place place_of(sb_location where) {
    return where.operand == SB_INTERMEDIATE ? (sb_gpu_place){SB_GPU_WORKSPACE, 0, where.offset}
                                            : sb_gpu_operand(where.operand);
}

static sb_status add_stage(const sb_staging *with, const sb_stage *stage) {
    sb_gpu_step step = {.buffers = {place_of(stage->a)},
                        .unscaled = stage->out.operand == SB_INTERMEDIATE};
    if (stage->fold) {
        step.buffers[SB_FOLD_OUT] = place_of(stage->out);
        return sb_gpu_fold(with->planner, stage->fold, step);
    }
    step.buffers[SB_GEMM_B] = place_of(stage->b);
    step.buffers[SB_GEMM_OUT] = place_of(stage->out);
    if (stage->c >= 0)
        step.buffers[SB_GEMM_C] = sb_gpu_operand(stage->c);
    return sb_gpu_gemm(with->planner, stage->gemm, step);
}

sb_status sb_contraction_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    sb_chain chain;
    SB_TRY(sb_read_chain(problem, &chain));
    if (sb_chain_only_permutes(&chain))
        return sb_plan_permutation(
            problem, &chain.labels,
            &sb_op_permute.kernels[sb_device_kind((sb_device)planner->settings.device)], planner);
    return sb_add_stages(&(sb_staging){problem, &chain, planner, &planner->workspace, add_stage});
}
