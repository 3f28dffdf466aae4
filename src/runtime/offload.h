/* Runs on a device other than the CPU. */
#ifndef SB_RUNTIME_OFFLOAD_H
#define SB_RUNTIME_OFFLOAD_H

#include "runtime/plan.h"
#include "runtime/workspace.h"

/* As sb_plan_execute. With `unfinished`, it may return before the device is done, and says so
 * there. With `seconds`, it gives the device's own time. */
sb_status sb_offload(const sb_plan *plan, const sb_launch *launch, const sb_driver **unfinished,
                     double *seconds);

/* Host copies of some of a run's operands. Those of a run on the CPU are the operands themselves.
 */
typedef struct sb_mirror {
    sb_workspace *held;
    void *data[SB_MAX_OPERANDS];
} sb_mirror;

/* Makes room for the operands whose bits are set. Close it unless it fails. */
sb_status sb_mirror_open(sb_mirror *mirror, const sb_plan *plan, void *const *data,
                         uint32_t operands);
sb_status sb_mirror_fetch(const sb_mirror *mirror, const sb_plan *plan, void *const *data,
                          uint32_t operands);
void sb_mirror_close(sb_mirror *mirror);

#endif
