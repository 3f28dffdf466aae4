/* sum, mean, prod, sum_of_squares, max, min, argmax and argmin over any axes. */
#ifndef SB_OPS_REDUCE_REDUCE_H
#define SB_OPS_REDUCE_REDUCE_H

#include "kernels/fold/fold.h"

typedef enum sb_reduction {
    SB_SUM,
    SB_MEAN,
    SB_PROD,
    SB_SUM_OF_SQUARES,
    SB_MAX,
    SB_MIN,
    SB_ARGMAX,
    SB_ARGMIN
} sb_reduction;

/* Sets bit a for each reduced axis a. */
sb_status sb_reduced_axes(const sb_problem *problem, uint32_t *reduced);

sb_work sb_reduce_work(const sb_problem *problem);
sb_status sb_reduce_as_fold(const sb_problem *problem, sb_fold_problem *wanted);

sb_status sb_reduce_gpu_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_reduce_reference(const sb_problem *problem);

#endif
