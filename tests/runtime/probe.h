/* An operator that writes out the settings it saw, to test how they are routed. */
#ifndef SB_TESTS_RUNTIME_PROBE_H
#define SB_TESTS_RUNTIME_PROBE_H

#include "framework/op_test.h"

/* Its one output. */
typedef struct probed {
    int32_t level, threads, isa; /* when it was planned */
    int32_t run_threads;
} probed;

/* Registers "probe", and "probe_level_1", which keeps no level above that. */
void register_probes(void);

/* Through the plan cache. All fields are -1 if the call fails. */
probed probe(const sb_options *options);

sb_status plan_probe(sb_plan **made, const char *name, const sb_options *options);

#endif
