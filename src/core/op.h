/* What the built-in operators share beside the descriptor of samebits_op.h. */
#ifndef SB_CORE_OP_H
#define SB_CORE_OP_H

#include "core/device.h"
#include "core/indices.h"
#include "samebits_op.h"

/* Among the inputs and the first output. */
static inline bool sb_has_complex(const sb_problem *problem) {
    return sb_any_complex(problem->operands, problem->input_count + 1);
}

/* By the name in the descriptor, which must have it. */
const sb_value *sb_attr_value(const sb_problem *problem, const char *name);

static inline int64_t sb_attr_integer(const sb_problem *problem, const char *name) {
    return sb_attr_value(problem, name)->integers[0];
}

/* The attribute `axis` as one axis of the first input. */
sb_status sb_attr_axis(const sb_problem *problem, int *axis);

/* The attribute `axis` as a bit for each axis of the first input; `otherwise` if not given. */
sb_status sb_attr_axes(const sb_problem *problem, uint32_t otherwise, uint32_t *axes);

static inline void sb_plan_touches(sb_planner *planner, int operand, int64_t elements) {
    planner->touched[operand].partly = true;
    planner->touched[operand].elements = elements;
}

/* Zeroed memory for the plan's own data, freed with it. NULL, with the message set, on failure. */
void *sb_plan_state(sb_planner *planner, size_t bytes);

/* Appends to the text with which the plan describes itself. */
void sb_plan_note(sb_planner *planner, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Fills in a descriptor's `attrs` and `attr_count` from an array of pointers. */
#define SB_ATTRS(array) .attr_count = SB_COUNT(array), .attrs = (array)

#endif
