/* The plan of one convolution. The gradient of the input is made of several. */
#ifndef SB_OPS_CONV_FORWARD_H
#define SB_OPS_CONV_FORWARD_H

#include "ops/conv/depthwise.h"
#include "ops/conv/unfold.h"

typedef struct sb_forward_problem {
    sb_conv_call call; /* the strides of its weight hold within a group */
    const sb_tensor *out;
    int64_t weight_group_stride;
    /* Further axes over which the same windows of x meet other weights, with the strides of the
     * weight as SB_GEMM_A and of the output as SB_GEMM_OUT. */
    sb_axes repeats;
    sb_work work;
    sb_arithmetic arithmetic;
} sb_forward_problem;

typedef struct sb_forward_plan {
    const sb_depthwise_kernel *direct; /* NULL for a contraction */
    union {
        sb_depthwise depthwise;
        struct {
            sb_gemm gemm;
            sb_unfolding unfolding;
        };
    };
} sb_forward_plan;

/* The output is not empty, and the planner has no work yet. The plan must stay where it is. */
sb_status sb_plan_forward(sb_forward_plan *made, const sb_forward_problem *problem,
                          sb_planner *planner);

void sb_run_forward(const sb_forward_plan *made, void *x, void *weight, void *bias, void *out,
                    const sb_launch *launch);

#endif
