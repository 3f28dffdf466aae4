/* The gradients of attention's q, k and v, each [batch, heads, tokens, width]. */
#ifndef SB_OPS_ATTENTION_BACKWARD_ATTENTION_BACKWARD_H
#define SB_OPS_ATTENTION_BACKWARD_ATTENTION_BACKWARD_H

#include "kernels/lines/lines.h"

/* The inputs. The outputs follow them. */
enum { SB_OF_RESULT, SB_QUERIES, SB_KEYS, SB_KEYS_VALUES, SB_BIAS };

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

/* Turns the rows of dot(q, k) into probabilities, and those of dot(grad, v) into the gradients of
 * the first, both in place. */
typedef struct sb_scores_job {
    const sb_scores *scores;
    const sb_lines *mask_lines;
    void *mask[SB_AXIS_OPERANDS]; /* the first may be NULL */
    void *dots, *gradients;
    int64_t pitch; /* of their rows, and of the scratch's three arrays */
    double scale;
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
