/* Plans attention's gradients on a GPU. */
#ifndef SB_OPS_ATTENTION_BACKWARD_GPU_H
#define SB_OPS_ATTENTION_BACKWARD_GPU_H

#include "gpu/steps.h"
#include "ops/attention_backward/attention_backward.h"
#include "ops/attention_backward/gpu_arguments.h"

/* A tensor has four axes, with a stride of 0 on any of length 1. An absent one has no place. The
 * sinks are left out, since the kernels read a copy. */
typedef struct sb_backward_call {
    sb_tensor tensors[SB_BACKWARD_TENSORS];
    sb_gpu_place places[SB_BACKWARD_TENSORS];
    sb_scores scores;
    gradient_arguments arguments; /* what all of its steps share */
} sb_backward_call;

/* Also adds the step that copies any sinks. */
sb_status sb_start_backward_call(const sb_problem *problem, sb_planner *planner,
                                 sb_backward_call *call);

/* A step with its arguments. */
typedef struct sb_backward_step {
    sb_gpu_step step;
    gradient_arguments arguments;
} sb_backward_step;

/* One that reads the inputs, and writes q's gradient and the sinks' terms, or the gradients of k
 * and v. */
sb_backward_step sb_backward_step_of(const sb_backward_call *call, bool of_keys);

/* One that finds each query's terms, from `grad` and the workspace. */
sb_backward_step sb_backward_terms_step_of(const sb_backward_call *call);

static inline sb_status sb_add_backward_step(sb_planner *planner, const sb_backward_step *made) {
    return sb_gpu_add(planner, &made->step, &made->arguments, sizeof made->arguments);
}

/* Shares a plain kernel's rows among at most `most_blocks`, and reserves each block's strip. */
void sb_give_backward_strips(sb_planner *planner, sb_backward_step *made, int64_t rows,
                             int64_t strip_bytes, int64_t most_blocks);

/* The plan under a tensor-core arithmetic. A self-test does not let the plain kernels compute NaN
 * rows again, since that could hide a fault. */
sb_status sb_plan_backward_chains(const sb_problem *problem, sb_planner *planner,
                                  bool redoes_nan_rows);

/* Whether the tensor-core kernels take this call once its layouts fit, and whether a layout does.
 */
bool sb_backward_suits_tensor_cores(const sb_backward_call *call, const sb_planner *planner);
bool sb_backward_layout_fits(const sb_tensor *tensor);

/* Whether the addresses and scalars in a launch let the tensor-core kernels run. */
sb_gpu_test sb_backward_launch_fits;

/* Adds the steps that prepare the queries and compute all three gradients on tensor cores. */
sb_status sb_add_backward_tensor_cores(sb_planner *planner, const sb_backward_call *call);

/* The variant is the kernel's width, plus 1 for f16. */
sb_gpu_self_test sb_backward_self_test;

#endif
