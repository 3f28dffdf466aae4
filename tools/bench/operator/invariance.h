/* Finds out, for each contender, which changes leave its bits alone. */
#ifndef SB_BENCH_OPERATOR_INVARIANCE_H
#define SB_BENCH_OPERATOR_INVARIANCE_H

#include "bench/operator/contender.h"

/* Starts zeroed. Each holds the contenders' digests under another setting, by position. */
typedef struct bench_probes {
    json_t *threads, *isa;
} bench_probes;

/* These run in processes of their own, so call it before any peer has been loaded. */
sb_bench_code bench_probe_settings(const bench_field *field, const sb_bench_problem *problem,
                                   bench_probes *probes);

/* Records the invariances of a contender whose first result is still in its outputs. Sets
 * `*broken` to the name of one that its level promises and that did not hold. */
sb_bench_code bench_record_invariances(const bench_field *field, const bench_contender *contender,
                                       const sb_bench_problem *problem, const bench_probes *probes,
                                       const char **broken);

#endif
