/* Plans, and the runs of them. */
#ifndef SB_RUNTIME_PLAN_H
#define SB_RUNTIME_PLAN_H

#include "runtime/problem.h"

#include <stdatomic.h>

typedef struct sb_plan_operand {
    sb_span span;
    uintptr_t misalignment; /* the address bits that must be zero */
    sb_index_rule rule;
    sb_tensor tensor;
} sb_plan_operand;

struct sb_plan {
    atomic_long references;
    const sb_op *op;
    int input_count, operand_count, scalar_count;
    bool has_output; /* not every output is empty */
    double scalars[SB_MAX_SCALARS];
    sb_planner made;
    sb_plan_operand operands[];
};

/* Checks the problem, and plans it under resolved settings. */
sb_status sb_plan_problem(sb_plan **plan, const sb_problem *problem, const sb_options *settings);

/* Checks what only a run knows: addresses, overlap and scalars. */
sb_status sb_plan_check_run(const sb_plan *plan, void *const *data, const double *scalars);

/* Checks the inputs that hold indices. Their values are known only when the run's turn comes. */
sb_status sb_plan_check_indices(const sb_plan *plan, void *const *data);

/* Runs or queues a checked run. With a NULL workspace, it borrows one when its turn comes. */
sb_status sb_plan_submit(sb_plan *plan, void *const *data, const double *scalars, void *workspace,
                         sb_stream *stream);

#endif
