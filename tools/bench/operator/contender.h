/* The libraries in one test: its subject, and then its peers, with one entry for each way. */
#ifndef SB_BENCH_OPERATOR_CONTENDER_H
#define SB_BENCH_OPERATOR_CONTENDER_H

#include "bench/measure/race.h"
#include "bench/operator/trial.h"

enum { BENCH_MAX_CONTENDERS = 48 };

typedef struct bench_contender {
    char name[160];
    int library; /* 0 for the subject's ways, and from 1 for the peers' */
    const sb_bench_runner *runner;
    const char *way, *source;
    int level, arithmetic;
    bool judged; /* a peer that ratios and gates count */

    bool declined;
    sb_bench_problem problem;
    bench_lane lane; /* its state is the runner's */
    io_digest digest;
    json_t *record; /* its entry in the result */
} bench_contender;

/* Starts zeroed. */
typedef struct bench_field {
    bench_contender contenders[BENCH_MAX_CONTENDERS];
    int count;
} bench_field;

sb_bench_code bench_read_field(sb_bench_test *test, bench_field *field);
void bench_release_field(bench_field *field);

/* Opens the contender on `problem`, and leaves one run's result in the problem's outputs. */
sb_bench_code bench_contender_start(bench_contender *contender, const sb_bench_problem *problem);
void bench_contender_stop(bench_contender *contender);

/* The digest of a run apart, into outputs of its own. */
sb_bench_code bench_contender_digest(const bench_contender *contender,
                                     const sb_bench_problem *problem, io_digest *digest);

/* The level whose promises it must keep: 0 for other libraries. */
int bench_promised_level(const bench_contender *contender);

/* Peers read their thread count and instruction set as they load, so this comes first. */
void bench_set_peer_environment(const sb_options *settings);

#endif
