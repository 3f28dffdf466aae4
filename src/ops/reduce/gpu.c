#include "gpu/kernels/kernels.h"
#include "ops/reduce/reduce.h"

sb_status sb_reduce_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    sb_fold_problem fold;
    SB_TRY(sb_reduce_as_fold(problem, &fold));
    return sb_gpu_fold(planner, &fold,
                       (sb_gpu_step){.buffers = {sb_gpu_operand(0), sb_gpu_operand(1)}});
}
