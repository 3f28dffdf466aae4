#ifndef SB_RUNTIME_CACHE_H
#define SB_RUNTIME_CACHE_H

#include "runtime/plan.h"

/* A new reference to the plan for this problem and these settings, made if it is not cached.
 * The plan's own scalars are those of whichever call made it. */
sb_status sb_cached_plan(sb_plan **plan, const sb_problem *problem, const sb_settings *settings,
                         bool *missed);

#endif
