/* A problem with outputs of its own, and parts of problems. */
#ifndef SB_BENCH_OPERATOR_TRIAL_H
#define SB_BENCH_OPERATOR_TRIAL_H

#include "bench/test.h"
#include "io/digest.h"

typedef struct bench_operand_list {
    const sb_tensor *list[SB_MAX_INPUTS + SB_MAX_OUTPUTS];
    int count;
} bench_operand_list;

/* In the form that the library takes. */
bench_operand_list bench_operands(const sb_bench_problem *problem);

/* Plans the problem for its operands' device, to check it and learn its cost. `info->kernel` comes
 * back NULL. */
sb_bench_code bench_describe(const sb_bench_problem *problem, sb_plan_info *info);

typedef struct bench_trial {
    sb_bench_problem problem;
    void *memory[SB_MAX_OUTPUTS];
} bench_trial;

/* Gives the outputs memory. Zero the trial first; release it even after a failure. */
sb_bench_code bench_trial_make(bench_trial *trial, const sb_bench_problem *problem);

/* Fills the outputs with ones, which is NaN in any float, so that a gap cannot pass. */
void bench_trial_spoil(const bench_trial *trial);

void bench_trial_release(bench_trial *trial);

/* Output `index`. Packed weights show as their bytes. */
sb_tensor bench_output(const sb_bench_problem *problem, int index);

/* Of one tensor, the usual digest. Of several, the digest of their digests. */
sb_bench_code bench_digest(const sb_tensor *tensors, int count, io_digest *digest);
sb_bench_code bench_digest_outputs(const sb_bench_problem *problem, io_digest *digest);

/* Narrows a problem, outputs included, to `length` rows from `first` along an axis of its outputs.
 * False if the operator cannot compute those alone. */
bool bench_slice(sb_bench_problem *problem, int axis, int64_t first, int64_t length);

/* Narrows a problem, as far as it can be, to `budget` FLOPs and elements. `place` is from 0 for its
 * first outputs to 1 for its last. Whether it changed. */
bool bench_narrow(sb_bench_problem *problem, double budget, double place);

#endif
