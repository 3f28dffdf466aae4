/* The largest element, or the average, of each window of each channel. */
#ifndef SB_OPS_POOL_POOL_H
#define SB_OPS_POOL_POOL_H

#include "kernels/windows/planes.h"

typedef enum sb_pooling {
    SB_MAX_POOL,
    SB_MAX_POOL_INDICES,
    SB_AVG_POOL,
    SB_ADAPTIVE_AVG_POOL
} sb_pooling;

typedef struct sb_pool_call {
    sb_pooling kind;
    bool count_padding;
    int64_t divisor; /* 0 for none */
} sb_pool_call;

sb_status sb_read_pool(const sb_problem *problem, sb_pool_call *call, sb_window *window);

/* The indices do not count as an operand. */
static inline sb_work sb_pool_work(const sb_problem *problem) {
    return sb_working_type(problem->operands, problem->op->variant == SB_MAX_POOL_INDICES ? 1 : 2);
}

typedef struct sb_pool_plan {
    sb_pool_call call;
    sb_planes planes;
    const struct sb_pool_kernel *kernel;
} sb_pool_plan;

/* The real elements of one window along one axis, and what the axis adds to an average's count. */
typedef struct sb_pool_reach {
    int64_t first, count, counted;
} sb_pool_reach;

/* A worker's own scratch. */
typedef struct sb_pool_scratch {
    sb_pool_reach reaches[SB_BOX_POSITIONS + SB_WINDOW_AXES]; /* of the tile, axis after axis */
    sb_place indices[SB_BOX_POSITIONS];                       /* of the box's positions */
} sb_pool_scratch;

typedef struct sb_pool_kernel {
    int lanes;
    void (*run)(const sb_pool_plan *plan, const sb_launch *launch);
} sb_pool_kernel;

sb_status sb_pool_reference(const sb_problem *problem);

#endif
