/* Holds outputs to the operator's reference. That is slow, so a large output is checked in three
 * windows: at its start, its middle and its end. */
#ifndef SB_BENCH_OPERATOR_ACCURACY_H
#define SB_BENCH_OPERATOR_ACCURACY_H

#include "bench/operator/operation.h"
#include "bench/operator/trial.h"

enum { BENCH_WINDOWS = 3 };

/* Starts zeroed. */
typedef struct bench_reference {
    const bench_operation *operation;
    bool whole;                       /* there is one window, and it is everything */
    bench_trial exact[BENCH_WINDOWS]; /* the definition's bits */
    bench_trial wide[BENCH_WINDOWS];  /* the same in f64, where the operator allows that */
} bench_reference;

typedef struct bench_accuracy {
    int64_t elements;
    int64_t wrong;      /* outside the tolerance */
    int64_t other_bits; /* than the definition's */
    double max_error, max_magnitude;
} bench_accuracy;

sb_bench_code bench_compute_reference(bench_reference *reference, const bench_operation *operation);
void bench_release_reference(bench_reference *reference);

/* An element is right if it is within the tolerance of either form of the reference. */
bench_accuracy bench_check(const bench_reference *reference, const sb_bench_problem *computed);

/* The number of elements so far apart that both cannot be within the tolerance. */
int64_t bench_count_disagreements(const bench_operation *operation, const sb_bench_problem *a,
                                  const sb_bench_problem *b);

json_t *bench_accuracy_json(const bench_accuracy *accuracy);

#endif
