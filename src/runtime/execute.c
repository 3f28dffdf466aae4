#include "runtime/execute.h"

#include "base/float_state.h"
#include "runtime/check.h"
#include "runtime/offload.h"
#include "runtime/workspace.h"

static __attribute__((noinline)) sb_status
execute_on_device(const sb_plan *plan, void *const *data, const double *scalars, void *workspace) {
    return sb_offload(plan, &(sb_launch){data, scalars, workspace, 1, NULL}, &(sb_dispatch){0});
}

sb_status sb_plan_execute(const sb_plan *plan, void *const *data, const double *scalars,
                          char *workspace, int thread_limit) {
    if (__builtin_expect(plan->driver != NULL, 0))
        return execute_on_device(plan, data, scalars, workspace);
    if (plan->has_indices)
        SB_TRY(sb_plan_check_indices(plan, data));
    if (!plan->has_output)
        return SB_OK;
    sb_workspace *borrowed = NULL;
    if (!workspace && plan->made.workspace) {
        SB_TRY(sb_blame(plan->op, sb_workspace_borrow((size_t)plan->made.workspace, &borrowed)));
        workspace = borrowed->memory;
    }
    const sb_launch launch = {data, scalars,
                              workspace ? workspace + -(uintptr_t)workspace % SB_CACHE_LINE : NULL,
                              sb_tighter_limit(plan->made.settings.threads, thread_limit), NULL};
    const sb_float_state state = sb_float_state_enter();
    const sb_status status = plan->made.run(plan->made.state, &launch);
    sb_float_state_leave(state);
    if (borrowed)
        sb_workspace_return(borrowed);
    return status == SB_OK ? SB_OK : sb_blame(plan->op, status);
}
