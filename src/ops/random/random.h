/* uniform, normal and sample. Each number is a function of a seed and a counter, by Philox4x32-10.
 */
#ifndef SB_OPS_RANDOM_RANDOM_H
#define SB_OPS_RANDOM_RANDOM_H

#include "kernels/lines/lines.h"
#include "ops/random/drawing.h"

/* The binary digits of a uniform number: those of the output, so that it stays below 1. */
static inline int sb_uniform_digits(sb_dtype dtype) {
    return dtype == SB_F64 ? 53 : dtype == SB_F32 ? 24 : dtype == SB_F16 ? 11 : 8;
}

typedef struct sb_random_job {
    const struct sb_random_plan *plan;
    const double *scalars;
    void *data[SB_AXIS_OPERANDS];
} sb_random_job;

typedef struct sb_random_plan {
    sb_drawing kind;
    int input_count;
    sb_lines lines;
    sb_shares shares;
    sb_share_body *body;
} sb_random_plan;

typedef struct sb_random_kernel {
    sb_share_body *body;
} sb_random_kernel;

/* The rows of the logits, with the operands in the order of SB_SAMPLE_OUT and the rest. */
void sb_sample_lines(const sb_problem *problem, sb_lines *lines);

sb_status sb_fill_gpu_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_sample_gpu_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_fill_reference(const sb_problem *problem);
sb_status sb_sample_reference(const sb_problem *problem);

/* The reference's generator: it replaces the counter by its block. */
void sb_reference_philox(uint32_t counter[4], uint64_t key);

#endif
