/* The last step of a run: its kernels. */
#ifndef SB_RUNTIME_EXECUTE_H
#define SB_RUNTIME_EXECUTE_H

#include "runtime/plan.h"

/* Does a checked run on this thread, unwatched, and waits for its device. With a NULL workspace, it
 * borrows one. */
sb_status sb_plan_execute(const sb_plan *plan, void *const *data, const double *scalars,
                          char *workspace, int thread_limit);

#endif
