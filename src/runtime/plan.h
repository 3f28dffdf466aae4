/* Plans, and the runs of them. */
#ifndef SB_RUNTIME_PLAN_H
#define SB_RUNTIME_PLAN_H

#include "runtime/problem.h"
#include "runtime/settings.h"
#include "runtime/turn.h"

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
    const sb_driver *driver; /* NULL on the CPU */
    int input_count, operand_count, scalar_count;
    bool has_output;     /* not every output is empty */
    bool dump, overflow; /* the settings of those names */
    uint64_t serial;     /* unlike its address, never another plan's */
    const char *attrs;   /* as text, for profiles and dumps; in the plan's own block */
    double scalars[SB_MAX_SCALARS];
    sb_planner made;
    sb_plan_operand operands[];
};

uint64_t sb_next_plan_serial(void);

/* Checks the problem, and plans it under resolved settings. */
sb_status sb_plan_problem(sb_plan **plan, const sb_problem *problem, const sb_settings *in_force);

/* Checks what only a run knows: addresses, overlap and scalars. */
sb_status sb_plan_check_run(const sb_plan *plan, void *const *data, const double *scalars);

/* Checks the inputs that hold indices. Their values are known only when the run's turn comes. */
sb_status sb_plan_check_indices(const sb_plan *plan, void *const *data);

/* Does a checked run on this thread, unwatched. With a NULL workspace, it borrows one. */
sb_status sb_plan_execute(const sb_plan *plan, void *const *data, const double *scalars,
                          char *workspace, int thread_limit);

/* Queues a checked run, or captures it. */
sb_status sb_plan_queue(sb_plan *plan, void *const *data, const double *scalars, void *workspace,
                        sb_stream *stream, sb_entry entry);

#endif
