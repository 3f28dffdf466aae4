#include "runtime/trace/hook.h"

#include "runtime/trace/dump.h"
#include "runtime/trace/mirror.h"
#include "runtime/trace/overflow.h"
#include "runtime/trace/profile.h"

/* The time that the dump and the overflow switch take is kept out of the task's. */
static sb_status inspect_mirrored(const sb_plan *plan, const sb_launch *launch,
                                  const sb_dispatch *dispatch, const sb_mirror *mirror,
                                  bool dumps) {
    const uint32_t inputs = (1U << plan->input_count) - 1;
    const sb_launch seen = {.data = mirror->data, .scalars = launch->scalars};
    SB_TRY(sb_blame(plan->op, sb_mirror_fetch(mirror, plan, launch->data, inputs)));
    sb_dump_call call;
    if (dumps)
        SB_TRY(sb_blame(plan->op, sb_dump_inputs(&call, plan, &seen)));
    const bool was_finite = plan->overflow && sb_inputs_are_finite(plan, &seen);

    sb_dispatch later = *dispatch;
    if (sb_is_direct(dispatch))
        later.entry = sb_prof_enter(dispatch->entry.called);
    sb_status status = sb_prof_run(plan, launch, &later);
    if (status == SB_OK)
        status = sb_blame(plan->op, sb_mirror_fetch(mirror, plan, launch->data, ~inputs));
    if (dumps)
        status = sb_dump_outputs(&call, plan, &seen, dispatch, status);
    return status == SB_OK && was_finite ? sb_check_outputs_finite(plan, &seen) : status;
}

static __attribute__((noinline)) sb_status inspect_run(const sb_plan *plan, const sb_launch *launch,
                                                       const sb_dispatch *dispatch) {
    SB_TRY(sb_check_watchers());
    const bool dumps = sb_watching() & SB_WATCH_DUMP && plan->dump;
    sb_mirror mirror;
    SB_TRY(sb_blame(
        plan->op, sb_mirror_open(&mirror, plan, launch->data, dumps || plan->overflow ? ~0U : 0)));
    const sb_status status = inspect_mirrored(plan, launch, dispatch, &mirror, dumps);
    sb_mirror_close(&mirror);
    return status;
}

sb_status sb_watch_run(const sb_plan *plan, const sb_launch *launch, const sb_dispatch *dispatch) {
    if (sb_watching() == SB_WATCH_PROFILE && !plan->overflow)
        return sb_prof_run(plan, launch, dispatch);
    return inspect_run(plan, launch, dispatch);
}
