/* The activations that clamp, and the gradients of hardsigmoid and hardswish. */
#ifndef SB_OPS_HARD_ACTIVATIONS_HARD_ACTIVATIONS_H
#define SB_OPS_HARD_ACTIVATIONS_HARD_ACTIVATIONS_H

#include "kernels/map/map.h"

typedef enum sb_hard_activation {
    SB_RELU6,
    SB_HARDSIGMOID,
    SB_HARDSWISH,
    SB_HARDSIGMOID_BACKWARD,
    SB_HARDSWISH_BACKWARD,
    SB_HARD_ACTIVATIONS
} sb_hard_activation;

typedef struct sb_hard_kernel {
    sb_map_body *bodies[SB_HARD_ACTIVATIONS];
} sb_hard_kernel;

sb_status sb_hard_activation_reference(const sb_problem *problem);

#endif
