/* The operators that scale each row by statistics of its own: softmax and the norms. */
#ifndef SB_OPS_NORMALIZE_NORMALIZE_H
#define SB_OPS_NORMALIZE_NORMALIZE_H

#include "core/op.h"

typedef enum sb_normalization {
    SB_SOFTMAX,
    SB_LOG_SOFTMAX,
    SB_CAUSAL_SOFTMAX,
    SB_LAYER_NORM,
    SB_RMS_NORM
} sb_normalization;

/* Sets bit a for each axis a along which the rows run. */
sb_status sb_normalized_axes(const sb_problem *problem, uint32_t *along);

sb_status sb_normalize_gpu_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_normalize_reference(const sb_problem *problem);

#endif
