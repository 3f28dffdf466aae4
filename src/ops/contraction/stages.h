/* A chain as work for the shared kernels: a fold for each factor with labels of its own, and a gemm
 * for each pair. Intermediates live in the workspace, in the working type. */
#ifndef SB_OPS_CONTRACTION_STAGES_H
#define SB_OPS_CONTRACTION_STAGES_H

#include "kernels/fold/fold.h"
#include "kernels/gemm/gemm.h"
#include "ops/contraction/contraction.h"

/* An operand of the call, or else an offset among the intermediates. */
typedef struct sb_location {
    int operand;
    int64_t offset;
} sb_location;

enum { SB_INTERMEDIATE = -1 };

/* The last stage is the one that writes an operand. It alone is scaled, and adds c. */
typedef struct sb_stage {
    const sb_fold_problem *fold; /* one of the two is NULL */
    const sb_gemm_problem *gemm;
    sb_location a, b, out;
    int c; /* an operand, or -1 */
} sb_stage;

typedef struct sb_staging {
    const sb_problem *problem;
    const sb_chain *chain;
    sb_planner *planner;
    int64_t *intermediate_bytes; /* from which their offsets are reserved */
    sb_status (*add)(const struct sb_staging *staging, const sb_stage *stage);
} sb_staging;

int sb_count_stages(const sb_chain *chain);

/* Calls `add` for each stage, in order. */
sb_status sb_add_stages(const sb_staging *with);

/* One input with nothing to sum has no stages. It is planned as a permutation of a view of it. */
static inline bool sb_chain_only_permutes(const sb_chain *chain) {
    return chain->pair_count == 0 && chain->alone.summed.rank == 0;
}

sb_status sb_plan_permutation(const sb_problem *problem, const sb_labels *labels,
                              const sb_kernel *permute, sb_planner *planner);

#endif
