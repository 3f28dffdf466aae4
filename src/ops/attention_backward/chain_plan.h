/* How attention's gradients are divided on a CPU under a tensor-core arithmetic.
 *
 * The first pass takes tiles of queries. It repeats the forward pass, notes each query's
 * statistics, and sums q's gradient. The second takes blocks of keys, computes their scores again,
 * and sums the gradients of k and v. So each chain belongs to one task, and no scores are kept. */
#ifndef SB_OPS_ATTENTION_BACKWARD_CHAIN_PLAN_H
#define SB_OPS_ATTENTION_BACKWARD_CHAIN_PLAN_H

#include "ops/attention/chain_plan.h"

typedef struct sb_query_statistics {
    bool idle; /* then the rest means nothing */
    float top, reciprocal, delta;
} sb_query_statistics;

typedef struct sb_chain_backward {
    sb_chain_attention forward; /* its call has `grad` in the place of the output */
    int first_output;
    sb_tensor outputs[4]; /* the gradients of q, k and v, and any terms of the sinks' */
    int64_t key_blocks;   /* of all the batches and heads */
    struct {
        int64_t grad, score_gradients, slopes, transposed, value_sums, key_stack, value_stack;
    } scratch;          /* offsets into each worker's, after those of the forward pass */
    int64_t statistics; /* in the workspace, as [batch, head, query] */
    const struct sb_chain_backward_kernel *kernel;
} sb_chain_backward;

typedef struct sb_chain_backward_kernel {
    void (*run)(const sb_chain_backward *plan, const sb_launch *launch);
} sb_chain_backward_kernel;

/* The call of attention whose gradients these are, with `grad` in the place of its output. */
sb_attention sb_forward_call(const sb_problem *problem);

sb_status sb_plan_chain_backward(const sb_problem *problem, sb_arithmetic arithmetic,
                                 sb_planner *planner);

#endif
