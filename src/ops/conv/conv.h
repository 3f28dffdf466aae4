/* out[n, o, position] = dot(x under the window at that position, weight[o]) + bias[o], and the
 * gradients of that for x and for the weight. */
#ifndef SB_OPS_CONV_CONV_H
#define SB_OPS_CONV_CONV_H

#include "kernels/windows/window.h"

/* The variants of the gradients' descriptors. */
enum { SB_CONV_OF_INPUT, SB_CONV_OF_WEIGHT };

typedef struct sb_conv_call {
    const sb_tensor *x, *weight, *bias; /* bias may be NULL */
    sb_window window;
    int64_t groups;
    int64_t inputs, outputs; /* channels in one group */
} sb_conv_call;

sb_status sb_read_conv(const sb_problem *problem, sb_conv_call *call);

/* The forward call that a gradient belongs to. `result` stands in for its x or its weight. */
sb_status sb_read_conv_gradient(const sb_problem *problem, const sb_tensor *result,
                                sb_conv_call *call);

sb_status sb_conv_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_conv_input_gradient_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_conv_weight_gradient_plan(const sb_problem *problem, sb_planner *planner);

sb_runner sb_conv_run, sb_conv_input_gradient_run, sb_conv_weight_gradient_run;

sb_status sb_conv_reference(const sb_problem *problem);
sb_status sb_conv_input_gradient_reference(const sb_problem *problem);
sb_status sb_conv_weight_gradient_reference(const sb_problem *problem);

#endif
