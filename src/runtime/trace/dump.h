/* Dumps: a digest of every operand of every operator, in one lane for the whole process. */
#ifndef SB_RUNTIME_TRACE_DUMP_H
#define SB_RUNTIME_TRACE_DUMP_H

#include "runtime/dispatch.h"
#include "runtime/trace/saved_tensors.h"

sb_status sb_dump_open(const char *directory, const char *tensors);
sb_status sb_dump_close(void);

typedef struct sb_dump_call {
    unsigned generation; /* 0 if the dump had ended */
    uint64_t number;
    sb_digest digests[SB_MAX_OPERANDS];
    bool has_tensors;
    sb_saved_tensors tensors;
} sb_dump_call;

/* Before the run, which may write over its inputs. If it succeeds, the other must follow. */
sb_status sb_dump_inputs(sb_dump_call *call, const sb_plan *plan, const sb_launch *launch);

/* After the run. Returns the run's status, or else its own. */
sb_status sb_dump_outputs(sb_dump_call *call, const sb_plan *plan, const sb_launch *launch,
                          const sb_dispatch *dispatch, sb_status status);

#endif
