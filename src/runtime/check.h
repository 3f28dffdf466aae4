/* The first step of a run: checking what a plan could not know. */
#ifndef SB_RUNTIME_CHECK_H
#define SB_RUNTIME_CHECK_H

#include "runtime/plan.h"

/* Checks addresses, overlap and scalars, as the call is made. */
sb_status sb_plan_check_run(const sb_plan *plan, void *const *data, const double *scalars);

/* Checks the inputs that hold indices, on the CPU. Earlier tasks may write them, so this comes only
 * as the run starts. */
sb_status sb_plan_check_indices(const sb_plan *plan, void *const *data);

#endif
