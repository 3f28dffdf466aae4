/* The gradients of the operators that work along a row, which here is the last axis. */
#ifndef SB_OPS_ROW_GRADIENTS_ROW_GRADIENTS_H
#define SB_OPS_ROW_GRADIENTS_ROW_GRADIENTS_H

#include "kernels/lines/lines.h"

typedef enum sb_row_gradient {
    SB_OF_SOFTMAX,
    SB_OF_LOG_SOFTMAX,
    SB_OF_CROSS_ENTROPY,
    SB_OF_RMS_NORM,
    SB_OF_LAYER_NORM
} sb_row_gradient;

/* The inputs. The third is a norm's weight, or the targets. */
enum { SB_GRADIENT, SB_VALUES, SB_THIRD };

/* Arrays of a row's length in each worker's scratch. */
enum { SB_GRADIENT_BUFFERS = 7 };

typedef struct sb_row_gradient_plan {
    sb_row_gradient kind;
    sb_lines inputs, outputs;
    int input_count;
    int64_t ignored, buffer_length;
    sb_shares shares;
    const struct sb_row_gradient_kernel *kernel;
} sb_row_gradient_plan;

typedef struct sb_row_gradient_job {
    const sb_row_gradient_plan *plan;
    void *inputs[SB_AXIS_OPERANDS], *outputs[SB_AXIS_OPERANDS];
    double eps;
} sb_row_gradient_job;

typedef struct sb_row_gradient_kernel {
    sb_share_body *run_rows;
} sb_row_gradient_kernel;

sb_status sb_row_gradient_reference(const sb_problem *problem);

#endif
