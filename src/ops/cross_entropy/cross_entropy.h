/* The negative log-probability that softmax gives each target. */
#ifndef SB_OPS_CROSS_ENTROPY_CROSS_ENTROPY_H
#define SB_OPS_CROSS_ENTROPY_CROSS_ENTROPY_H

#include "kernels/rows/rows.h"

typedef enum sb_loss_reduction { SB_LOSS_NONE, SB_LOSS_SUM, SB_LOSS_MEAN } sb_loss_reduction;

typedef struct sb_loss {
    int axis;
    sb_loss_reduction reduction;
    int64_t ignored;
    const sb_tensor *weight; /* NULL without one; not valid in a plan */
} sb_loss;

sb_status sb_read_loss(const sb_problem *problem, sb_loss *loss);
sb_status sb_cross_entropy_reference(const sb_problem *problem);

enum { SB_LOSS_OUT, SB_LOSS_LOGITS, SB_LOSS_TARGETS, SB_LOSS_WEIGHT };

typedef struct sb_loss_plan {
    sb_loss loss;
    sb_rows rows;
    sb_lines lines;
    int input_count;
    int64_t statistics, terms; /* in the workspace */
    const struct sb_loss_kernel *kernel;
} sb_loss_plan;

typedef struct sb_loss_kernel {
    void (*finish)(const sb_loss_plan *plan, void *const *data, char *workspace);
} sb_loss_kernel;

#endif
