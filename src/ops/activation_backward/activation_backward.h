/* A gradient times the derivative of an activation. */
#ifndef SB_OPS_ACTIVATION_BACKWARD_ACTIVATION_BACKWARD_H
#define SB_OPS_ACTIVATION_BACKWARD_ACTIVATION_BACKWARD_H

#include "kernels/map/map.h"

#define SB_ACTIVATIONS(X) X(tanh) X(sigmoid) X(silu) X(gelu) X(gelu_tanh)
#define SB_ACTIVATION_CONSTANT(name) SB_SLOPE_OF_##name,

typedef enum sb_activation {
    SB_ACTIVATIONS(SB_ACTIVATION_CONSTANT) SB_ACTIVATION_COUNT
} sb_activation;

/* Each is rounded once to the working type. */
#define SB_ROOT_OF_HALF 0.7071067811865476
#define SB_NORMAL_PEAK 0.3989422804014327 /* 1 / sqrt(2 pi) */
#define SB_GELU_SCALE 0.7978845608028654  /* sqrt(2 / pi) */
#define SB_GELU_CUBIC 0.044715

typedef struct sb_slope_kernel {
    sb_map_body *bodies[SB_ACTIVATION_COUNT];
} sb_slope_kernel;

sb_status sb_read_activation(const sb_problem *problem, sb_activation *activation);
sb_status sb_activation_backward_reference(const sb_problem *problem);

#endif
