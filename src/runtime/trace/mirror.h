/* Host copies of a run's operands, for the dump and the overflow switch to read. */
#ifndef SB_RUNTIME_TRACE_MIRROR_H
#define SB_RUNTIME_TRACE_MIRROR_H

#include "runtime/plan.h"
#include "runtime/workspace.h"

/* Those of a run on the CPU are the operands themselves. */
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
