/* An operator test: the stages that every runner shares. */
#ifndef SB_BENCH_OPERATOR_CONTEST_H
#define SB_BENCH_OPERATOR_CONTEST_H

#include "bench/measure/yardsticks.h"
#include "bench/operator/accuracy.h"
#include "bench/operator/invariance.h"

/* A gate that the noise leaves open gets this many races in all. */
enum { BENCH_GATE_RACES = 3 };

typedef struct bench_contest {
    bench_operation operation;
    bench_field field;
    bench_schedule schedule;
    bool tests_invariances;
    double min_ratio; /* 0 for no gate */

    bench_reference reference;
    bench_probes probes;
    bench_trial trial;           /* every contender runs on these very buffers */
    bench_trial subject_outputs; /* a copy, if the reference covers only part */
    bench_contender *subject;    /* its first way that opens */
    bench_yardsticks yardsticks;
    char wrong[SB_MESSAGE_BYTES]; /* the first wrong result; it is timed all the same */
} bench_contest;

/* Its keys and stages serve any adapter that has a runner. */
extern const sb_bench_adapter bench_contest_stages;

/* Starts each contender, and checks its values and its invariances. */
sb_bench_code bench_qualify(sb_bench_test *test, bench_contest *contest);

/* Races them, and reports the metrics and the gate. */
sb_bench_code bench_score(sb_bench_test *test, bench_contest *contest);

#endif
