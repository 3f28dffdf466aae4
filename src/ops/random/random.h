/* uniform, normal and sample. Each number is a function of a seed and a counter, by Philox4x32-10.
 */
#ifndef SB_OPS_RANDOM_RANDOM_H
#define SB_OPS_RANDOM_RANDOM_H

#include "kernels/lines/lines.h"

/* Also the third word of the counter, so that one seed gives each operator numbers of its own. */
typedef enum sb_drawing { SB_UNIFORM, SB_NORMAL, SB_SAMPLE } sb_drawing;

enum { SB_FILL_FIRST, SB_FILL_SECOND, SB_FILL_SEED, SB_FILL_OFFSET };
enum { SB_SAMPLE_TEMPERATURE, SB_SAMPLE_TOP_K, SB_SAMPLE_TOP_P, SB_SAMPLE_SEED };
enum { SB_SAMPLE_OUT, SB_SAMPLE_LOGITS, SB_SAMPLE_SEEDS, SB_SAMPLE_COUNTERS };

/* A token's weight has 40 bits after the point, so this many add up within an i64. */
#define SB_WEIGHT_SCALE 0x1p40
enum { SB_MAX_TOKENS = 1 << 22 };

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

sb_status sb_fill_reference(const sb_problem *problem);
sb_status sb_sample_reference(const sb_problem *problem);

/* The reference's generator: it replaces the counter by its block. */
void sb_reference_philox(uint32_t counter[4], uint64_t key);

#endif
