/* What the files that plan attention for a GPU share. */
#ifndef SB_OPS_ATTENTION_GPU_PLAN_H
#define SB_OPS_ATTENTION_GPU_PLAN_H

#include "ops/attention/gpu.h"
#include "ops/attention/gpu_arguments.h"

static inline int sb_attention_buffer_of(sb_role role) {
    static const int buffers[SB_ROLE_COUNT] = {[SB_Q] = AT_Q,
                                               [SB_K] = AT_K,
                                               [SB_V] = AT_V,
                                               [SB_ATTENDED] = AT_OUT,
                                               [SB_MASK] = AT_MASK,
                                               [SB_BLOCK_TABLE] = AT_BLOCK_TABLE,
                                               [SB_KEY_LENGTHS] = AT_KEY_LIST,
                                               [SB_KEY_STARTS] = AT_KEY_LIST,
                                               [SB_QUERY_LENGTHS] = AT_QUERY_LIST,
                                               [SB_QUERY_STARTS] = AT_QUERY_LIST};
    return buffers[role];
}

/* The buffers of a call that is an operator's own. */
static inline sb_attention_buffers sb_attention_operands(const sb_attention *call) {
    sb_attention_buffers buffers = {.runs.offset = -1};
    for (int role = 0; role < SB_ROLE_COUNT; role++)
        buffers.of[role] = sb_gpu_operand(call->operands[role]);
    return buffers;
}

/* A row is one query of one head. */
static inline int64_t sb_attention_row_count(const sb_attention *call) {
    return call->batches * call->heads * call->queries;
}

static inline int64_t sb_attention_statistics_place(const sb_attention_buffers *buffers) {
    return buffers->statistics.kind == SB_GPU_NOWHERE ? -1 : buffers->statistics.offset;
}

/* Gives a step the call's operands, and the whole workspace. */
void sb_attention_bind(sb_gpu_step *step, const sb_attention *call,
                       const sb_attention_buffers *buffers);

#endif
