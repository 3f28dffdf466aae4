/* Rotary position embedding: by positions (rope), or by tables of cosines and sines (rotary). */
#ifndef SB_OPS_ROPE_ROPE_H
#define SB_OPS_ROPE_ROPE_H

#include "kernels/lines/lines.h"

typedef enum sb_rotation_source { SB_BY_POSITIONS, SB_BY_TABLES } sb_rotation_source;

typedef struct sb_rotation {
    sb_rotation_source source;
    bool interleaved;
    int64_t pairs; /* columns past twice this many are not rotated */
    sb_work work;
} sb_rotation;

enum { SB_ROPE_OUT, SB_ROPE_X, SB_ROPE_FIRST, SB_ROPE_SECOND };

/* `with_output` is false during `infer`. */
sb_status sb_read_rotation(const sb_problem *problem, bool with_output, sb_rotation *rotation);

/* The rows of x, with the operands in the order above. */
void sb_rope_lines(const sb_problem *problem, sb_lines *lines);

sb_status sb_rope_gpu_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_rope_reference(const sb_problem *problem);

typedef struct sb_rope_plan {
    sb_rotation rotation;
    int input_count;
    sb_lines lines;
    int64_t pitch;       /* of each array in the scratch */
    int64_t frequencies; /* in the workspace */
    sb_shares shares;
    sb_isa isa;
    sb_share_body *body;
} sb_rope_plan;

typedef struct sb_rope_job {
    const sb_rope_plan *plan;
    void *data[SB_AXIS_OPERANDS];
    const float *frequencies;
} sb_rope_job;

typedef struct sb_rope_kernel {
    sb_share_body *body;
} sb_rope_kernel;

#endif
