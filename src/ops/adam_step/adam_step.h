/* One step of Adam or AdamW, in one pass over the parameter and its state. */
#ifndef SB_OPS_ADAM_STEP_ADAM_STEP_H
#define SB_OPS_ADAM_STEP_ADAM_STEP_H

#include "kernels/lines/lines.h"

/* The operands: five inputs, and then three outputs. */
enum {
    SB_ADAM_PARAM,
    SB_ADAM_GRAD,
    SB_ADAM_MEAN,
    SB_ADAM_SQUARE,
    SB_ADAM_COEFFICIENTS,
    SB_ADAM_NEW_PARAM,
    SB_ADAM_NEW_MEAN,
    SB_ADAM_NEW_SQUARE,
    SB_ADAM_OPERANDS
};

/* The elements of the input `coefficients`. */
enum {
    SB_ADAM_SHRINK,
    SB_ADAM_DECAY,
    SB_ADAM_MEAN_RATE,
    SB_ADAM_SQUARE_KEEP,
    SB_ADAM_SQUARE_RATE,
    SB_ADAM_CORRECTION,
    SB_ADAM_EPS,
    SB_ADAM_STEP_SIZE,
    SB_ADAM_COEFFICIENT_COUNT
};

typedef struct sb_adam_settings {
    sb_dtype dtype;
    bool maximizes;
    double coefficients[SB_ADAM_COEFFICIENT_COUNT];
} sb_adam_settings;

typedef struct sb_adam_kernel {
    /* Steps `count` adjacent elements of each operand. An output may be its own input. */
    void (*step)(const sb_adam_settings *settings, char *const *arrays, int64_t count);
} sb_adam_kernel;

sb_status sb_adam_step_reference(const sb_problem *problem);

#endif
