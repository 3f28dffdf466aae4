/* einsum, contract, matmul and linear: four ways to name a chain of pairwise contractions. */
#ifndef SB_OPS_CONTRACTION_CONTRACTION_H
#define SB_OPS_CONTRACTION_CONTRACTION_H

#include "core/labels.h"
#include "core/op.h"

typedef enum sb_contraction_form {
    SB_EINSUM,
    SB_CONTRACT,
    SB_MATMUL,
    SB_LINEAR
} sb_contraction_form;

/* One side of a pair: a value, and how its labels are used. */
typedef struct sb_factor {
    int value;      /* an input, or input_count + the step that made it */
    sb_term summed; /* labels that nothing else has, which are summed first */
    sb_term kept;   /* the others, once each */
} sb_factor;

typedef struct sb_pair {
    sb_factor factors[2];
    sb_term contracted; /* in the order in which the left factor names them */
    sb_term result;
} sb_pair;

typedef struct sb_chain {
    sb_labels labels;
    const sb_tensor *c;  /* added to the last result; may be NULL */
    uint32_t conjugated; /* bit i: input i */
    int pair_count;      /* 0 for a single input, which is then `alone` */
    sb_pair pairs[SB_MAX_INPUTS - 1];
    sb_factor alone;
} sb_chain;

/* The scalars of `contract`. The other forms have at most the first. */
enum { SB_ALPHA, SB_BETA, SB_ALPHA_IMAG, SB_BETA_IMAG };

sb_status sb_read_chain(const sb_problem *problem, sb_chain *chain);

static inline const sb_term *sb_chain_term(const sb_chain *chain, int value) {
    const int inputs = chain->labels.input_count;
    return value < inputs ? &chain->labels.inputs[value] : &chain->pairs[value - inputs].result;
}

sb_status sb_contraction_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_contraction_run(const void *state, const sb_launch *launch);
sb_status sb_complex_contraction_plan(const sb_problem *problem, const sb_chain *chain,
                                      sb_planner *planner);
sb_status sb_contraction_gpu_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_contraction_reference(const sb_problem *problem);

#endif
