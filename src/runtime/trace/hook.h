/* The hook through which a watched run passes on its way to its kernels. */
#ifndef SB_RUNTIME_TRACE_HOOK_H
#define SB_RUNTIME_TRACE_HOOK_H

#include "runtime/trace/watch.h"

/* Whether the dump or the overflow switch reads the operands of this plan's runs. */
static inline bool sb_is_inspected(const sb_plan *plan) {
    return plan->overflow || (sb_read_watchers() & SB_WATCH_DUMP && plan->dump);
}

/* As sb_plan_execute, in sight of the profile, the dump and the overflow switch. */
sb_status sb_watch_run(const sb_plan *plan, const sb_launch *launch, const sb_dispatch *dispatch);

#endif
