/* The gradients of attention's q, k and v, each [batch, heads, tokens, width], and of its sinks. */
#ifndef SB_OPS_ATTENTION_BACKWARD_ATTENTION_BACKWARD_H
#define SB_OPS_ATTENTION_BACKWARD_ATTENTION_BACKWARD_H

#include "kernels/lines/lines.h"
#include "ops/attention/attention.h"

/* The tensors of a call. Those before SB_BIAS are its first operands, in this order. */
enum {
    SB_OF_RESULT,
    SB_QUERIES,
    SB_KEYS,
    SB_KEYS_VALUES,
    SB_BIAS,
    SB_GRADIENT_OF_Q,
    SB_GRADIENT_OF_K,
    SB_GRADIENT_OF_V,
    SB_SINK_TERMS, /* each query's term of its sink's gradient */
    SB_SINK_SCORES,
    SB_BACKWARD_TENSORS
};

/* A tensor's position among the operands, or -1 if the call has none. */
int sb_backward_position(const sb_problem *problem, int tensor);

/* NULL if the call has none. */
static inline const sb_tensor *sb_backward_tensor(const sb_problem *problem, int tensor) {
    const int position = sb_backward_position(problem, tensor);
    return position < 0 ? NULL : problem->operands[position];
}

static inline sb_work sb_backward_work(const sb_problem *problem) {
    return sb_working_type(problem->operands,
                           problem->input_count + problem->op->info.output_count);
}

typedef struct sb_scores {
    int64_t group, queries, keys;
    bool causal;
    int64_t offset; /* the first query's position */
    int64_t window; /* 0 for none */
} sb_scores;

/* The first key that a query's window does not hide. */
static inline int64_t sb_window_start(const sb_scores *scores, int64_t query) {
    return scores->window ? sb_max(query + scores->offset - scores->window + 1, 0) : 0;
}

/* A number for each query of some heads. The strides count elements. */
typedef struct sb_query_values {
    char *data; /* NULL in a call without sinks */
    sb_dtype dtype;
    int64_t head_stride, query_stride;
} sb_query_values;

enum { SB_SCORES_ARRAYS = 4 }; /* in each worker's scratch */

/* Turns the rows of dot(q, k) into probabilities, and those of dot(grad, v) into the gradients of
 * the first, both in place. */
typedef struct sb_scores_job {
    const sb_scores *scores;
    const sb_lines *mask_lines;
    void *mask[SB_AXIS_OPERANDS]; /* the first may be NULL */
    void *dots, *gradients;
    int64_t pitch; /* of their rows, and of the scratch's arrays */
    double scale, softcap;
    sb_query_values sinks, sink_terms;
} sb_scores_job;

typedef struct sb_scores_kernel {
    sb_share_body *run_rows;
} sb_scores_kernel;

/* For a problem that `infer` accepted. */
sb_scores sb_read_scores(const sb_problem *problem);

sb_status sb_attention_backward_plan(const sb_problem *problem, sb_planner *planner);
sb_runner sb_attention_backward_run;
sb_status sb_attention_backward_gpu_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_attention_backward_reference(const sb_problem *problem);

#endif
