/* From a caller's arguments to a checked sb_problem. */
#ifndef SB_RUNTIME_PROBLEM_H
#define SB_RUNTIME_PROBLEM_H

#include "core/op.h"

/* Fills in the problem's values and scalars from `attrs` and the descriptor's defaults. */
sb_status sb_read_attrs(sb_problem *problem, const sb_attr *attrs, int attr_count);

enum { SB_ATTRS_TEXT_BYTES = 1024 };

/* Writes the attributes that were given, scalars aside, as "axis=0,2 spec=ij->j", cut to fit.
 * Returns the length. */
size_t sb_print_attrs(const sb_problem *problem, char text[SB_ATTRS_TEXT_BYTES]);

/* The quick part, enough to look up a plan: finds the operator, counts the operands and reads the
 * attributes. Afterwards no operand is NULL, and each has a rank in range. */
sb_status sb_problem_read(sb_problem *problem, const char *name, const sb_tensor *const *operands,
                          int operand_count, const sb_attr *attrs, int attr_count);

/* The rest: each tensor, and how they fit together. */
sb_status sb_problem_check(const sb_problem *problem);

/* The attribute behind the operator's scalar number `index`, which it must have. */
const sb_attr_info *sb_scalar_info(const sb_op *op, int index);

static inline int sb_operand_count(const sb_problem *problem) {
    return problem->input_count + problem->op->info.output_count;
}

static inline sb_index_rule sb_index_rule_of(const sb_problem *problem, int operand) {
    return problem->op->index_rule && operand < problem->input_count
               ? problem->op->index_rule(problem, operand)
               : (sb_index_rule){0};
}

/* Puts the operator's name before the message of a failure. */
sb_status sb_blame(const sb_op *op, sb_status status);

/* Puts "input 1" or "output 0" before the message of a failure. */
sb_status sb_blame_operand(int operand, int input_count, sb_status status);

#endif
