/* Plans: all that is settled about a call before its addresses are known. */
#ifndef SB_RUNTIME_PLAN_H
#define SB_RUNTIME_PLAN_H

#include "core/driver.h"
#include "runtime/problem.h"
#include "runtime/settings.h"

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
    bool has_indices;    /* some input holds them */
    bool dump, overflow; /* the settings of those names */
    uint64_t serial;     /* unlike its address, never another plan's */
    const char *attrs;   /* as text, for profiles and dumps; in the plan's own block */
    double scalars[SB_MAX_SCALARS];
    sb_planner made;
    sb_plan_operand operands[];
};

uint64_t sb_next_plan_serial(void);

static inline sb_device sb_plan_device(const sb_plan *plan) {
    return (sb_device)plan->made.settings.device;
}

/* Checks the problem, and plans it under resolved settings. */
sb_status sb_plan_problem(sb_plan **plan, const sb_problem *problem, const sb_settings *in_force);

#endif
