/* Hands work to a device other than the CPU.
 *
 * If the dispatch holds a queue, or has room for one, the work is left on it. Otherwise it is done
 * when the function returns. Work that a held queue has for another device must be settled. */
#ifndef SB_RUNTIME_OFFLOAD_H
#define SB_RUNTIME_OFFLOAD_H

#include "runtime/dispatch.h"
#include "runtime/plan.h"

/* Makes the dispatch hold a queue of that device. `*queue` is NULL if it cannot. */
sb_status sb_hold_queue(const sb_dispatch *dispatch, sb_device device, sb_queue **queue);

/* A stray address would end the device's whole context, so none gets as far as a kernel. The
 * workspace may be NULL. */
sb_status sb_check_plan_memory(const sb_plan *plan, void *const *data, const void *workspace);

/* As sb_plan_execute. */
sb_status sb_offload(const sb_plan *plan, const sb_launch *launch, const sb_dispatch *dispatch);

/* The same, but it always waits, and gives the device's own time. */
sb_status sb_offload_timed(const sb_plan *plan, const sb_launch *launch, double *seconds);

/* A copy to the host is always done when this returns. */
sb_status sb_offload_copy(sb_device device, sb_direction direction, void *to, const void *from,
                          size_t bytes, const sb_dispatch *dispatch);

#endif
