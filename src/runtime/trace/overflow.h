/* The overflow switch: finding the operator that makes a NaN or an infinity from finite inputs. */
#ifndef SB_RUNTIME_TRACE_OVERFLOW_H
#define SB_RUNTIME_TRACE_OVERFLOW_H

#include "runtime/plan.h"

/* Scalars count as inputs. */
bool sb_inputs_are_finite(const sb_plan *plan, const sb_launch *launch);

/* Fails with SB_ERROR_OVERFLOW, naming the operator, the range and the element. */
sb_status sb_check_outputs_finite(const sb_plan *plan, const sb_launch *launch);

#endif
