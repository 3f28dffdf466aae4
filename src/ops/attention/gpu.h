/* Plans attention on a GPU under a tensor-core arithmetic, for itself and for its gradients. */
#ifndef SB_OPS_ATTENTION_GPU_H
#define SB_OPS_ATTENTION_GPU_H

#include "gpu/steps.h"
#include "ops/attention/attention.h"
#include "ops/attention/gpu_rows.h"

typedef struct sb_attention_buffers {
    sb_gpu_place of[SB_ROLE_COUNT]; /* of each role that the call has */
    sb_gpu_place statistics;        /* scratch for [batch, head, query], or zeroed for none */
    attention_runs runs;            /* read only if the call has a mask */
    attention_sinks sinks;
} sb_attention_buffers;

/* Adds the step that finds the run of each row of the mask, in scratch that it reserves. Without a
 * mask, or with 2^24 keys or more, it adds nothing and the offset is -1. */
sb_status sb_attention_gpu_runs(sb_planner *planner, const sb_attention *call, sb_gpu_place mask,
                                attention_runs *runs);

/* Adds the step that copies the sinks into scratch that it reserves. */
sb_status sb_attention_gpu_sinks(sb_planner *planner, const sb_tensor *given, sb_gpu_place place,
                                 attention_sinks *sinks);

/* The tensor-core kernels have no soft cap, so a launch with one goes to the plain kernels. */
static inline bool sb_launch_has_softcap(const sb_gpu_launch *launch) {
    return launch->values.scalars[SB_SCALAR_SOFTCAP] != 0;
}

/* Adds the steps of the forward pass. The scale and the soft cap are a run's scalars. */
sb_status sb_attention_gpu_forward(sb_planner *planner, const sb_attention *call,
                                   const sb_attention_buffers *buffers);

#endif
